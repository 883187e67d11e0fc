#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "io/json_rows.h"

namespace tidemill::serve {

// A model's columns. A field is the one with its name, or else with its name in another letter
// case. Thread-safe.
class Columns {
 public:
  explicit Columns(std::vector<std::string> names);

  const std::vector<std::string>& names() const { return names_; }
  std::optional<size_t> find(const std::string& field) const;

 private:
  std::vector<std::string> names_;
  std::unordered_map<std::string, size_t> exact_;
  std::unordered_map<std::string, size_t> folded_;
};

enum class Task : uint8_t { kScore, kRank };

class TooLarge : public Error {
 public:
  using Error::Error;
};

struct Request {
  // Its rows among the reader's.
  int64_t first = 0;
  int64_t count = 0;
  std::optional<size_t> top;
  // Some of its fields that are not columns.
  std::vector<std::string> ignored;
};

// Turns the bodies of requests into a model's columns. Not thread-safe.
class RequestReader {
 public:
  explicit RequestReader(const Columns& columns);

  void clear();
  // Any number of requests to score may be added, or one to rank. Throws TooLarge, or Error for
  // a body at fault, after which it must be cleared.
  Request add(Task task, std::string_view body, int64_t most_rows);

  int64_t size() const { return rows_.size(); }
  bool only_in_context(size_t column) const { return context_.has(column) && !rows_.has(column); }
  bool has(size_t column) const { return context_.has(column) || rows_.has(column); }
  // Only before columns().
  bool all_have(size_t column) const { return context_.has(column) || rows_.all_have(column); }
  // A column that only the context has is that one row.
  // They are valid until clear(). Throws TooLarge if the rows would be given more than `most_bytes`
  // of the context's text.
  std::span<const TextCells> columns(size_t most_bytes);

  // "rows[2]" or "candidates[2]".
  static std::string describe(Task task, int64_t row);

 private:
  const Columns& columns_;
  io::JsonRows rows_;
  io::JsonRows context_;
  rapidjson::Reader parser_;
  std::string text_;
  std::vector<TextCells> cells_;
};

}  // namespace tidemill::serve
