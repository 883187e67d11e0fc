tidemill_part(model tidemill_io tidemill_sparse nlohmann_json::nlohmann_json)
