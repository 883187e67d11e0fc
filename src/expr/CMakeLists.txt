tidemill_part(expr tidemill_base wheel::arrow_compute hwy::hwy_contrib nlohmann_json::nlohmann_json)
