#include "io/json_decoder.h"

#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <simdjson.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "io/text_scan.h"

namespace tidemill::io {

namespace json = simdjson::ondemand;

static_assert(kTextPadding >= simdjson::SIMDJSON_PADDING);

class JsonDecoder::Rows {
 public:
  explicit Rows(std::function<bool(std::string_view)> wanted) : wanted_(std::move(wanted)) {}

  void add(std::string_view object) {
    thread_local json::parser parser;
    try {
      json::document document =
          parser.iterate(object.data(), object.size(), object.size() + kTextPadding);
      if (document.type() != json::json_type::object) refuse("it is not a JSON object");
      guess_ = 0;
      add_fields(document.get_object(), "", 1);
      if (document.current_location().error() == simdjson::SUCCESS) {
        refuse("more follows the JSON object; put one object on each line");
      }
    } catch (const simdjson::simdjson_error& error) {
      refuse(fmt::format("it is not one complete JSON object ({})", error.what()));
    }
    ++count_;
  }

  std::shared_ptr<arrow::RecordBatch> finish() {
    arrow::FieldVector fields;
    arrow::ArrayDataVector arrays;
    for (Column& column : columns_) {
      if (!column.wanted) continue;
      column.starts.resize(count_ + 1, static_cast<int32_t>(column.text.size()));
      fields.push_back(arrow::field(column.name, arrow::utf8()));
      arrays.push_back(arrow::ArrayData::Make(arrow::utf8(), count_,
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

  void add_fields(json::object object, std::string_view prefix, int depth) {
    for (json::field field : object) {
      const std::string_view key = field.unescaped_key();
      if (prefix.empty()) {
        add_value(field.value(), key, depth);
      } else {
        add_value(field.value(), fmt::format("{}.{}", prefix, key), depth);
      }
    }
  }

  void add_value(json::value value, std::string_view name, int depth) {
    constexpr size_t kLongestName = 1024;
    if (depth > kMaxJsonDepth) refuse(fmt::format("it nests deeper than {} levels", kMaxJsonDepth));
    if (name.size() > kLongestName) refuse(fmt::format("the name {} is too long", quote(name)));
    switch (value.type()) {
      case json::json_type::object:
        add_fields(value.get_object(), name, depth + 1);
        break;
      case json::json_type::array:
        arrays_open_ += 1;
        add_text(name, "");
        for (json::value item : value.get_array()) add_value(item, name, depth + 1);
        arrays_open_ -= 1;
        break;
      case json::json_type::string:
        add_text(name, value.get_string());
        break;
      default:
        add_literal(name, trim(value.raw_json_token()));
    }
  }

  void add_literal(std::string_view name, std::string_view token) {
    if (token == "null") {
      add_text(name, "");
    } else if (all_digits(token.substr(token.starts_with('-') ? 1 : 0)) || token == "true" ||
               token == "false") {
      add_text(name, token);
    } else if (const std::optional<double> number = parse_number(token)) {
      add_text(name, number_text(*number));
    } else {
      refuse(fmt::format("field {} has {}, which is not JSON", quote(name), quote(token)));
    }
  }

  void add_text(std::string_view name, std::string_view text) {
    Column& column = column_named(name);
    if (!column.wanted) return;
    if (column.last_row != count_) {
      column.starts.resize(count_ + 1, static_cast<int32_t>(column.text.size()));
      column.last_row = count_;
    } else if (arrays_open_ == 0) {
      refuse(fmt::format("field {} appears twice", quote(name)));
    } else if (!text.empty() && std::ssize(column.text) > column.starts.back()) {
      column.text += '\001';
    }
    column.text += text;
  }

  std::function<bool(std::string_view)> wanted_;
  std::vector<Column> columns_;
  std::unordered_map<std::string, size_t> positions_;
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
