#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "net/exchange.h"

namespace tidemill::emulator {

using Json = nlohmann::ordered_json;

// As Databricks gives it, with an `error_code`.
class ApiError : public net::HttpError {
 public:
  explicit ApiError(const std::string& message, const char* code = "INVALID_PARAMETER_VALUE",
                    int status = 400)
      : HttpError(status, message), code_(code) {}
  const char* code() const { return code_; }

 private:
  const char* code_;
};

// The fields of a call, from its query and its body.
Json read_request(std::string_view query, std::string_view body);

// These throw ApiError for a field of another type, or for a missing one that has no default.
int64_t integer_in(const Json& fields, const char* name, std::optional<int64_t> usual = {});
std::string text_in(const Json& fields, const char* name, const char* usual = nullptr);
bool flag_in(const Json& fields, const char* name, bool usual = false);

}  // namespace tidemill::emulator
