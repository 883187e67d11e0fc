tidemill_part(net tidemill_base Boost::headers CURL::libcurl nlohmann_json::nlohmann_json spdlog::spdlog)
