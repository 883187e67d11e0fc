#pragma once

#include <string>
#include <vector>

#include "features/formula.h"

namespace tidemill::features {

// In a set of properties: those that a row sets or removes. Null for all.
constexpr const char* kChanged = "changed_properties";

// What some windows take from each event.
struct WindowInput {
  Formula of;
  // It may be empty.
  Formula where;
  // If named, the rows that change it count, also with null. Otherwise those with a value do.
  std::string property;

  bool uses(const std::string& column) const;
};

struct Window {
  enum class Function : uint8_t { kCount, kSum, kMean, kMin, kMax, kLast, kTail };

  Field field;
  Function function = Function::kCount;
  // Its place among the set's inputs.
  size_t input = 0;
  bool of_reals = false;
  // In microseconds. 0 for all time.
  int64_t length = 0;
  // How many values kTail gives.
  uint32_t most = 1;
  // An event at the very moment counts only for a property.
  bool includes_now = false;
  // Its JSON.
  std::string definition;

  // Otherwise its value is that of some events.
  bool is_total() const { return function <= Function::kMean; }
};

struct Windows {
  std::vector<WindowInput> inputs;
  std::vector<Window> list;

  void add(const std::string& name, const Json& definition, const std::vector<Field>& fields);
  void add_property(const Field& property, int64_t length, const std::vector<Field>& fields);
  // Some of them, with only the inputs that those need.
  Windows chosen(const std::vector<size_t>& places) const;

  // For each input two columns: its values, and whether each event counts.
  std::vector<std::shared_ptr<arrow::Array>> evaluate(
      const std::shared_ptr<arrow::RecordBatch>& events) const;

 private:
  size_t place_of(WindowInput input);
};

}  // namespace tidemill::features
