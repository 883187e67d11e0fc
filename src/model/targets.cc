#include "model/targets.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/random.h"
#include "sparse/cells.h"

namespace tidemill::model {
namespace {

bool is_label(double number) { return std::abs(number) * (std::abs(number) - 1) == 0; }

struct NumberRule {
  std::string_view role;
  std::string_view expected;
  std::optional<double> (*parse)(std::string_view);
  bool (*accepts)(double);
};

void read_numbers(const io::Batch& batch, const std::string& column, const NumberRule& rule,
                  std::vector<float>& out) {
  const sparse::Cells cells(batch.column(column), column);
  if (cells.from_lists()) fail("{} column {} holds lists", rule.role, quote(column));
  out.clear();
  const auto refuse = [&](std::string_view text) {
    throw RowError(std::ssize(out),
                   fmt::format("the {} in column {} is {}; it must be {}", rule.role, quote(column),
                               text.empty() ? "empty" : quote(text), rule.expected));
  };
  cells.for_each([&]<class Value>(uint32_t row, Value value) {
    if (row != out.size()) refuse("");
    if constexpr (std::is_same_v<Value, sparse::RawText>) {
      const std::optional<double> number = rule.parse(value.view());
      if (!number || !rule.accepts(*number)) refuse(value.view());
      out.push_back(static_cast<float>(number.value_or(0)));
    } else {
      if (!rule.accepts(static_cast<double>(value))) {
        refuse(number_text(static_cast<double>(value)));
      }
      out.push_back(static_cast<float>(value));
    }
  });
  if (std::ssize(out) != batch.size()) refuse("");
}

}  // namespace

void down_sample(Targets& targets, double negative_rate, uint64_t seed, uint64_t first_row) {
  const uint64_t stream = random_bits(seed, 1);
  for (size_t row = 0; negative_rate < 1 && row < targets.labels.size(); ++row) {
    if (targets.labels[row] == 0 && random_fraction(stream, first_row + row) >= negative_rate) {
      targets.weights[row] = 0;
    }
  }
}

std::vector<double> read_optional_labels(const io::Batch& batch, const std::string& column) {
  std::vector<double> labels(batch.size(), NAN);
  sparse::Cells(batch.column(column), column).for_each([&]<class Value>(uint32_t row, Value value) {
    double number = NAN;
    if constexpr (std::is_same_v<Value, sparse::RawText>) {
      number = sparse::to_number_or_flag(value.view()).value_or(NAN);
    } else {
      number = static_cast<double>(value);
    }
    if (is_label(number)) labels[row] = std::max(number, 0.0);
  });
  return labels;
}

double require_rate(std::string_view name, double rate) {
  if (!(rate >= 1e-6 && rate <= 1)) fail("{} must be from 0.000001 to 1, not {}", name, rate);
  return rate;
}

bool holds_both_labels(const io::Batch& batch, const std::string& column) {
  Targets targets;
  try {
    TargetReader(column, "").read(batch, targets);
  } catch (const Error&) {
    return false;
  }
  return std::ranges::count(targets.labels, 0.0F) > 0 &&
         std::ranges::count(targets.labels, 1.0F) > 0;
}

void TargetReader::read(const io::Batch& batch, Targets& targets) const {
  read_numbers(batch, label_,
               {"label", "0 or 1, -1 or 1, or true or false", sparse::to_number_or_flag, is_label},
               targets.labels);
  // Beside 0, a label of -1 may mean "unknown", and must not silently train as a negative.
  const auto end = targets.labels.end();
  const auto zero = std::ranges::find(targets.labels, 0.0F);
  const auto minus_one = std::ranges::find(targets.labels, -1.0F);
  if (zero != end) met_zero_ = true;
  if (minus_one != end) met_minus_one_ = true;
  if (const auto at = minus_one != end ? minus_one : zero;
      at != end && met_zero_ && met_minus_one_) {
    throw RowError(
        at - targets.labels.begin(),
        fmt::format("label column {} has both 0 and -1; use one for negatives", quote(label_)));
  }
  for (float& label : targets.labels) label = std::max(label, 0.0F);

  if (weight_.empty()) {
    targets.weights.assign(batch.size(), 1);
    return;
  }
  read_numbers(batch, weight_,
               {"weight", "a number from 0 to 1e12", sparse::to_number,
                [](double weight) { return weight >= 0 && weight <= 1e12; }},
               targets.weights);
}

}  // namespace tidemill::model
