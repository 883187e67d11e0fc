#include "features/json_message.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <arrow/util/base64.h>
#include <rapidjson/error/en.h>

#include <cmath>

#include "base/arrow_status.h"
#include "base/text.h"
#include "base/times.h"
#include "events/json_text.h"
#include "io/json_rows.h"

namespace tidemill::features {
namespace {

using Kind = Cell::Kind;

class Handler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Handler> {
 public:
  explicit Handler(const std::function<void(std::string_view, Cell&)>& each) : each_(each) {}

  // NOLINTBEGIN(readability-identifier-naming)
  bool StartObject() { return open(Kind::kObject); }
  bool StartArray() { return open(Kind::kList); }
  bool EndObject(size_t /*size*/) { return close(); }
  bool EndArray(size_t /*size*/) { return close(); }
  bool Key(const char* text, size_t size, bool /*copy*/) {
    if (depth_ > 1) return add(Kind::kText, {text, size});
    name_ = {text, size};
    return true;
  }
  bool Null() { return add(Kind::kNull, ""); }
  bool Bool(bool value) { return add(Kind::kBool, value ? "true" : "false"); }
  bool RawNumber(const char* text, size_t size, bool /*copy*/) {
    return add(Kind::kNumber, {text, size});
  }
  bool String(const char* text, size_t size, bool /*copy*/) {
    return add(Kind::kText, {text, size});
  }
  // NOLINTEND(readability-identifier-naming)

 private:
  bool open(Kind kind) {
    if (++depth_ > io::kMaxJsonDepth) fail("it is nested over {} deep", io::kMaxJsonDepth);
    if (depth_ > 1) open_.push_back({kind});
    return true;
  }

  bool close() {
    if (--depth_ == 0) return true;
    count_value();
    Cell whole = std::move(open_.back());
    open_.pop_back();
    if (whole.kind == Kind::kObject && whole.items.size() == 2 && whole.items[0].text == "base64" &&
        whole.items[1].kind == Kind::kText) {
      return add(Kind::kBase64, whole.items[1].text);
    }
    depth_ == 1 ? each_(name_, whole) : open_.back().items.push_back(std::move(whole));
    return true;
  }

  bool add(Kind kind, std::string_view text) {
    count_value();
    if (depth_ > 1) {
      open_.back().items.push_back({kind, std::string(text)});
      return true;
    }
    member_.kind = kind;
    member_.text.clear();
    member_.text += text;
    each_(name_, member_);
    return true;
  }

  void count_value() {
    if (++values_ > kMaxMessageValues) fail("it has over {} values", kMaxMessageValues);
  }

  const std::function<void(std::string_view, Cell&)>& each_;
  std::string_view name_;
  // It keeps the memory of its text from one message to the next.
  static inline thread_local Cell spare;
  Cell& member_ = spare;
  int depth_ = 0;
  size_t values_ = 0;
  std::vector<Cell> open_;
};

template <class Lists>
void append_list(std::string& text, const arrow::Array& values, int64_t row) {
  const auto& lists = static_cast<const Lists&>(values);
  text += '[';
  for (int64_t at = 0; at < lists.value_length(row); ++at) {
    if (at > 0) text += ',';
    append_json_value(text, *lists.values(), lists.value_offset(row) + at);
  }
  text += ']';
}

void append_real(std::string& text, double number) {
  const std::string_view infinity = number > 0 ? "Infinity" : "-Infinity";
  // With its exponent, a large whole number is not taken for an integer that has all its digits.
  text += std::isnan(number)          ? "NaN"
          : std::isinf(number)        ? std::string(infinity)
          : std::abs(number) > 0x1p24 ? fmt::format("{:.16e}", number)
                                      : fmt::format("{}", number);
}

void append_microseconds(std::string& text, __int128_t time) {
  const auto past = static_cast<int>((time % 1000 + 1000) % 1000);
  const __int128_t milliseconds = (time - past) / 1000;
  if (milliseconds < kEarliestTime || milliseconds >= -4 * kEarliestTime) {
    text += R"("a time out of range")";
    return;
  }
  append_time(text += '"', static_cast<int64_t>(milliseconds));
  text.pop_back();
  text += fmt::format("{:03}Z\"", past);
}

}  // namespace

void read_message(std::string_view text, const std::function<void(std::string_view, Cell&)>& each) {
  if (!trim(text).starts_with('{')) fail("it is not a JSON object");
  Handler handler(each);
  // Parsing in place is twice as fast.
  std::string copy(text);
  rapidjson::InsituStringStream stream(copy.data());
  if (const auto result =
          rapidjson::Reader().Parse<io::kJsonFlags | rapidjson::kParseInsituFlag>(stream, handler);
      !result) {
    fail("it is not valid JSON; at byte {}: {}", result.Offset() + 1,
         rapidjson::GetParseError_En(result.Code()));
  }
  if (!trim(text.substr(stream.Tell())).empty()) fail("more follows the JSON object");
}

void append_json_value(std::string& text, const Cell& value) {
  const bool is_object = value.kind == Kind::kObject;
  if (is_object || value.kind == Kind::kList) {
    text += is_object ? '{' : '[';
    for (size_t i = 0; i < value.items.size(); ++i) {
      if (i > 0) text += is_object && i % 2 == 1 ? ':' : ',';
      append_json_value(text, value.items[i]);
    }
    text += is_object ? '}' : ']';
  } else if (value.kind == Kind::kBase64) {
    events::append_quoted(text += R"({"base64":)", value.text);
    text += '}';
  } else if (value.kind == Kind::kText) {
    events::append_quoted(text, value.text);
  } else {
    text += value.is_null() ? "null" : value.text;
  }
}

void append_json_value(std::string& text, const arrow::Array& values, int64_t row) {
  const arrow::Type::type id = values.type_id();
  if (values.IsNull(row)) {
    text += "null";
  } else if (id == arrow::Type::STRING_VIEW) {
    events::append_quoted(text, static_cast<const arrow::StringViewArray&>(values).GetView(row));
  } else if (id == arrow::Type::LARGE_STRING) {
    events::append_quoted(text, static_cast<const arrow::LargeStringArray&>(values).GetView(row));
  } else if (id == arrow::Type::INT64) {
    text += std::to_string(static_cast<const arrow::Int64Array&>(values).Value(row));
  } else if (id == arrow::Type::DOUBLE) {
    append_real(text, static_cast<const arrow::DoubleArray&>(values).Value(row));
  } else if (id == arrow::Type::FLOAT) {
    append_real(text, static_cast<const arrow::FloatArray&>(values).Value(row));
  } else if (id == arrow::Type::TIMESTAMP) {
    constexpr std::array<int64_t, 4> kNanoseconds = {1'000'000'000, 1'000'000, 1000, 1};
    const auto unit = static_cast<const arrow::TimestampType&>(*values.type()).unit();
    append_microseconds(
        text, __int128_t{values.data()->GetValues<int64_t>(1)[row]} * kNanoseconds.at(unit) / 1000);
  } else if (id == arrow::Type::EXTENSION && values.type()->ToString() == "extension<arrow.json>") {
    const auto& texts = *static_cast<const arrow::ExtensionArray&>(values).storage();
    text += unwrap(texts.GetScalar(row), "a value")->ToString();
  } else if (id == arrow::Type::DICTIONARY) {
    const auto& coded = static_cast<const arrow::DictionaryArray&>(values);
    append_json_value(text, *coded.dictionary(), coded.GetValueIndex(row));
  } else if (id == arrow::Type::LIST) {
    append_list<arrow::ListArray>(text, values, row);
  } else if (id == arrow::Type::LARGE_LIST) {
    append_list<arrow::LargeListArray>(text, values, row);
  } else if (id == arrow::Type::FIXED_SIZE_LIST) {
    append_list<arrow::FixedSizeListArray>(text, values, row);
  } else {
    const auto scalar = unwrap(values.GetScalar(row), "a value");
    const auto* const bytes = dynamic_cast<const arrow::BaseBinaryScalar*>(scalar.get());
    if (arrow::is_numeric(id) || arrow::is_decimal(id) || id == arrow::Type::BOOL) {
      text += scalar->ToString();
    } else if (arrow::is_string(id) || arrow::is_date(id)) {
      events::append_quoted(text, scalar->ToString());
    } else if (bytes != nullptr) {
      text += fmt::format(R"({{"base64":"{}"}})", arrow::util::base64_encode(bytes->view()));
    } else {
      events::append_quoted(text += R"({"value":)", scalar->ToString());
      text += '}';
    }
  }
}

}  // namespace tidemill::features
