#include "model/inputs.h"

#include <arrow/array/array_base.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "sparse/cells.h"

namespace tidemill::model {
namespace {

void read_cast(const Cast& cast, int64_t rows, const sparse::ColumnFinder& find,
               std::vector<double>& numbers) {
  const size_t width = cast.columns.size();
  numbers.assign(rows * width, cast.missing);
  for (size_t c = 0; c < width; ++c) {
    const std::string& column = cast.columns[c];
    const sparse::Cells cells = find(column);
    if (cells.from_lists()) fail("Cast reads numbers, but column {} holds lists", quote(column));
    cells.for_each([&]<class Value>(uint32_t row, Value value) {
      const auto refuse = [&](std::string_view text) {
        throw RowError(row, fmt::format("Cast reads column {}, but {} is not a finite number",
                                        quote(column), quote(text)));
      };
      double number = 0;
      if constexpr (std::is_same_v<Value, sparse::RawText>) {
        number = sparse::to_number_or_flag(value.view()).value_or(INFINITY);
        if (std::isinf(number)) refuse(value.view());
      } else {
        number = static_cast<double>(value);
        if (std::isinf(number)) refuse("inf");
      }
      if (!std::isnan(number)) numbers[row * width + c] = number;
    });
    for (auto row = static_cast<int64_t>(cells.row_count()); row < rows; ++row) {
      numbers[row * width + c] = numbers[c];
    }
  }
}

}  // namespace

void Inputs::add(const sparse::Schema& schema) {
  if (std::ranges::count(schemas, schema) == 0) schemas.push_back(schema);
}

void Inputs::add(const Cast& cast) {
  if (std::ranges::count(casts, cast) == 0) casts.push_back(cast);
}

std::vector<std::string> Inputs::columns() const {
  std::vector<std::string> names;
  for (const sparse::Schema& schema : schemas) {
    std::ranges::copy(schema.columns(), std::back_inserter(names));
  }
  for (const Cast& cast : casts) std::ranges::copy(cast.columns, std::back_inserter(names));
  std::set<std::string> seen;
  std::erase_if(names, [&](const std::string& name) { return !seen.insert(name).second; });
  return names;
}

KeyedRows KeyedRows::slice(uint32_t first, uint32_t count) const {
  KeyedRows part{.size = count};
  for (const sparse::KeyBatch& batch : keys) {
    auto& features = part.keys.emplace_back(sparse::KeyBatch{count}).features;
    features.reserve(batch.features.size());
    for (const sparse::FeatureKeys& feature : batch.features) {
      features.push_back(feature.slice(first, count));
      // These are only ever summed.
      if (first == 0) features.back().capped_rows = feature.capped_rows;
    }
  }
  for (const std::vector<double>& all : numbers) {
    const size_t width = all.size() / size;
    part.numbers.emplace_back(all.data() + first * width, all.data() + (first + count) * width);
  }
  return part;
}

InputReader::InputReader(const Inputs& inputs)
    : keyers_(inputs.schemas.begin(), inputs.schemas.end()), casts_(inputs.casts) {}

void InputReader::read(const io::Batch& batch, KeyedRows& rows) const {
  read(
      batch.size(),
      [&](const std::string& name) { return sparse::Cells(batch.column(name), name); }, SIZE_MAX,
      rows);
}

void InputReader::read(int64_t count, const sparse::ColumnFinder& find, size_t most_keys,
                       KeyedRows& rows) const {
  rows.size = static_cast<uint32_t>(count);
  rows.keys.resize(keyers_.size());
  rows.numbers.resize(casts_.size());
  for (size_t i = 0; i < keyers_.size(); ++i) keyers_[i].key(count, find, rows.keys[i], most_keys);
  for (size_t i = 0; i < casts_.size(); ++i) read_cast(casts_[i], count, find, rows.numbers[i]);
}

}  // namespace tidemill::model
