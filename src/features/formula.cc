#include "features/formula.h"

#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/table.h>

#include "expr/evaluator.h"
#include "expr/functions.h"
#include "features/shelf.h"

namespace tidemill::features {
namespace {

void find_columns(const expr::Expression& node, std::vector<std::string>& columns) {
  if (node.function != nullptr && node.function->by_row == nullptr) {
    fail("{} looks at other rows, and only row-wise functions can be used here",
         node.function->name);
  }
  if (!node.column.empty()) columns.push_back(node.column);
  for (const expr::Expression& arg : node.args) find_columns(arg, columns);
}

ValueType type_of(const expr::Expression& expression, const std::vector<Field>& fields) {
  const auto field = std::ranges::find(fields, expression.column, &Field::name);
  if (field != fields.end()) return field->type;
  switch (expression.kind()) {
    case expr::Kind::kBool:
      return {ValueType::Item::kBool};
    case expr::Kind::kInt:
      return {ValueType::Item::kInt64};
    case expr::Kind::kFloat:
      return {ValueType::Item::kDouble};
    case expr::Kind::kText:
      return {ValueType::Item::kString};
    default:
      fail("it gives a {}, and must give a number, a flag or text",
           expr::type_name(expression.type));
  }
}

}  // namespace

Formula::Formula(const Json& tree, const std::vector<Field>& fields)
    : expression_(std::make_shared<expr::Expression>(
          expr::Expression::from_json(expr::Json::parse(tree.dump()), *schema_of(fields)))),
      text_(tree.dump()),
      type_(type_of(*expression_, fields)) {
  find_columns(*expression_, columns_);
}

bool Formula::uses(const std::string& column) const {
  return std::ranges::find(columns_, column) != columns_.end();
}

expr::Array Formula::evaluate(const Rows& rows) const {
  if (!expression_->column.empty()) return rows->GetColumnByName(expression_->column);
  const int64_t count = rows->num_rows();
  try {
    const Table table = table_of({rows});
    return expr::Evaluator(*table, count, {}).new_column(*expression_);
  } catch (const Error&) {
    if (count <= 1) return unwrap(arrow::MakeArrayOfNull(type_.arrow(), count), text_);
    return unwrap(
        arrow::Concatenate({evaluate(rows->Slice(0, count / 2)), evaluate(rows->Slice(count / 2))}),
        text_);
  }
}

}  // namespace tidemill::features
