#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/compute/cast.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/arrow_status.h"
#include "base/text.h"
#include "io/table_file.h"

namespace tidemill::io {
namespace {

class CsvTable final : public TableFormat {
 public:
  CsvTable(SchemaFile declared, std::vector<std::string> wanted)
      : declared_(std::move(declared)), wanted_(std::move(wanted)) {
    options_.header = declared_.header.value_or(true);
    options_.delimiter = declared_.delimiter;
    options_.quote = declared_.quote.value_or('"');
    options_.exact_cells = true;
    (options_.header ? options_.expected : options_.names) = declared_.names;
  }

  void survey(const InputFile& file) override {
    const Piece first = dataset_of(file).open(options_)->next();
    if (!first) return;
    const Batch head = first();
    if (head.origin->cells != Origin::Cells::kText || head.origin->fields_vary) {
      fail("{} is Parquet or JSON lines, and not CSV", file.location.name());
    }
    const std::vector<size_t>& places = places_[file.location.name()] = match(*head.origin);
    guess(head, places)();
    // Most columns of text are known to be so by now, and need not be decoded.
    const std::vector<std::string>& names = head.origin->columns;
    std::set<std::string, std::less<>> open;
    for (size_t c = 0; c < columns_.size(); ++c) {
      if (columns_[c].is_open()) open.insert(names[places[c]]);
    }
    if (open.empty()) return;
    std::vector<size_t> decoded_before = {0};
    for (const std::string& name : names) {
      decoded_before.push_back(decoded_before.back() + open.count(name));
    }
    std::vector<size_t> among_open(places.size(), SIZE_MAX);
    for (size_t c = 0; c < columns_.size(); ++c) {
      if (columns_[c].is_open()) among_open[c] = decoded_before[places[c]];
    }
    ReadOptions options = options_;
    options.wanted = [&](std::string_view name) { return open.contains(name); };
    const auto source = dataset_of(file).open(options);
    while (decode_some(*source, [&](const Batch& batch) { return guess(batch, among_open); })) {
    }
  }

  std::shared_ptr<arrow::Schema> settle() override {
    arrow::FieldVector fields;
    for (Column& column : columns_) {
      try {
        if (!column.type.type) column.type = column.guess.result();
      } catch (const Error& error) {
        fail("{}, column {}: {}; give its type in a .schema file", first_file_, quote(column.name),
             error.what());
      }
      fields.push_back(arrow::field(column.name, column.type.type));
    }
    // A separator at the end of each line.
    if (options_.header && fields.size() > 1 && declared_.names.size() < fields.size() &&
        columns_.back().name == positional_name(fields.size() - 1) &&
        columns_.back().guess.is_empty()) {
      columns_.pop_back();
      fields.pop_back();
    }
    return schema_ = arrow::schema(std::move(fields));
  }

  NextRows open(const InputFile& file) const override {
    const auto places = places_.find(file.location.name());
    if (places == places_.end()) return [] { return nullptr; };
    return joined_rows(dataset_of(file).open(options_), [this, places](const Batch& batch) {
      return convert(batch, places->second);
    });
  }

 private:
  struct Column {
    std::string name;
    CellType type;
    TypeGuess guess;

    bool is_open() const { return !type.type && !guess.is_text(); }
  };
  // By the name in lower case, unless that is not enough to tell them apart.
  using Places = std::map<std::string, size_t>;

  std::function<void()> guess(const Batch& batch, const std::vector<size_t>& places) {
    std::vector<TypeGuess> guesses(columns_.size());
    for (size_t c = 0; c < columns_.size(); ++c) {
      if (columns_[c].type.type || std::cmp_greater_equal(places[c], batch.rows->num_columns())) {
        continue;
      }
      guesses[c].see(*batch.rows->column(places[c]), batch.origin->decimal_commas);
    }
    return [this, guesses = std::move(guesses)] {
      for (size_t c = 0; c < columns_.size(); ++c) columns_[c].guess.merge(guesses[c]);
    };
  }

  Rows convert(const Batch& batch, const std::vector<size_t>& places) const {
    arrow::ArrayVector arrays;
    for (size_t c = 0; c < columns_.size(); ++c) {
      if (std::cmp_greater_equal(places[c], batch.rows->num_columns())) {
        fail("{} changed while it was read", batch.origin->name);
      }
      try {
        arrays.push_back(
            columns_[c].type.convert(*batch.rows->column(places[c]), batch.origin->decimal_commas));
      } catch (const RowError& error) {
        fail("{}, column {}: {}", batch.where(error.row()), quote(columns_[c].name), error.what());
      }
    }
    return arrow::RecordBatch::Make(schema_, batch.size(), std::move(arrays));
  }

  static Places places_of(const std::vector<std::string>& names, const std::string& source) {
    Places places;
    for (size_t at = 0; at < names.size(); ++at) {
      if (!places.emplace(names[at], at).second) {
        fail("{} has two columns named {}", source, quote(names[at]));
      }
    }
    for (size_t at = 0; at < names.size(); ++at) places.emplace(lower(names[at]), at);
    return places;
  }

  static std::optional<size_t> find(const Places& places, const std::string& name) {
    auto found = places.find(name);
    if (found == places.end()) found = places.find(lower(name));
    return found == places.end() ? std::nullopt : std::optional(found->second);
  }

  // SMV goes by position alone. A header that has only some of the names is of another table.
  bool is_renamed(const std::vector<std::string>& header, const Places& declared) const {
    const auto letters = [](std::string name) {
      std::erase_if(name, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0; });
      return lower(name);
    };
    size_t alike = 0;
    bool is_no_row = false;
    for (size_t at = 0; at < header.size(); ++at) {
      if (find(declared, header[at]).value_or(at) != at) return false;
      alike += letters(header[at]) == letters(declared_.names[at]) ? 1 : 0;
      try {
        const arrow::StringViewScalar cell(header[at]);
        declared_.types[at].convert(*unwrap(arrow::MakeArrayFromScalar(cell, 1), "a name"), true);
      } catch (const RowError&) {
        is_no_row = true;
      }
    }
    return alike == header.size() || (alike == 0 && is_no_row);
  }

  // Where each of the table's columns is in this file.
  std::vector<size_t> match(const Origin& file) {
    const Places declared = places_of(declared_.names, "the schema");
    const bool as_wide = file.columns.size() == declared_.names.size();
    if (!options_.header && !declared.empty() && !as_wide) {
      fail("{} has {} columns, and its schema has {}", file.name, file.columns.size(),
           declared_.names.size());
    }
    Origin named = file;
    if (as_wide && is_renamed(file.columns, declared)) named.columns = declared_.names;
    for (size_t at = 0; at < named.columns.size(); ++at) {
      if (named.columns[at].empty()) named.columns[at] = positional_name(at);
    }
    const Places places = places_of(named.columns, file.name);
    for (const std::string& name : declared_.names) {
      if (find(places, name)) continue;
      fail("{} lacks the schema's column {}, and has {}; if that is a row, add @has-header = false",
           file.name, quote(name), list_names(file.columns));
    }
    if (first_file_.empty()) {
      first_file_ = file.name;
      const auto& all = as_wide ? declared_.names : named.columns;
      for (const std::string& name : wanted_.empty() ? all : wanted_) {
        const std::optional<size_t> at = find(declared, name);
        columns_.push_back(at ? Column{declared_.names[*at], declared_.types[*at]} : Column{name});
      }
    }
    std::vector<size_t> found;
    for (const Column& column : columns_) {
      const std::optional<size_t> place = find(places, column.name);
      if (!place && file.name != first_file_) {
        fail("{} has no column {}, which {} has", file.name, quote(column.name), first_file_);
      }
      if (!place) fail_missing_column(named, column.name);
      found.push_back(*place);
    }
    if (wanted_.empty() && found.size() != named.columns.size()) {
      fail("{} has more columns than {}: {}", file.name, first_file_, list_names(named.columns));
    }
    return found;
  }

  SchemaFile declared_;
  std::vector<std::string> wanted_;
  ReadOptions options_;
  std::string first_file_;
  std::vector<Column> columns_;
  // By file.
  std::map<std::string, std::vector<size_t>> places_;
  std::shared_ptr<arrow::Schema> schema_;
};

}  // namespace

std::unique_ptr<TableFormat> csv_format(SchemaFile schema, std::vector<std::string> columns) {
  return std::make_unique<CsvTable>(std::move(schema), std::move(columns));
}

}  // namespace tidemill::io
