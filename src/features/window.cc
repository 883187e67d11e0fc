#include "features/window.h"

#include <arrow/array.h>
#include <arrow/builder.h>
#include <arrow/record_batch.h>

#include <nlohmann/json.hpp>

#include "base/arrow_status.h"
#include "base/text.h"
#include "expr/kernels.h"

namespace tidemill::features {
namespace {

using Function = Window::Function;
using Item = ValueType::Item;

constexpr std::array<std::string_view, 7> kFunctions = {"count", "sum",  "mean", "min",
                                                        "max",   "last", "tail"};
constexpr uint32_t kLongestTail = 10'000;

ValueType result_type(Function function, ValueType input) {
  const std::string_view name = kFunctions.at(static_cast<size_t>(function));
  const bool is_number = !input.is_list && input.item >= Item::kInt32;
  if (function == Function::kCount) return {Item::kInt64};
  if (input == kTime || (function == Function::kTail && input.is_list) ||
      (function < Function::kLast && !is_number)) {
    fail("{} cannot take {}", name, input.name());
  }
  if (function == Function::kMean) return {Item::kDouble};
  if (function == Function::kSum) return {input.is_real() ? Item::kDouble : Item::kInt64};
  return {input.item, input.is_list || function == Function::kTail};
}

expr::Array changes_of(const std::string& property, const arrow::Array& changed) {
  const auto& lists = static_cast<const arrow::ListArray&>(changed);
  const auto& names = static_cast<const arrow::LargeStringArray&>(*lists.values());
  arrow::BooleanBuilder flags;
  check(flags.Reserve(lists.length()), property);
  for (int64_t row = 0; row < lists.length(); ++row) {
    bool found = lists.IsNull(row);
    for (int64_t at = lists.value_offset(row); !found && at < lists.value_offset(row + 1); ++at) {
      found = names.GetView(at) == property;
    }
    flags.UnsafeAppend(found);
  }
  return unwrap(flags.Finish(), property);
}

}  // namespace

bool WindowInput::uses(const std::string& column) const {
  return of.uses(column) || where.uses(column) || (!property.empty() && column == kChanged);
}

void Windows::add(const std::string& name, const Json& definition,
                  const std::vector<Field>& fields) {
  const std::string function = definition.at("function");
  const auto* const known = std::ranges::find(kFunctions, function);
  if (known == kFunctions.end()) fail("a window has no function {}", quote(function));
  WindowInput input{Formula(definition.at("of"), fields)};
  if (!definition.at("where").is_null()) {
    input.where = Formula(definition.at("where"), fields);
    if (input.where.type() != ValueType{Item::kBool}) fail("where must be true or false");
  }
  const int64_t milliseconds = definition.at("over_ms");
  if (milliseconds < 0 || milliseconds > INT64_MAX / 4000) fail("over is out of range");
  Window window;
  window.function = static_cast<Function>(known - kFunctions.begin());
  window.of_reals = input.of.type().is_real();
  window.length = 1000 * milliseconds;
  window.most = in_range("tail", definition.value("n", int64_t{1}), 1, kLongestTail);
  window.definition = definition.dump();
  window.field = {name, result_type(window.function, input.of.type())};
  window.input = place_of(std::move(input));
  list.push_back(std::move(window));
}

void Windows::add_property(const Field& property, int64_t length,
                           const std::vector<Field>& fields) {
  const Formula column(Json{{"column", property.name}}, fields);
  list.push_back({.field = property,
                  .function = Function::kLast,
                  .input = place_of({column, {}, property.name}),
                  .length = length,
                  .includes_now = true});
}

size_t Windows::place_of(WindowInput input) {
  const auto same = std::ranges::find_if(inputs, [&](const WindowInput& other) {
    return other.of.text() == input.of.text() && other.where.text() == input.where.text();
  });
  if (same != inputs.end()) return same - inputs.begin();
  inputs.push_back(std::move(input));
  return inputs.size() - 1;
}

Windows Windows::chosen(const std::vector<size_t>& places) const {
  Windows some;
  for (const size_t place : places) {
    some.list.emplace_back(list[place]).input = some.place_of(inputs[list[place].input]);
  }
  return some;
}

arrow::ArrayVector Windows::evaluate(const std::shared_ptr<arrow::RecordBatch>& events) const {
  arrow::ArrayVector columns;
  for (const WindowInput& input : inputs) {
    const expr::Array values = input.of.evaluate(events);
    arrow::Datum counts = input.property.empty()
                              ? expr::call("is_valid", {values})
                              : changes_of(input.property, *events->GetColumnByName(kChanged));
    if (input.where) {
      const arrow::Datum met =
          expr::call("coalesce", {input.where.evaluate(events), arrow::Datum(false)});
      counts = expr::call("and", {counts, met});
    }
    columns.push_back(values);
    columns.push_back(counts.make_array());
  }
  return columns;
}

}  // namespace tidemill::features
