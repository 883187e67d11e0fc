#include <arrow/table.h>
#include <nanobind/stl/string_view.h>

#include "base/arrow_status.h"
#include "bindings/arrow_capsules.h"
#include "bindings/bindings.h"
#include "expr/evaluator.h"
#include "expr/filter.h"
#include "expr/functions.h"
#include "expr/joins.h"
#include "expr/take.h"
#include "expr/tasks.h"

namespace tidemill::bindings {
namespace {

using expr::Json;
using ColumnPair = std::pair<nb::object, nb::object>;

// What the engine has made, so Python may write to it.
struct NewColumn {
  NewColumn(const expr::Array& array)
      : values(std::make_shared<arrow::ChunkedArray>(array)) {}  // NOLINT(*-explicit-*)
  explicit NewColumn(expr::Column column) : values(std::move(column)) {}

  expr::Array array() const { return expr::read_rows(values, 0, values->length(), values->type()); }

  bool is_mask() const { return values->type()->id() == arrow::Type::BOOL; }

  expr::Column values;
};

expr::Column to_column(nb::handle source) {
  if (nb::isinstance<NewColumn>(source)) return nb::cast<const NewColumn&>(source).values;
  return import_column(source);
}

std::vector<expr::Key> to_keys(const std::vector<ColumnPair>& pairs) {
  std::vector<expr::Key> keys;
  keys.reserve(pairs.size());
  for (const auto& [left, right] : pairs) keys.push_back({to_column(left), to_column(right)});
  return keys;
}

template <class Number>
nb::object view_of(const expr::Array& array) {
  const nb::capsule owner(new expr::Array(array),
                          [](void* kept) noexcept { delete static_cast<expr::Array*>(kept); });
  auto* const numbers = const_cast<Number*>(array->data()->GetValues<Number>(1));
  return NumpyArray<Number>(numbers, {static_cast<size_t>(array->length())}, owner).cast();
}

nb::object numpy_of(const NewColumn& column) {
  const expr::Kind kind = expr::kind_of(column.values->type());
  if (kind == expr::Kind::kFloat) return view_of<double>(column.array());
  const bool whole = kind == expr::Kind::kInt && column.values->null_count() == 0;
  return whole ? view_of<int64_t>(column.array()) : nb::none();
}

// Row numbers as NumPy takes them, with -1 for none.
nb::object positions_of(const NewColumn& column) {
  const expr::Array rows = column.array();
  if (column.is_mask()) return view_of<int64_t>(expr::Filter(rows).positions());
  const auto* const numbers = rows->data()->GetValues<int32_t>(1);
  const expr::Result<int64_t> positions(rows->length());
  expr::for_each_block(rows->length(), [&](size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) positions.set(i, numbers[i]);
  });
  return view_of<int64_t>(positions.finish(arrow::int64()));
}

expr::Array array_of(std::span<const uint32_t> rows) {
  const expr::Values<uint32_t> copy(rows.size());
  std::ranges::copy(rows, copy.data());
  return expr::row_number_array(copy);
}

// An Evaluator, and what a verb gathers from it.
struct Verb {
  expr::Expression read(std::string_view json) const { return evaluator.read(Json::parse(json)); }
  const expr::Array& group_order() {
    return sorted_groups ? sorted_groups : sorted_groups = evaluator.sorted_groups();
  }

  expr::Evaluator evaluator;
  size_t rows;
  expr::Array sorted_groups;
  std::vector<expr::SortKey> sort_keys;
};

void start_verb(Verb* self, const std::vector<std::string>& names,
                const std::vector<nb::object>& sources, size_t rows,
                const std::vector<std::string>& keys) {
  arrow::FieldVector fields;
  arrow::ChunkedArrayVector columns;
  for (size_t i = 0; i < names.size(); ++i) {
    fields.push_back(
        arrow::field(names[i], columns.emplace_back(to_column(sources.at(i)))->type()));
  }
  new (self) Verb{{*arrow::Table::Make(arrow::schema(fields), columns), rows, keys}, rows};
}

NewColumn mask(Verb& self, std::string_view json, const NewColumn* earlier) {
  const expr::Expression condition = self.read(json);
  if (condition.kind() != expr::Kind::kBool) {
    fail("a condition must be true or false, and not {}", expr::type_name(condition.type));
  }
  const expr::Array flags = self.evaluator.new_column(condition);
  return earlier == nullptr ? flags : expr::call("and", {earlier->array(), flags}).make_array();
}

std::pair<NewColumn, std::vector<uint32_t>> rows_by_group(Verb& self) {
  const expr::Ordering& ordering = self.evaluator.ordering();
  return {ordering.rows(), ordering.starts};
}

void bind_verb(nb::module_& module) {
  nb::class_<Verb>(module, "Evaluator")
      .def("__init__", &start_verb)
      .def("set_column",
           [](Verb& self, const std::string& name, nb::handle source) {
             const expr::Column column = to_column(source);
             self.evaluator.set_column(
                 name, expr::read_rows(column, 0, column->length(), column->type()));
           })
      .def(
          "column",
          [](Verb& self, std::string_view json) -> NewColumn {
            return self.evaluator.new_column(self.read(json));
          },
          WithoutGil())
      .def("mask", &mask, nb::arg(), nb::arg().none(), WithoutGil())
      .def(
          "summary",
          [](Verb& self, std::string_view json) -> NewColumn {
            return expr::take_rows(self.evaluator.per_group(self.read(json)), self.group_order());
          },
          WithoutGil())
      .def(
          "summary_rows",
          [](Verb& self) -> NewColumn {
            return expr::take_rows(array_of(self.evaluator.groups().firsts), self.group_order());
          },
          WithoutGil())
      .def(
          "first_rows",
          [](Verb& self) -> NewColumn { return array_of(self.evaluator.groups().firsts); },
          WithoutGil())
      .def("rows_by_group", &rows_by_group, WithoutGil())
      .def(
          "add_sort_key",
          [](Verb& self, std::string_view json, bool descending) {
            self.sort_keys.push_back({self.evaluator.sort_values(self.read(json)), descending});
          },
          WithoutGil())
      .def(
          "sorted_rows",
          [](const Verb& self) -> NewColumn {
            return expr::sorted_rows(self.rows, self.sort_keys);
          },
          WithoutGil());
}

using MaybeColumn = std::optional<NewColumn>;

std::pair<MaybeColumn, MaybeColumn> join(const std::vector<ColumnPair>& pairs,
                                         const std::string& how) {
  const std::vector<expr::Key> keys = to_keys(pairs);
  const nb::gil_scoped_release released;
  const expr::JoinedRows rows = expr::join(keys, expr::join_kind_named(how));
  return {rows.left ? MaybeColumn(rows.left) : std::nullopt,
          rows.right ? MaybeColumn(rows.right) : std::nullopt};
}

NewColumn asof_join(const std::vector<ColumnPair>& pairs, const ColumnPair& times, bool strict,
                    std::optional<int64_t> tolerance, bool is_duration) {
  const std::vector<expr::Key> keys = to_keys(pairs);
  const expr::Key time = to_keys({times}).front();
  const nb::gil_scoped_release released;
  return expr::asof_join(keys, time, {strict, tolerance, is_duration});
}

std::vector<NewColumn> take(const std::vector<nb::object>& sources, const NewColumn& rows) {
  std::vector<NewColumn> columns;
  columns.reserve(sources.size());
  for (const nb::object& source : sources) columns.emplace_back(to_column(source));
  const nb::gil_scoped_release released;
  const auto filter =
      rows.is_mask() ? std::make_optional<expr::Filter>(rows.array()) : std::nullopt;
  for (NewColumn& column : columns) {
    column.values =
        filter ? filter->apply(column.values) : expr::take_rows(column.values, rows.array());
  }
  return columns;
}

// The names come apart from the schema, since Arrow's C interface ends one at a zero.
std::string typed(std::string_view json, const std::vector<std::string>& names, nb::handle schema) {
  return expr::Expression::from_json(
             Json::parse(json), *unwrap(import_schema(schema)->WithNames(names), "the columns"))
      .to_json()
      .dump();
}

nb::dict function_levels() {
  nb::dict levels;
  for (const auto& [name, function] : expr::all_functions()) {
    levels[nb::cast(name)] = function.by_row != nullptr     ? "row"
                             : function.by_group != nullptr ? "group"
                                                            : "order";
  }
  return levels;
}

}  // namespace

void bind_expressions(nb::module_& module) {
  nb::class_<NewColumn>(module, "Column")
      .def(
          "__arrow_c_array__",
          [](const NewColumn& self, nb::handle) { return export_array(*self.array()); },
          nb::arg("requested_schema") = nb::none())
      .def(
          "__arrow_c_stream__",
          [](const NewColumn& self, nb::handle) { return export_column(self.values); },
          nb::arg("requested_schema") = nb::none())
      .def_prop_ro("null_count", [](const NewColumn& self) { return self.values->null_count(); })
      .def("numpy", &numpy_of)
      .def("positions", &positions_of);
  bind_verb(module);
  module.def("join", &join);
  module.def("asof_join", &asof_join, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  module.def("take", &take);
  module.def("typed", &typed);
  module.def("function_levels", &function_levels);
}

}  // namespace tidemill::bindings
