tidemill_part(io tidemill_base wheel::arrow_s3 wheel::parquet hwy::hwy nlohmann_json::nlohmann_json)
