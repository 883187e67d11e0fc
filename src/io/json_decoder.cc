#include "io/json_decoder.h"

#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace tidemill::io {

// The parser calls the methods with capitals, in the order of the text.
class JsonDecoder::Rows : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Rows> {
 public:
  explicit Rows(std::function<bool(std::string_view)> wanted) : wanted_(std::move(wanted)) {}

  void add(std::string_view object) {
    // Python writes a missing float as NaN.
    constexpr unsigned kFlags = rapidjson::kParseNumbersAsStringsFlag |
                                rapidjson::kParseNanAndInfFlag | rapidjson::kParseStopWhenDoneFlag;
    if (!trim(object).starts_with('{')) refuse("it is not a JSON object");
    rapidjson::MemoryStream stream(object.data(), object.size());
    guess_ = 0;
    if (const rapidjson::ParseResult result = reader_.Parse<kFlags>(stream, *this); !result) {
      refuse(fmt::format("it is not one complete JSON object; at byte {}: {}", result.Offset() + 1,
                         rapidjson::GetParseError_En(result.Code())));
    }
    if (!trim(object.substr(stream.Tell())).empty()) {
      refuse("more follows the JSON object; put one object on each line");
    }
    ++count_;
  }

  // NOLINTBEGIN(readability-identifier-naming)
  bool StartObject() { return open(); }
  bool EndObject(size_t /*size*/) { return close(); }
  bool StartArray() {
    ++arrays_open_;
    return add_text("") && open();
  }
  bool EndArray(size_t /*size*/) {
    --arrays_open_;
    return close();
  }
  bool Key(const char* text, size_t size, bool /*copy*/) {
    constexpr size_t kLongestName = 1024;
    name_.resize(outer_names_.back());
    if (outer_names_.size() > 1) name_ += '.';
    name_.append(text, size);
    if (name_.size() > kLongestName) refuse(fmt::format("the name {} is too long", quote(name_)));
    return true;
  }
  bool Null() { return add_text(""); }
  bool Bool(bool value) { return add_text(value ? "true" : "false"); }
  bool String(const char* text, size_t size, bool /*copy*/) { return add_text({text, size}); }
  bool RawNumber(const char* text, size_t size, bool /*copy*/) {
    const std::string_view token(text, size);
    if (all_digits(token.substr(token.starts_with('-') ? 1 : 0))) return add_text(token);
    const std::optional<double> number = parse_number(token);
    if (!number) {
      refuse(fmt::format("field {} has the unusable number {}", quote(name_), quote(token)));
    }
    return add_text(number_text(*number));
  }
  // NOLINTEND(readability-identifier-naming)

  std::shared_ptr<arrow::RecordBatch> finish() {
    arrow::FieldVector fields;
    arrow::ArrayDataVector arrays;
    for (Column& column : columns_) {
      if (!column.wanted) continue;
      column.starts.resize(count_ + 1, static_cast<int32_t>(column.text.size()));
      fields.push_back(arrow::field(column.name, arrow::utf8()));
      arrays.push_back(
          arrow::ArrayData::Make(arrow::utf8(), count_,
                                 {nullptr, arrow::Buffer::FromVector(std::move(column.starts)),
                                  arrow::Buffer::FromString(std::move(column.text))}));
    }
    return arrow::RecordBatch::Make(arrow::schema(std::move(fields)), count_, std::move(arrays));
  }

 private:
  struct Column {
    std::string name;
    bool wanted = true;
    int64_t last_row = -1;
    std::vector<int32_t> starts;
    std::string text;
  };

  [[noreturn]] void refuse(const std::string& reason) const { throw RowError(count_, reason); }

  Column& column_named(std::string_view name) {
    // Rows nearly always list their fields in one order.
    if (guess_ > 0 && arrays_open_ > 0 && columns_[guess_ - 1].name == name) --guess_;
    if (guess_ >= columns_.size() || columns_[guess_].name != name) {
      guess_ = positions_.try_emplace(std::string(name), columns_.size()).first->second;
      if (guess_ == columns_.size()) {
        if (guess_ == kMaxJsonFields) {
          refuse(fmt::format("the rows have more than the limit of {} fields", kMaxJsonFields));
        }
        columns_.push_back({std::string(name), !wanted_ || wanted_(name)});
      }
    }
    return columns_[guess_++];
  }

  bool open() {
    if (outer_names_.size() == kMaxJsonDepth) {
      refuse(fmt::format("it nests deeper than {} levels", kMaxJsonDepth));
    }
    outer_names_.push_back(name_.size());
    return true;
  }

  bool close() {
    name_.resize(outer_names_.back());
    outer_names_.pop_back();
    return true;
  }

  bool add_text(std::string_view text) {
    Column& column = column_named(name_);
    if (!column.wanted) return true;
    if (column.last_row != count_) {
      column.starts.resize(count_ + 1, static_cast<int32_t>(column.text.size()));
      column.last_row = count_;
    } else if (arrays_open_ == 0) {
      refuse(fmt::format("field {} appears twice", quote(name_)));
    } else if (!text.empty() && std::ssize(column.text) > column.starts.back()) {
      column.text += '\001';
    }
    column.text += text;
    return true;
  }

  std::function<bool(std::string_view)> wanted_;
  std::vector<Column> columns_;
  std::unordered_map<std::string, size_t> positions_;
  rapidjson::Reader reader_;
  // The field being read, and how much of its name each open object or array had.
  std::string name_;
  std::vector<size_t> outer_names_;
  size_t guess_ = 0;
  int arrays_open_ = 0;
  int64_t count_ = 0;
};

JsonDecoder::JsonDecoder(std::function<bool(std::string_view)> wanted)
    : rows_(std::make_unique<Rows>(std::move(wanted))) {}
JsonDecoder::~JsonDecoder() = default;

void JsonDecoder::add(std::string_view object) { rows_->add(object); }
std::shared_ptr<arrow::RecordBatch> JsonDecoder::finish() { return rows_->finish(); }

}  // namespace tidemill::io
