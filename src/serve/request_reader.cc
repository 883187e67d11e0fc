#include "serve/request_reader.h"

#include <rapidjson/error/en.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/units.h"

namespace tidemill::serve {
namespace {

std::string_view list_name(Task task) { return task == Task::kScore ? "rows" : "candidates"; }

// Reads a body's own members, and hands the objects within them to a JsonRows.
class Envelope : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Envelope> {
 public:
  Envelope(Task task, int64_t most_rows, io::JsonRows& rows, io::JsonRows& context)
      : task_(task), most_rows_(most_rows), rows_(rows), context_(context) {
    request.first = rows.size();
  }

  // NOLINTBEGIN(readability-identifier-naming)
  bool StartObject() {
    if (row_ != nullptr) return row_->StartObject();
    if (member_ == kOutside) {
      member_ = kBetween;
      return true;
    }
    if (member_ != kContext && !in_list_) refuse();
    if (in_list_ && ++request.count > most_rows_) {
      throw TooLarge(fmt::format("the request has more than the limit of {} {}",
                                 format_count(most_rows_), list_name(task_)));
    }
    row_ = in_list_ ? &rows_ : &context_;
    return row_->StartObject();
  }
  bool EndObject(size_t size) {
    if (row_ != nullptr && row_->EndObject(size) && !row_->in_row()) row_ = nullptr;
    return true;
  }
  bool StartArray() {
    if (row_ != nullptr) return row_->StartArray();
    if (member_ != kList || in_list_) refuse();
    return in_list_ = true;
  }
  bool EndArray(size_t size) {
    if (row_ != nullptr) return row_->EndArray(size);
    in_list_ = false;
    return true;
  }
  bool Key(const char* text, size_t size, bool copy) {
    return row_ != nullptr ? row_->Key(text, size, copy) : start_member({text, size});
  }
  bool String(const char* text, size_t size, bool copy) {
    return row_ != nullptr ? row_->String(text, size, copy) : refuse();
  }
  bool RawNumber(const char* text, size_t size, bool copy) {
    return row_ != nullptr ? row_->RawNumber(text, size, copy) : set_top({text, size});
  }
  bool Bool(bool value) { return row_ != nullptr ? row_->Bool(value) : refuse(); }
  bool Null() {
    return row_ != nullptr ? row_->Null() : member_ == kContext || member_ == kTop || refuse();
  }
  // NOLINTEND(readability-identifier-naming)

  bool has_list() const { return (seen_ & 1U << kList) != 0; }
  std::string place() const {
    return in_list_ ? RequestReader::describe(task_, request.count - 1) : "context";
  }
  std::string_view shape() const {
    return task_ == Task::kScore
               ? R"(the body must be {"rows": [{"column": value, ...}, ...]})"
               : R"(the body must be {"context": {...}, "candidates": [{...}, ...], "top": N})";
  }

  Request request;

 private:
  enum Member : uint8_t { kOutside, kBetween, kList, kContext, kTop };

  bool start_member(std::string_view name) {
    const bool ranking = task_ == Task::kRank;
    member_ = name == list_name(task_)       ? kList
              : ranking && name == "context" ? kContext
              : ranking && name == "top"     ? kTop
                                             : kBetween;
    if (member_ == kBetween) fail("{}, and has {}", shape(), quote(name));
    if ((seen_ & 1U << member_) != 0) fail("the body has {} twice", quote(name));
    seen_ |= 1U << member_;
    return true;
  }

  bool set_top(std::string_view token) {
    const double top = parse_number(token).value_or(0);
    if (member_ != kTop || !(top >= 1) || top != std::floor(top)) refuse();
    request.top = static_cast<size_t>(std::min(top, 1e9));
    return true;
  }

  [[noreturn]] bool refuse() const {
    if (member_ == kTop) fail("top must be a whole number from 1");
    if (member_ == kContext) fail("context must be an object");
    if (in_list_) fail("{} must be an object", RequestReader::describe(task_, request.count));
    fail("{}", shape());
  }

  Task task_;
  int64_t most_rows_;
  io::JsonRows& rows_;
  io::JsonRows& context_;
  // While within one of its rows.
  io::JsonRows* row_ = nullptr;
  Member member_ = kOutside;
  bool in_list_ = false;
  unsigned seen_ = 0;
};

io::JsonRows rows_for(const Columns& columns) {
  return io::JsonRows([&](std::string_view field) { return columns.find(std::string(field)); },
                      columns.names().size());
}

}  // namespace

Columns::Columns(std::vector<std::string> names) : names_(std::move(names)) {
  for (size_t i = 0; i < names_.size(); ++i) {
    exact_.emplace(names_[i], i);
    folded_.emplace(lower(names_[i]), i);
  }
}

std::optional<size_t> Columns::find(const std::string& field) const {
  if (const auto found = exact_.find(field); found != exact_.end()) return found->second;
  if (const auto found = folded_.find(lower(field)); found != folded_.end()) return found->second;
  return std::nullopt;
}

RequestReader::RequestReader(const Columns& columns)
    : columns_(columns), rows_(rows_for(columns)), context_(rows_for(columns)) {}

void RequestReader::clear() {
  rows_.clear();
  if (context_.size() > 0 || context_.in_row()) context_.clear();
}

std::string RequestReader::describe(Task task, int64_t row) {
  return fmt::format("{}[{}]", list_name(task), row);
}

Request RequestReader::add(Task task, std::string_view body, int64_t most_rows) {
  constexpr size_t kMostIgnored = 20;
  if (!is_utf8(body)) fail("the body is not UTF-8");
  if (body.starts_with(kByteOrderMark)) body.remove_prefix(kByteOrderMark.size());
  // Parsing in place is faster, and a request may have to be read again.
  text_ = body;
  rapidjson::InsituStringStream stream(text_.data());
  Envelope envelope(task, most_rows, rows_, context_);
  try {
    const rapidjson::ParseResult result =
        parser_.Parse<io::kJsonFlags | rapidjson::kParseInsituFlag>(stream, envelope);
    if (!result) {
      fail("the body is not JSON; at byte {}: {}", result.Offset() + 1,
           rapidjson::GetParseError_En(result.Code()));
    }
  } catch (const RowError& error) {
    fail("{}: {}", envelope.place(), error.what());
  }
  if (!trim(body.substr(stream.Tell())).empty()) fail("more follows the body's JSON object");
  if (!envelope.has_list()) fail("{}", envelope.shape());

  Request request = std::move(envelope.request);
  request.ignored = rows_.passed_over(request.first);
  for (std::string& name : context_.passed_over(0)) request.ignored.push_back(std::move(name));
  bool any_known = request.ignored.empty();
  for (size_t c = 0; !any_known && c < columns_.names().size(); ++c) {
    any_known = rows_.has(c, request.first) || context_.has(c);
  }
  if (!any_known) {
    fail("the model has none of the fields {}; its columns are: {}", list_names(request.ignored),
         list_names(columns_.names()));
  }
  request.ignored.resize(std::min(request.ignored.size(), kMostIgnored));
  return request;
}

std::span<const TextCells> RequestReader::columns(size_t most_bytes) {
  size_t filled = 0;
  cells_.resize(columns_.names().size());
  for (size_t c = 0; c < cells_.size(); ++c) {
    if (context_.has(c) && rows_.has(c)) {
      filled += context_.cells(c).long_texts.size() * rows_.size();
      if (filled > most_bytes) {
        throw TooLarge(fmt::format("the context's {} is too long to repeat for each candidate",
                                   quote(columns_.names()[c])));
      }
      rows_.fill_from(context_, c);
    }
    cells_[c] = only_in_context(c) ? context_.cells(c) : rows_.cells(c);
  }
  return cells_;
}

}  // namespace tidemill::serve
