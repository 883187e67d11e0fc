#include "io/json_format.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/base64.h>

#include <algorithm>
#include <cmath>

#include "base/arrow_status.h"
#include "base/times.h"

namespace tidemill::io {
namespace {

template <class Lists>
void append_list(std::string& text, const arrow::Array& values, int64_t row, JsonUse use) {
  const auto& lists = static_cast<const Lists&>(values);
  text += '[';
  for (int64_t at = 0; at < lists.value_length(row); ++at) {
    if (at > 0) text += ',';
    append_json_value(text, *lists.values(), lists.value_offset(row) + at, use);
  }
  text += ']';
}

void append_object(std::string& text, const arrow::StructArray& values, int64_t row, JsonUse use) {
  text += '{';
  for (int i = 0; i < values.num_fields(); ++i) {
    if (i > 0) text += ',';
    append_quoted(text, values.type()->field(i)->name());
    append_json_value(text += ':', *values.field(i), row, use);
  }
  text += '}';
}

template <class Real>
void append_real(std::string& text, Real number, JsonUse use) {
  if (use == JsonUse::kFile) {
    const std::string digits = std::isfinite(number) ? fmt::format("{}", number) : "null";
    text += digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
    return;
  }
  const std::string_view infinity = number > 0 ? "Infinity" : "-Infinity";
  // With its exponent, a large whole number is not taken for an integer that has all its digits.
  text += std::isnan(number)          ? "NaN"
          : std::isinf(number)        ? std::string(infinity)
          : std::abs(number) > 0x1p24 ? fmt::format("{:.16e}", double{number})
                                      : fmt::format("{}", double{number});
}

void append_microseconds(std::string& text, __int128_t time, bool has_zone) {
  const auto past = static_cast<int>((time % 1000 + 1000) % 1000);
  const __int128_t milliseconds = (time - past) / 1000;
  if (milliseconds < kEarliestTime || milliseconds >= -4 * kEarliestTime) {
    text += R"("a time out of range")";
    return;
  }
  append_time(text += '"', static_cast<int64_t>(milliseconds));
  text.pop_back();
  text += fmt::format("{:03}{}\"", past, has_zone ? "Z" : "");
}

void append_scalar(std::string& text, const arrow::Scalar& scalar, JsonUse use) {
  const arrow::Type::type id = scalar.type->id();
  const auto* const bytes = dynamic_cast<const arrow::BaseBinaryScalar*>(&scalar);
  if (arrow::is_numeric(id) || arrow::is_decimal(id) || id == arrow::Type::BOOL) {
    text += scalar.ToString();
  } else if (arrow::is_date(id)) {
    append_quoted(text, scalar.ToString());
  } else {
    if (use == JsonUse::kMessage) text += bytes != nullptr ? R"({"base64":)" : R"({"value":)";
    append_quoted(text,
                  bytes != nullptr ? arrow::util::base64_encode(bytes->view()) : scalar.ToString());
    if (use == JsonUse::kMessage) text += '}';
  }
}

}  // namespace

void append_quoted(std::string& text, std::string_view value) {
  constexpr std::string_view kShort = "\"\\\b\f\n\r\t";
  const auto is_special = [](unsigned char c) { return c < ' ' || c == '"' || c == '\\'; };
  text += '"';
  while (true) {
    const size_t plain = std::ranges::find_if(value, is_special) - value.begin();
    text += value.substr(0, plain);
    if (plain == value.size()) break;
    const size_t known = kShort.find(value[plain]);
    text += known == std::string_view::npos ? fmt::format("\\u{:04x}", int{value[plain]})
                                            : std::string{'\\', "\"\\bfnrt"[known]};
    value.remove_prefix(plain + 1);
  }
  text += '"';
}

void append_json_value(std::string& text, const arrow::Array& values, int64_t row, JsonUse use) {
  const arrow::Type::type id = values.type_id();
  if (values.IsNull(row)) {
    text += "null";
  } else if (id == arrow::Type::STRING_VIEW) {
    append_quoted(text, static_cast<const arrow::StringViewArray&>(values).GetView(row));
  } else if (id == arrow::Type::STRING) {
    append_quoted(text, static_cast<const arrow::StringArray&>(values).GetView(row));
  } else if (id == arrow::Type::LARGE_STRING) {
    append_quoted(text, static_cast<const arrow::LargeStringArray&>(values).GetView(row));
  } else if (id == arrow::Type::INT64) {
    text += std::to_string(static_cast<const arrow::Int64Array&>(values).Value(row));
  } else if (id == arrow::Type::DOUBLE) {
    append_real(text, static_cast<const arrow::DoubleArray&>(values).Value(row), use);
  } else if (id == arrow::Type::FLOAT) {
    append_real(text, static_cast<const arrow::FloatArray&>(values).Value(row), use);
  } else if (id == arrow::Type::TIMESTAMP) {
    constexpr std::array<int64_t, 4> kNanoseconds = {1'000'000'000, 1'000'000, 1000, 1};
    const auto& type = static_cast<const arrow::TimestampType&>(*values.type());
    const __int128_t time = values.data()->GetValues<int64_t>(1)[row];
    append_microseconds(text, time * kNanoseconds.at(type.unit()) / 1000,
                        use == JsonUse::kMessage || !type.timezone().empty());
  } else if (id == arrow::Type::EXTENSION && values.type()->ToString() == "extension<arrow.json>") {
    const auto& texts = *static_cast<const arrow::ExtensionArray&>(values).storage();
    const std::string json = unwrap(texts.GetScalar(row), "a value")->ToString();
    use == JsonUse::kMessage ? void(text += json) : append_quoted(text, json);
  } else if (id == arrow::Type::DICTIONARY) {
    const auto& coded = static_cast<const arrow::DictionaryArray&>(values);
    append_json_value(text, *coded.dictionary(), coded.GetValueIndex(row), use);
  } else if (id == arrow::Type::LIST || (id == arrow::Type::MAP && use == JsonUse::kFile)) {
    append_list<arrow::ListArray>(text, values, row, use);
  } else if (id == arrow::Type::LARGE_LIST) {
    append_list<arrow::LargeListArray>(text, values, row, use);
  } else if (id == arrow::Type::FIXED_SIZE_LIST) {
    append_list<arrow::FixedSizeListArray>(text, values, row, use);
  } else if (id == arrow::Type::STRUCT && use == JsonUse::kFile) {
    append_object(text, static_cast<const arrow::StructArray&>(values), row, use);
  } else {
    append_scalar(text, *unwrap(values.GetScalar(row), "a value"), use);
  }
}

std::string format_json_rows(const arrow::RecordBatch& rows) {
  const auto objects = unwrap(rows.ToStructArray(), "the rows");
  std::string text;
  for (int64_t row = 0; row < rows.num_rows(); ++row) {
    append_object(text, *objects, row, JsonUse::kFile);
    text += '\n';
  }
  return text;
}

}  // namespace tidemill::io
