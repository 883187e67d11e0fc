tidemill_part(events tidemill_io SQLite::SQLite3 PostgreSQL::PostgreSQL OpenSSL::Crypto hwy::hwy_contrib
  nlohmann_json::nlohmann_json)
