#pragma once

#include <arrow/type_fwd.h>

#include <functional>
#include <memory>
#include <string_view>

namespace tidemill::io {

constexpr int kMaxJsonDepth = 16;
constexpr size_t kMaxJsonFields = 4096;

// Turns JSON objects into rows of text columns, one column for each field that is met.
//
// Integers keep their digits, however many. An array's values are joined by \001. The fields of a
// nested object are named "outer.inner". Null and absent fields are empty. After an error it cannot
// be used again. Not thread-safe.
class JsonDecoder {
 public:
  explicit JsonDecoder(std::function<bool(std::string_view)> wanted);
  JsonDecoder(const JsonDecoder&) = delete;
  JsonDecoder& operator=(const JsonDecoder&) = delete;
  ~JsonDecoder();

  // Adds a row. Throws RowError.
  void add(std::string_view object);
  std::shared_ptr<arrow::RecordBatch> finish();

 private:
  class Rows;
  std::unique_ptr<Rows> rows_;
};

}  // namespace tidemill::io
