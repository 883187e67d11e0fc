#include "expr/evaluator.h"

#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/table.h>
#include <arrow/util/bitmap_ops.h>

#include "base/arrow_status.h"
#include "base/text.h"
#include "expr/functions.h"
#include "expr/take.h"
#include "expr/tasks.h"

namespace tidemill::expr {
namespace {

using Level = Expression::Level;

bool is_row_wise(const Expression& expression) {
  return expression.function == nullptr || expression.function->by_row != nullptr;
}

// Ids that are hashes may not fit int64, so those are moved down into its range.
Array comparable(const Column& column, const Type& type) {
  const bool is_unsigned = column->type()->id() == arrow::Type::UINT64;
  Array array = read_rows(column, 0, column->length(), is_unsigned ? column->type() : type);
  if (!is_unsigned) return array;
  const Datum shifted = call("bit_wise_xor", {array, Datum(uint64_t{1} << 63)});
  return unwrap(shifted.make_array()->View(arrow::int64()), "a key");
}

// Joins blocks into one array. Those of 8-byte values are copied while they are in the cache.
class Assembly {
 public:
  Assembly(Type type, size_t rows)
      : type_(std::move(type)),
        rows_(rows),
        in_words_(in_words(type_)),
        words_(in_words_ ? rows : 0),
        validity_(words_.size()),
        blocks_(in_words_ ? 0 : (rows + kBlockRows - 1) / kBlockRows) {}

  void set(size_t first, const Array& block) {
    if (!in_words_) {
      blocks_[first / kBlockRows] = block;
      return;
    }
    std::copy_n(block->data()->GetValues<uint64_t>(1), block->length(), &words_[first]);
    if (block->null_count() == 0) return;
    arrow::internal::CopyBitmap(block->null_bitmap_data(), block->offset(), block->length(),
                                validity_.data(), first);
    const Presence presence(*block);
    for (int64_t i = 0; kind_of(type_) == Kind::kFloat && i < block->length(); ++i) {
      words_[first + i] |= presence.has(i) ? 0 : std::bit_cast<uint64_t>(double{NAN});
    }
  }

  Array finish() const {
    if (in_words_) return validity_.finish(type_, rows_, {words_.buffer()});
    if (blocks_.size() == 1) return blocks_.front();
    return unwrap(blocks_.empty() ? arrow::MakeEmptyArray(type_) : arrow::Concatenate(blocks_),
                  "a column");
  }

 private:
  Type type_;
  size_t rows_;
  bool in_words_;
  Values<uint64_t> words_;
  Validity validity_;
  arrow::ArrayVector blocks_;
};

}  // namespace

Evaluator::Evaluator(const arrow::Table& table, size_t rows, const std::vector<std::string>& keys)
    : rows_(rows), schema_(table.schema()) {
  check_row_count(rows);
  for (int i = 0; i < table.num_columns(); ++i) columns_[table.field(i)->name()] = table.column(i);
  if (table.num_columns() > 0 && std::cmp_not_equal(table.num_rows(), rows)) {
    fail("a table has another length than stated");
  }
  for (const std::string& key : keys) {
    if (!columns_.contains(key)) fail("there is no column {}", quote(key));
    keys_.push_back({columns_[key]});
  }
}

Expression Evaluator::read(const Json& json) const { return Expression::from_json(json, *schema_); }

void Evaluator::set_column(const std::string& name, const Array& values) {
  if (std::cmp_not_equal(values->length(), rows_)) {
    fail("a column has {} values for {} rows", values->length(), rows_);
  }
  arrow::FieldVector fields = schema_->fields();
  if (std::erase_if(fields, [&](const auto& field) { return field->name() == name; }) > 0) {
    wholes_.clear();
    orderings_.clear();
  }
  fields.push_back(arrow::field(name, values->type()));
  schema_ = arrow::schema(std::move(fields));
  columns_[name] = std::make_shared<arrow::ChunkedArray>(values);
}

const Groups& Evaluator::groups() {
  return groups_ ? *groups_ : groups_.emplace(group_rows(rows_, keys_));
}

const Ordering& Evaluator::ordering(const Expression* key, bool descending, bool mark_ties) {
  const std::string name =
      key == nullptr ? "" : fmt::format("{}{}{}", key->to_json().dump(), descending, mark_ties);
  if (const auto found = orderings_.find(name); found != orderings_.end()) return found->second;
  std::vector<SortKey> keys;
  if (key != nullptr) keys.push_back({sort_values(*key), descending});
  return orderings_[name] = order_rows(groups(), keys, mark_ties);
}

Array Evaluator::whole(const Expression& expression) {
  const std::string name = expression.to_json().dump();
  if (const auto found = wholes_.find(name); found != wholes_.end()) return found->second;
  const Function& function = *expression.function;
  return wholes_[name] = (function.by_group != nullptr ? function.by_group : function.along_rows)(
             expression, *this);
}

void Evaluator::find_wholes(const Expression& expression, bool by_group, Wholes& wholes) {
  if (!is_row_wise(expression)) {
    wholes[&expression] = whole(expression);
  } else if (expression.level == Level::kGroup && !by_group) {
    wholes[&expression] = per_group(expression);
  } else {
    for (const Expression& arg : expression.args) find_wholes(arg, by_group, wholes);
  }
}

Datum Evaluator::block(const Expression& expression, const Wholes& wholes, bool by_group,
                       size_t first, size_t count) const {
  if (expression.constant) return expression.constant;
  if (const auto found = wholes.find(&expression); found != wholes.end()) {
    const Array& values = found->second;
    if (by_group || expression.level == Level::kRow) {
      return nan_to_null(values->Slice(first, count));
    }
    const Groups& all = groups_.value();  // NOLINT(bugprone-unchecked-optional-access)
    if (!all.has_keys()) return nan_to_null(unwrap(values->GetScalar(0), "an aggregate"));
    return nan_to_null(take_rows(values, {&all.ids[first], count}));
  }
  if (expression.function == nullptr) {
    return nan_to_null(read_rows(columns_.at(expression.column), first, count, expression.type));
  }
  Args args;
  args.reserve(expression.args.size());
  for (const Expression& arg : expression.args) {
    args.push_back(block(arg, wholes, by_group, first, count));
  }
  return nan_to_null(expression.function->by_row(expression, args));
}

Array Evaluator::by_blocks(const Expression& expression, bool by_group) {
  Wholes wholes;
  find_wholes(expression, by_group, wholes);
  const size_t count = by_group ? groups().count() : rows_;
  Assembly assembly(expression.type, count);
  for_each_block(count, [&](size_t first, size_t end) {
    const Datum values = block(expression, wholes, by_group, first, end - first);
    assembly.set(first, values.is_array()
                            ? values.make_array()
                            : unwrap(arrow::MakeArrayFromScalar(*values.scalar(), end - first),
                                     "a constant"));
  });
  return assembly.finish();
}

Array Evaluator::new_column(const Expression& expression) {
  if (is_row_wise(expression) || expression.level != Level::kRow) {
    return by_blocks(expression, false);
  }
  const Array values = whole(expression);
  // The caller may change it, so it is not to be shared.
  wholes_.erase(expression.to_json().dump());
  return nan_to_null(values).make_array();
}

Array Evaluator::rows(const Expression& expression) {
  if (expression.function == nullptr && !expression.constant) {
    const Column& column = columns_.at(expression.column);
    if (column->num_chunks() == 1 && column->type()->Equals(expression.type)) {
      return column->chunk(0);
    }
  }
  const bool has_its_own = !is_row_wise(expression) && expression.level == Level::kRow;
  return has_its_own ? whole(expression) : by_blocks(expression, false);
}

Array Evaluator::sort_values(const Expression& expression) {
  if (expression.function != nullptr || expression.constant) return rows(expression);
  const Column& column = columns_.at(expression.column);
  return column->type()->id() == arrow::Type::UINT64 ? comparable(column, expression.type)
                                                     : rows(expression);
}

Array Evaluator::per_group(const Expression& expression) {
  if (expression.level == Level::kRow) {
    fail("it has a value for each row; a summary needs one for each group, as sum() gives");
  }
  return by_blocks(expression, true);
}

Array Evaluator::sorted_groups() {
  const std::vector<uint32_t>& firsts = groups().firsts;
  const Values<uint32_t> numbers(firsts.size());
  std::ranges::copy(firsts, numbers.data());
  std::vector<SortKey> keys;
  keys.reserve(keys_.size());
  for (const Key& key : keys_) {
    keys.push_back({comparable(take_rows(key.front(), row_number_array(numbers)), key_type(key))});
  }
  return sorted_rows(firsts.size(), keys);
}

Array sorted_rows(size_t rows, std::span<const SortKey> keys) {
  for (const SortKey& key : keys) {
    if (kind_of(key.values->type()) == Kind::kOther) {
      fail("{} has no order", key.values->type()->ToString());
    }
  }
  return order_rows(Groups(rows), keys).rows();
}

}  // namespace tidemill::expr
