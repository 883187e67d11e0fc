#include "features/feast_json.h"

#include <arrow/util/base64.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "base/text.h"
#include "base/times.h"
#include "events/json_text.h"
#include "features/json_message.h"
#include "io/json_format.h"

namespace tidemill::features {
namespace {

using Columns = decltype(OnlineRequest::columns);
using Item = ValueType::Item;
using Kind = Cell::Kind;

constexpr size_t kMostRowFields = 1000;
constexpr std::array<std::string_view, 4> kStatuses = {R"("PRESENT",)", R"("NULL_VALUE",)",
                                                       R"("NOT_FOUND",)", R"("OUTSIDE_MAX_AGE",)"};

void read_body(std::string_view body, const std::function<bool(std::string_view, Cell&)>& take) {
  try {
    if (!is_utf8(body)) fail("it is not UTF-8");
    read_message(body, [&](std::string_view name, Cell& value) {
      if (!value.is_null() && !take(name, value)) {
        fail("it cannot have {} as {}", value.shown(), quote(name));
      }
    });
  } catch (const Error& error) {
    fail("the body: {}", error.what());
  }
}

// From {"name": [values]}. Returns false if it is something else.
bool read_columns(Cell& object, Columns& columns, size_t& rows) {
  if (object.kind != Kind::kObject || !columns.empty()) return false;
  std::set<std::string_view> names;
  for (size_t i = 0; i < object.items.size(); i += 2) {
    const std::string& name = object.items[i].text;
    std::vector<Cell>& cells = object.items[i + 1].items;
    if (object.items[i + 1].kind != Kind::kList) fail("{} must be a list", quote(name));
    if (!names.insert(name).second) fail("it has {} twice", quote(name));
    if (i > 0 && cells.size() != rows) {
      fail("{} has {} values, and {} has {}", quote(columns[0].first), rows, quote(name),
           cells.size());
    }
    rows = cells.size();
    columns.emplace_back(name, std::move(cells));
  }
  return true;
}

// From [{"name": value}].
bool read_rows(Cell& list, Columns& columns, size_t& rows) {
  if (!columns.empty()) return false;
  for (Cell& row : list.items) {
    const bool is_first = rows++ == 0;
    bool fits = row.kind == Kind::kObject && (is_first || row.items.size() == 2 * columns.size());
    for (size_t i = 0; fits && i < row.items.size(); i += 2) {
      const std::string& name = row.items[i].text;
      if (is_first) columns.emplace_back(name, std::vector<Cell>());
      if (columns.size() > kMostRowFields) fail("a row has over {} fields", kMostRowFields);
      const auto column = std::ranges::find(columns, name, &Columns::value_type::first);
      fits = column != columns.end() && column->second.size() + 1 == rows;
      if (fits) column->second.push_back(std::move(row.items[i + 1]));
    }
    if (!fits) fail(R"(the entity rows must have the same keys, as in [{{"user": 7}}])");
  }
  return true;
}

template <class Number>
void append_number(std::string& text, Number number) {
  std::array<char, 32> digits;  // NOLINT(*-member-init)
  char* end = std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr;
  text.append(digits.data(), end - digits.data());
  // A client's parser would otherwise make it an integer.
  if (std::is_floating_point_v<Number> &&
      std::none_of(digits.data(), end, [](char c) { return c == '.' || c == 'e'; })) {
    text += ".0";
  }
}

// Puts `closing` in the place of the last comma, if there is one.
void close_list(std::string& text, std::string_view closing) {
  if (text.back() == ',') text.pop_back();
  text += closing;
}

void append_cell(std::string& text, const Cell& cell, ValueType type) {
  if (cell.is_null() || (type.is_real() && std::isnan(cell.real))) {
    text += "null";
  } else if (type.is_list) {
    text += '[';
    for (const Cell& each : cell.items) append_cell(text, each, {type.item});
    close_list(text, "]");
  } else if (type.is_real()) {
    if (std::isfinite(cell.real)) {
      append_number(text, cell.real);
    } else {
      text += cell.real > 0 ? R"("Infinity")" : R"("-Infinity")";
    }
  } else if (type.item == Item::kBool) {
    text += cell.integer != 0 ? "true" : "false";
  } else if (type.item > Item::kString) {
    append_number(text, cell.integer);
  } else {
    io::append_quoted(
        text, type.item == Item::kString ? cell.text : arrow::util::base64_encode(cell.text));
  }
  text += ',';
}

// With as many digits as it needs, in threes.
void append_moment(std::string& text, int64_t time) {
  const int64_t past = (time % 1000 + 1000) % 1000;
  append_time(text += '"', (time - past) / 1000);
  text.resize(text.size() - (time % 1'000'000 == 0 ? 5 : 1));
  if (past != 0) text += fmt::format("{:03}", past);
  text += "Z\",";
}

}  // namespace

OnlineRequest read_online_request(std::string_view body) {
  OnlineRequest request;
  read_body(body, [&](std::string_view name, Cell& value) {
    if (name == "entities") {
      const auto read = value.kind == Kind::kList ? read_rows : read_columns;
      return read(value, request.columns, request.rows);
    }
    if (name == "full_feature_names") {
      request.full_names = value.text == "true";
      return value.kind == Kind::kBool;
    }
    if (name != "features" || value.kind != Kind::kList) return false;
    for (Cell& each : value.items) (request.features += each.text) += '\n';
    return true;
  });
  return request;
}

std::string answer_json(const OnlineAnswer& answer) {
  std::string text = R"({"metadata":{"feature_names":[)";
  text.reserve(answer.columns.size() * (100 + 70 * answer.rows));
  for (const OnlineColumn& column : answer.columns) {
    io::append_quoted(text, column.field.name);
    text += ',';
  }
  close_list(text, R"(]},"results":[)");
  // The features of one set have the same times.
  std::string times;
  const OnlineColumn* timed = nullptr;
  for (const OnlineColumn& column : answer.columns) {
    text += R"({"values":[)";
    for (size_t row = 0; row < answer.rows; ++row) {
      append_cell(text, column[row].value, column.field.type);
    }
    close_list(text, R"(],"statuses":[)");
    for (size_t row = 0; row < answer.rows; ++row) {
      text += kStatuses.at(static_cast<size_t>(column[row].status));
    }
    close_list(text, R"(],"event_timestamps":[)");
    if (timed == nullptr ||
        !std::ranges::equal(timed->cells, column.cells, {}, &Found::time, &Found::time)) {
      times.clear();
      for (size_t row = 0; row < answer.rows; ++row) append_moment(times, column[row].time);
      timed = &column;
    }
    close_list(text += times, "]},");
  }
  close_list(text, "]}");
  return text;
}

Push read_push(std::string_view body) {
  Push push;
  Columns columns;
  size_t rows = 0;
  read_body(body, [&](std::string_view name, Cell& value) {
    if (name == "df") return read_columns(value, columns, rows);
    if (name == "push_source_name") push.set = value.text;
    if (name != "to") {
      return name == "push_source_name" || name == "allow_registry_cache" ||
             name == "transform_on_write";
    }
    push.online = value.text != "offline";
    push.offline = value.text != "online";
    return value.text == "online_and_offline" || push.online != push.offline;
  });
  if (push.set.empty() || columns.empty()) {
    fail(R"(the body must be {{"push_source_name": "set", "df": {{"column": [values]}}}})");
  }
  push.rows.assign(rows, "{");
  size_t bytes = 0;
  for (const auto& [name, cells] : columns) {
    std::string key;
    io::append_quoted(key, name);
    bytes += key.size() * rows;
    if (bytes > 4 * kMaxMessageBytes) {
      fail("the names of the columns are too long for so many rows");
    }
    for (size_t row = 0; row < rows; ++row) {
      events::append_member(push.rows[row], key, "");
      append_json_value(push.rows[row], cells[row]);
    }
  }
  for (std::string& row : push.rows) row += '}';
  return push;
}

}  // namespace tidemill::features
