tidemill_part(features tidemill_expr tidemill_events CURL::libcurl OpenSSL::Crypto
  found::rdkafka found::lmdb found::hiredis)
