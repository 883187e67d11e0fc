#include "features/json_message.h"

#include <rapidjson/error/en.h>

#include "base/error.h"
#include "base/text.h"
#include "io/json_format.h"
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
    io::append_quoted(text += R"({"base64":)", value.text);
    text += '}';
  } else if (value.kind == Kind::kText) {
    io::append_quoted(text, value.text);
  } else {
    text += value.is_null() ? "null" : value.text;
  }
}

}  // namespace tidemill::features
