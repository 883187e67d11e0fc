tidemill_part(base fmt::fmt wheel::arrow Threads::Threads)
