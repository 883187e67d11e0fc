#include "features/ingestion.h"

#include <arrow/array.h>
#include <arrow/builder.h>
#include <arrow/record_batch.h>
#include <arrow/util/base64.h>

#include <atomic>
#include <chrono>
#include <nlohmann/json.hpp>

#include "base/arrow_status.h"
#include "base/parallel.h"
#include "base/text.h"
#include "base/times.h"
#include "expr/arrays.h"
#include "expr/kernels.h"
#include "features/part_files.h"
#include "features/validator.h"
#include "io/scan.h"

namespace tidemill::features {
namespace {

using Item = ValueType::Item;
using Rows = std::shared_ptr<arrow::RecordBatch>;

const std::vector<Field> kLetterFields = {{"timestamp", kTime},
                                          {"job_name"},
                                          {"project"},
                                          {"feature_set"},
                                          {"transform_name"},
                                          {"payload"},
                                          {"payload_is_base64", {Item::kBool}},
                                          {"error_message"},
                                          {"origin"},
                                          {kArrival, {Item::kInt64}},
                                          {"kafka_topic"},
                                          {"kafka_partition", {Item::kInt32}},
                                          {"kafka_offset", {Item::kInt64}}};

// The transform of rows whose text may spell numbers.
constexpr std::string_view kFromText = "validate_text";

// Some rows on their way in.
struct Arrivals {
  Checked checked;
  bool from_text = false;
  // Of each row, valid or not. Empty for rows that get new numbers.
  std::vector<int64_t> numbers;
  std::function<std::string(int64_t row)> origin;
};

// A batch of dead letters, as one group for each way of reading them.
std::vector<Arrivals> revive(const io::Batch& letters, const Validator& validator) {
  const auto texts = [&](const char* name) {
    return std::static_pointer_cast<arrow::LargeStringArray>(
        expr::convert(letters.column(name), arrow::large_utf8()).make_array());
  };
  const auto payloads = texts("payload");
  const auto transforms = texts("transform_name");
  const auto origins = texts("origin");
  const arrow::BooleanArray encoded(letters.column("payload_is_base64")->data());
  const arrow::Int64Array numbers(letters.column(kArrival)->data());
  std::vector<Arrivals> groups;
  for (const bool from_text : {false, true}) {
    Arrivals& group = groups.emplace_back(Arrivals{.from_text = from_text});
    arrow::BinaryBuilder messages;
    std::vector<int64_t> rows;
    for (int64_t row = 0; row < letters.size(); ++row) {
      if ((transforms->GetView(row) == kFromText) != from_text) continue;
      std::string payload = payloads->GetString(row);
      if (encoded.Value(row)) {
        payload = unwrap(arrow::util::base64_decode(payload), "a dead letter");
      }
      check(messages.Append(payload), "a dead letter");
      group.numbers.push_back(numbers.Value(row));
      rows.push_back(row);
    }
    group.checked = validator.check_messages(*unwrap(messages.Finish(), "dead letters"), from_text);
    group.origin = [origins, rows](int64_t row) { return origins->GetString(rows[row]); };
  }
  return groups;
}

class Ingestion {
 public:
  Ingestion(const FeatureSet& set, const IngestOptions& options)
      : set_(set),
        options_(options),
        rows_(io::Location(options.table), kEventTime),
        letters_(io::Location(options.dead_letters), "timestamp") {}

  void store(Arrivals arrivals) {
    const Checked& checked = arrivals.checked;
    const size_t count = checked.rows->num_rows() + checked.rejected.size();
    while (arrivals.numbers.size() < count) arrivals.numbers.push_back(next_number_++);
    rows_.write(stored_rows(arrivals));
    letters_.write(dead_letters(arrivals));
    valid += checked.rows->num_rows();
    rejected_ += std::ssize(checked.rejected);
    if (first_problem_.empty() && !checked.rejected.empty()) {
      first_problem_ =
          arrivals.origin(checked.rejected[0].row) + ": " + checked.rejected[0].problem;
    }
    for (const auto& [name, rows] : checked.unknown) {
      if (unknown_.size() < 100 || unknown_.contains(name)) unknown_[name] += rows;
    }
  }

  Json finish() {
    return {{"feature_set", set_.name},
            {"rows", valid.load()},
            {"dead_letters", rejected_},
            {"first_problem", rejected_ > 0 ? Json(first_problem_) : Json()},
            {"unknown_fields", unknown_},
            {"files", rows_.finish()},
            {"dead_letter_files", letters_.finish()}};
  }

  std::atomic<int64_t> valid = 0;

 private:
  Rows stored_rows(const Arrivals& arrivals) const {
    const Rows& rows = arrivals.checked.rows;
    const expr::Values<int64_t> numbers(rows->num_rows());
    auto rejected = arrivals.checked.rejected.begin();
    for (int64_t row = 0, kept = 0; kept < rows->num_rows(); ++row) {
      if (rejected != arrivals.checked.rejected.end() && rejected->row == row) {
        ++rejected;
      } else {
        numbers[kept++] = arrivals.numbers[row];
      }
    }
    arrow::ArrayVector columns = rows->columns();
    // History counts as known from when it happened.
    columns.back() =
        expr::call("coalesce", {columns.back(), rows->GetColumnByName(kEventTime)}).make_array();
    columns.push_back(std::make_shared<arrow::Int64Array>(rows->num_rows(), numbers.buffer()));
    return arrow::RecordBatch::Make(schema_, rows->num_rows(), std::move(columns));
  }

  Rows dead_letters(const Arrivals& arrivals) const {
    const auto text = [](std::string value) {
      // A file's name or a message may quote bytes that are no text.
      const std::string valid =
          Json(std::move(value)).dump(-1, ' ', false, Json::error_handler_t::replace);
      return Cell{Cell::Kind::kText, Json::parse(valid)};
    };
    const auto number = [](int64_t value) {
      return Cell{.kind = Cell::Kind::kNumber, .integer = value};
    };
    RowBuilder letters(kLetterFields);
    for (const Rejected& each : arrivals.checked.rejected) {
      const bool binary = !is_utf8(each.payload);
      letters.add(
          {number(1000 * time_now()),
           text(options_.job),
           text(set_.project),
           text(set_.name),
           text(std::string(arrivals.from_text ? kFromText : "validate")),
           {Cell::Kind::kText, binary ? arrow::util::base64_encode(each.payload) : each.payload},
           number(binary ? 1 : 0),
           text(each.problem),
           text(arrivals.origin(each.row)),
           number(arrivals.numbers[each.row]),
           {},
           {},
           {}});
    }
    return letters.finish();
  }

  const FeatureSet& set_;
  const IngestOptions& options_;
  std::shared_ptr<arrow::Schema> schema_ = table_schema(set_);
  PartFiles rows_;
  PartFiles letters_;
  // Rows take longer than a nanosecond each, so a later job's numbers are all greater.
  int64_t next_number_ =
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
  int64_t rejected_ = 0;
  std::string first_problem_;
  std::map<std::string, int64_t> unknown_;
};

}  // namespace

std::shared_ptr<arrow::Schema> table_schema(const FeatureSet& set) {
  std::vector<Field> fields = set.row_fields();
  fields.push_back({kArrival, {Item::kInt64}});
  return schema_of(fields);
}

std::shared_ptr<arrow::Schema> dead_letter_schema() { return schema_of(kLetterFields); }

Json ingest(const FeatureSet& set, const io::Dataset& data, const IngestOptions& options,
            Progress& progress) {
  const Validator validator(
      {set.row_fields(), set.project, set.name, 1000 * (time_now() + options.max_ahead)});
  Ingestion ingestion(set, options);
  progress.start("Ingesting");
  io::scan(
      *data.open(validator.read_options()), available_cores(),
      [&](int /*worker*/, const io::Batch& batch, io::Turn& turn) {
        std::vector<Arrivals> groups;
        if (options.replay) {
          groups = revive(batch, validator);
        } else {
          groups.push_back({validator.check(batch),
                            batch.origin->cells == io::Origin::Cells::kText,
                            {},
                            std::bind_front(&io::Batch::where, &batch)});
        }
        turn.in_order([&] {
          for (Arrivals& group : groups) ingestion.store(std::move(group));
        });
      },
      [&](std::optional<double> fraction) { progress.update(ingestion.valid, fraction, ""); });
  progress.clear();
  return ingestion.finish();
}

}  // namespace tidemill::features
