#include "features/ingestion.h"

#include <arrow/record_batch.h>

#include <algorithm>
#include <atomic>
#include <nlohmann/json.hpp>

#include "base/parallel.h"
#include "base/waves.h"
#include "features/dead_letters.h"
#include "features/part_files.h"
#include "io/scan.h"

namespace tidemill::features {
namespace {

class Ingestion {
 public:
  Ingestion(const FeatureSet& set, const IngestOptions& options)
      : validator([&] {
          Validator::Rules rules = rules_of(set, options.max_ahead);
          rules.neighbours = options.neighbours;
          return rules;
        }()),
        set_(set),
        job_(options.job),
        rows_(io::Location(options.table), kEventTime),
        letters_(io::Location(options.dead_letters), "timestamp") {}

  void store(Arrivals arrivals) {
    const Checked& checked = arrivals.checked;
    const size_t count = checked.rows->num_rows() + checked.rejected.size();
    while (arrivals.numbers.size() < count) arrivals.numbers.push_back(next_number_++);
    rows_.write(stored_rows(set_, arrivals));
    if (!checked.rejected.empty()) letters_.write(dead_letters(set_, job_, arrivals));
    valid += checked.rows->num_rows();
    for (const Rejected& each : checked.rejected) {
      if (each.problem.empty() || ++rejected_ > 1) continue;
      first_problem_ = arrivals.origin(each.row).text + ": " + each.problem;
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

  const Validator validator;
  std::atomic<int64_t> valid = 0;

 private:
  const FeatureSet& set_;
  std::string job_;
  PartFiles rows_;
  PartFiles letters_;
  int64_t next_number_ = first_arrival_number();
  int64_t rejected_ = 0;
  std::string first_problem_;
  std::map<std::string, int64_t> unknown_;
};

// Rows of nulls would hide the values that there are.
void require_a_feature(const FeatureSet& set, const io::Batch& batch) {
  const auto is_there = [&](const Field& field) { return batch.find(field.name) != nullptr; };
  const bool has_others =
      batch.rows->num_columns() > std::ranges::count_if(set.row_fields(), is_there);
  if (batch.origin->cells != io::Origin::Cells::kJsonLines && has_others && !set.features.empty() &&
      std::ranges::all_of(set.entities, is_there) && std::ranges::none_of(set.features, is_there)) {
    batch.column(set.features[0].name);
  }
}

}  // namespace

Json ingest(const FeatureSet& set, const io::Dataset& data, bool replay,
            const IngestOptions& options, Progress& progress) {
  Ingestion ingestion(set, options);
  const Validator& validator = ingestion.validator;
  progress.start("Ingesting");
  io::scan(
      *data.open(validator.read_options()), available_cores(),
      [&](int /*worker*/, const io::Batch& batch, io::Turn& turn) {
        std::vector<Arrivals> groups;
        if (replay) {
          groups = revive(batch, validator);
        } else {
          require_a_feature(set, batch);
          groups.push_back(
              {.checked = validator.check(batch),
               .from_text = batch.origin->cells == io::Origin::Cells::kText,
               .origin = [&batch](int64_t row) { return Arrivals::Origin{batch.where(row)}; }});
        }
        turn.in_order([&] {
          for (Arrivals& group : groups) ingestion.store(std::move(group));
        });
      },
      [&](std::optional<double> fraction) { progress.update(ingestion.valid, fraction, ""); });
  progress.clear();
  return ingestion.finish();
}

Json ingest(const FeatureSet& set, const Messages& messages, const std::vector<int64_t>& marks,
            const std::set<std::string>& dead, const IngestOptions& options) {
  constexpr size_t kPiece = 8192;
  Ingestion ingestion(set, options);
  in_waves((messages.list.size() + kPiece - 1) / kPiece, [&](size_t piece) {
    const auto rest = std::span(messages.list).subspan(piece * kPiece);
    Arrivals arrivals{.from_text = messages.from_text};
    std::vector<std::string_view> payloads;
    std::vector<const Messages::Message*> taken;
    for (const Messages::Message& message : rest.first(std::min(kPiece, rest.size()))) {
      if (message.offset <= marks.at(message.lane)) continue;
      if (!dead.empty() && dead.contains(messages.origin(message))) continue;
      payloads.push_back(taken.emplace_back(&message)->payload);
      arrivals.numbers.push_back(message.arrival_number);
      arrivals.times.push_back(message.arrived);
    }
    arrivals.checked = ingestion.validator.check_messages(payloads, messages.from_text);
    arrivals.origin = [&messages, taken = std::move(taken)](int64_t row) {
      return Arrivals::Origin{messages.origin(*taken[row]),
                              messages.lanes[taken[row]->lane].partition, taken[row]->offset};
    };
    return [&ingestion, arrivals = std::move(arrivals)]() mutable {
      ingestion.store(std::move(arrivals));
    };
  });
  return ingestion.finish();
}

}  // namespace tidemill::features
