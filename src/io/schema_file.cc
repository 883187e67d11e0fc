#include "io/schema_file.h"

#include <arrow/type.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "io/read_options.h"

namespace tidemill::io {
namespace {

std::string_view without_comment(std::string_view text) {
  return trim(text.substr(0, std::min(text.find('#'), text.find("//"))));
}

std::shared_ptr<arrow::DataType> decimal_type(std::string_view details) {
  const auto numbers = split(details.empty() ? "10" : details, ',');
  const auto whole = [&](size_t at) {
    const std::string_view digits = at < numbers.size() ? trim(numbers[at]) : "0";
    return all_digits(digits) && digits.size() < 3 ? std::stoi(std::string(digits)) : -1;
  };
  if (numbers.size() > 2 || whole(0) < 1 || whole(0) > 38 || whole(1) < 0 || whole(1) > whole(0)) {
    fail("a Decimal has up to 38 digits, and some of them after the point, as in Decimal[10,2]");
  }
  return arrow::decimal128(whole(0), whole(1));
}

CellType parse_type(std::string_view text) {
  if (text.ends_with(';')) text = trim(text.substr(0, text.size() - 1));
  const size_t open = text.ends_with(']') ? text.find('[') : std::string_view::npos;
  const std::string name = lower(trim(text.substr(0, open)));
  const std::string_view details =
      open == std::string_view::npos ? "" : trim(text.substr(open + 1, text.size() - open - 2));
  if (name == "decimal") return {decimal_type(details)};
  if (name == "date") return {arrow::date32(), TimePattern(details)};
  if (name == "timestamp") {
    return {arrow::timestamp(arrow::TimeUnit::MICRO, "UTC"), TimePattern(details)};
  }
  const std::vector<std::pair<std::string_view, std::shared_ptr<arrow::DataType>>> plain = {
      {"string", arrow::utf8()},    {"integer", arrow::int32()},  {"long", arrow::int64()},
      {"short", arrow::int16()},    {"byte", arrow::int8()},      {"float", arrow::float32()},
      {"double", arrow::float64()}, {"boolean", arrow::boolean()}};
  for (const auto& [known, type] : plain) {
    if (name == known && details.empty()) return {type};
  }
  fail(
      "{} is no type; they are String, Integer, Long, Short, Byte, Float, Double, Boolean, "
      "Decimal[p,s], Date[format] and Timestamp[format]",
      quote(text));
}

void read_attribute(std::string_view line, SchemaFile& schema) {
  const size_t equals = line.find('=');
  if (equals == std::string_view::npos) fail("write it as @name = value");
  const std::string name = lower(trim(line.substr(0, equals)));
  std::string_view value = trim(line.substr(equals + 1));
  // The first character may itself be a #.
  if (!value.empty()) value = value.substr(0, 1 + without_comment(value.substr(1)).size());
  if (value.size() > 2 && (value[0] == '"' || value[0] == '\'') && value.back() == value[0]) {
    value = value.substr(1, value.size() - 2);
  }
  if (name == "@delimiter") {
    schema.delimiter = parse_delimiter(value.empty() && line.ends_with('\t') ? "\t" : value);
  } else if (name == "@has-header") {
    schema.header = equal_ignoring_case(value, "true");
    if (!*schema.header && !equal_ignoring_case(value, "false")) fail("it must be true or false");
  } else if (name == "@quote-char") {
    if (value.size() != 1 || std::ispunct(static_cast<unsigned char>(value[0])) == 0) {
      fail("the quote must be one mark of punctuation");
    }
    schema.quote = value[0];
  } else {
    fail("{} is not one of @delimiter, @has-header and @quote-char", quote(name));
  }
}

void read_column(std::string_view line, SchemaFile& schema, std::set<std::string>& names) {
  const size_t colon = line.find(':');
  const std::string_view name = trim(line.substr(0, colon));
  if (colon == std::string_view::npos || name.empty()) fail("write it as column: Type");
  if (!names.insert(lower(name)).second) fail("{} is there twice", quote(name));
  check_width(names.size(), "it");
  schema.types.push_back(parse_type(without_comment(line.substr(colon + 1))));
  schema.names.emplace_back(name);
}

}  // namespace

SchemaFile parse_schema_file(std::string_view text, std::string_view source) {
  if (!is_utf8(text)) fail("{} is not UTF-8; save it as UTF-8", source);
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  SchemaFile schema;
  std::set<std::string> names;
  const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  for (int number = 1; std::string_view line : split(text, line_end)) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    try {
      if (trim(line).starts_with('@')) {
        read_attribute(line, schema);
      } else if (!without_comment(line).empty()) {
        read_column(line, schema, names);
      }
    } catch (const Error& error) {
      fail("{}, line {}: {}", source, number, error.what());
    }
    ++number;
  }
  if (schema.quote && schema.quote == schema.delimiter) {
    fail("{}: the quote and the delimiter must differ", source);
  }
  return schema;
}

}  // namespace tidemill::io
