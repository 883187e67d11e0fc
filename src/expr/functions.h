#pragma once

#include <initializer_list>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "expr/expression.h"
#include "expr/kernels.h"

namespace tidemill::expr {

class Evaluator;
using Args = std::vector<Datum>;

// A function's types and its one kernel.
struct Function {
  std::string_view name;
  size_t least_args;
  size_t most_args;
  // Gives the result's type, and may convert the arguments. Fails for types or options at fault.
  Type (*check)(Expression& call);
  // From a block of each argument.
  Datum (*by_row)(const Expression& call, const Args& args) = nullptr;
  // A value for each group.
  Array (*by_group)(const Expression& call, Evaluator& evaluator) = nullptr;
  // A value for each row, from the others in its group.
  Array (*along_rows)(const Expression& call, Evaluator& evaluator) = nullptr;
};

const std::map<std::string_view, Function>& all_functions();
const Function& function_named(std::string_view name);

// One file has each.
std::vector<Function> number_functions();
std::vector<Function> logic_functions();
std::vector<Function> text_functions();
std::vector<Function> time_functions();
std::vector<Function> aggregate_functions();
std::vector<Function> order_functions();
std::vector<Function> window_functions();

// Fails unless `arg` is of one of `kinds`, and returns its type. A null becomes the first.
Type expect(const Expression& call, Expression& arg, std::initializer_list<Kind> kinds);
// A number, with a bool made an int.
Type expect_number(const Expression& call, Expression& arg);
// Anything that has an order.
Type expect_ordered(const Expression& call, Expression& arg);
// Converts them to one type, and returns it. Constant text may spell a time.
Type unify(const Expression& call, const std::vector<Expression*>& args);
Type unify(Expression& call);

}  // namespace tidemill::expr
