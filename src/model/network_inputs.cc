#include "model/network_inputs.h"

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
    const sparse::Cells cells(find(column), column);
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

InputReader::InputReader(const Inputs& inputs)
    : keyers_(inputs.schemas.begin(), inputs.schemas.end()), casts_(inputs.casts) {}

void InputReader::read(const io::Batch& batch, int64_t first, int64_t count,
                       KeyedRows& rows) const {
  const auto find = [&](const std::string& name) {
    return count == batch.size() ? batch.column(name) : batch.column(name)->Slice(first, count);
  };
  rows.size = static_cast<uint32_t>(count);
  rows.keys.resize(keyers_.size());
  rows.numbers.resize(casts_.size());
  try {
    for (size_t i = 0; i < keyers_.size(); ++i) keyers_[i].key(count, find, rows.keys[i]);
    for (size_t i = 0; i < casts_.size(); ++i) read_cast(casts_[i], count, find, rows.numbers[i]);
  } catch (const RowError& error) {
    throw RowError(first + error.row(), error.what());
  }
}

}  // namespace tidemill::model
