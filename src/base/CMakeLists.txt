tidemill_part(base fmt::fmt simdjson::simdjson wheel::arrow Threads::Threads)
