#pragma once

#include <memory>
#include <string>
#include <vector>

#include "events/event.h"
#include "features/value_type.h"

namespace tidemill::expr {
struct Expression;
}

namespace tidemill::features {

using events::Json;

// A row-wise expression over named fields. Thread-safe.
class Formula {
 public:
  Formula() = default;
  Formula(const Json& tree, const std::vector<Field>& fields);

  explicit operator bool() const { return expression_ != nullptr; }
  // The tree as it was given.
  const std::string& text() const { return text_; }
  ValueType type() const { return type_; }
  bool uses(const std::string& column) const;

  // A row for which it fails, as by an overflow, gets null: one bad event must not stop a stream.
  std::shared_ptr<arrow::Array> evaluate(const std::shared_ptr<arrow::RecordBatch>& rows) const;

 private:
  std::shared_ptr<const expr::Expression> expression_;
  std::string text_;
  ValueType type_;
  std::vector<std::string> columns_;
};

}  // namespace tidemill::features
