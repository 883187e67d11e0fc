#include "model/export_check.h"

#include <numeric>

#include "base/error.h"
#include "base/parallel.h"

namespace tidemill::model {
namespace {

constexpr double kTolerance = 1e-5;
constexpr double kToleranceOf8Bits = 0.05;
constexpr uint32_t kMadeUpRows = 64;
constexpr uint32_t kRealRows = 1000;
constexpr uint32_t kRowsAlone = 8;

}  // namespace

ExportCheck::ExportCheck(const Model& model, const io::Dataset* data, const ExportOptions& options,
                         Progress& progress)
    : model_(model),
      options_(options),
      reference_(model.make_scorer(thread_count(options.threads))) {
  if (!(options.tolerance.value_or(0) >= 0)) fail("tolerance must be 0 or more");
  if (data == nullptr) return;
  const std::vector<std::string> columns = model.columns();
  const auto source =
      open_with_columns(*data, read_options(model.layout, options, columns), columns, progress);
  origin_with_rows(*source, *data);
  const io::Batch& batch = source->batches().back();
  try {
    real_.rows = reference_->read(batch).slice(0, std::min<int64_t>(batch.size(), kRealRows));
    real_.scores = reference_->probabilities(real_.rows);
  } catch (const RowError& error) {
    fail("{}: {}", batch.where(error.row()), error.what());
  }
}

// A module need not have a score for every made-up row.
Sample ExportCheck::made_up_sample(const ExportedModel& exported) {
  std::vector<uint64_t> seeds(kMadeUpRows);
  std::iota(seeds.begin(), seeds.end(), 0);
  for (;;) {
    KeyedRows rows = make_sample_rows(exported, seeds, real_.rows);
    try {
      std::vector<float> scores = reference_->probabilities(rows);
      return {std::move(rows), std::move(scores)};
    } catch (const RowError& error) {
      seeds.erase(seeds.begin() + error.row());
      if (seeds.empty()) {
        fail("on rows made up to check the export, {}; give a sample", error.what());
      }
    }
  }
}

double ExportCheck::compare(Scorer& scorer, const Sample& made_up, double tolerance) const {
  double largest = 0;
  try {
    for (const Sample* const sample : {&made_up, &real_}) {
      if (sample->rows.size == 0) continue;
      largest =
          std::max(largest, largest_difference(sample->scores, scorer.probabilities(sample->rows)));
      // A server batches rows as they come.
      for (uint32_t row = 0; row < std::min(sample->rows.size, kRowsAlone); ++row) {
        largest =
            std::max(largest, largest_difference(std::span(sample->scores).subspan(row, 1),
                                                 scorer.probabilities(sample->rows.slice(row, 1))));
      }
    }
  } catch (const Error& error) {
    fail("nothing was exported, since the export cannot score its sample rows: {}", error.what());
  }
  if (largest > tolerance) {
    fail(
        "nothing was exported, since the export's scores are up to {:.2g} from the model's and the "
        "tolerance is {}{}",
        largest, tolerance,
        largest > 100 * kTolerance && options_.bits == 32
            ? "; does a row's score depend on chance, or on the other rows of its batch?"
            : "");
  }
  return largest;
}

ExportCheck::Result ExportCheck::run(const ExportedModel& exported) {
  Sample sample = made_up_sample(exported);
  const bool rounded = options_.bits == 8;
  if (rounded && !exported.learner) {
    // The tolerance for rounding would hide a fault in the dense layers.
    compare(*make_graph_scorer(exported, model_.scored_tables()), sample,
            std::max(options_.tolerance.value_or(0), kTolerance));
  }
  const std::unique_ptr<Scorer> scorer = exported.make_scorer(1);
  const double largest = compare(
      *scorer, sample, options_.tolerance.value_or(rounded ? kToleranceOf8Bits : kTolerance));
  sample.scores = scorer->probabilities(sample.rows);
  const uint64_t rows = uint64_t{sample.rows.size} + real_.rows.size;
  return {std::move(sample), rows, largest};
}

}  // namespace tidemill::model
