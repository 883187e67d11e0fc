#include "model/predict.h"

#include <arrow/array/array_primitive.h>
#include <arrow/buffer.h>
#include <arrow/compute/cast.h>
#include <arrow/record_batch.h>

#include <algorithm>
#include <atomic>

#include "base/arrow_status.h"
#include "base/parallel.h"
#include "base/text.h"
#include "io/find_files.h"
#include "io/scan.h"
#include "io/table_writer.h"
#include "model/scorer.h"
#include "model/targets.h"

namespace tidemill::model {
namespace {

constexpr const char* kScoreColumn = "score";

// Takes a batch and its scores on any thread, and returns what is left to do in order.
using Deliver = std::function<std::function<void()>(const io::Batch&, std::vector<float>)>;

// Data without a header that is a column short is taken to lack its label. If it lacks another
// column instead, the labels show up in the place of a feature.
void check_label_is_left_out(const Predictor& model, const io::Batch& batch, Progress& progress) {
  constexpr int64_t kRowsToTell = 20;
  constexpr uint64_t kMostKeysOfAFlag = 3;
  const io::Origin& origin = *batch.origin;
  const DataLayout& layout = model.layout;
  if (!origin.positional || contains_ignoring_case(origin.columns, layout.label)) return;
  const size_t at = std::ranges::find(layout.columns, layout.label) - layout.columns.begin();
  if (at == layout.columns.size()) return;
  for (const TableFeature& feature : model.features()) {
    if (at < origin.columns.size() && batch.size() >= kRowsToTell &&
        feature.feature->name() == origin.columns[at] && feature.size.keys > kMostKeysOfAFlag &&
        holds_both_labels(batch, origin.columns[at])) {
      fail(
          "{} has {} of the model's {} columns, and still seems to have the label; name its "
          "columns with column_names",
          origin.name, origin.columns.size(), layout.columns.size());
    }
  }
  progress.note(fmt::format("{} has {} of the model's {} columns; taking it to lack the label.",
                            origin.name, origin.columns.size(), layout.columns.size()));
}

// Columns to read besides the model's.
struct Extras {
  std::vector<std::string> required;
  std::string optional;
  bool all = false;
};

uint64_t score_all(const Predictor& model, const io::Dataset& data, const DataOptions& options,
                   const Extras& extras, Progress& progress, const Deliver& deliver) {
  std::vector<std::string> columns = model.columns();
  columns.insert(columns.end(), extras.required.begin(), extras.required.end());
  io::ReadOptions read = read_options(model.layout, options, columns);
  if (!extras.optional.empty()) read.also_want(extras.optional);
  if (extras.all) read.wanted = {};
  const auto source = open_with_columns(data, read, columns, progress);
  if (!source->batches().empty() && !options.column_names.given()) {
    check_label_is_left_out(model, source->batches().back(), progress);
  }
  Coverage coverage;
  const int threads = thread_count(options.threads);
  std::vector<std::unique_ptr<Scorer>> scorers(threads);
  std::atomic<uint64_t> rows = 0;
  progress.start("Scoring");
  io::scan(
      *source, threads,
      [&](int worker, const io::Batch& batch, io::Turn& turn) {
        if (!scorers[worker]) scorers[worker] = model.make_scorer(threads);
        Scorer& scorer = *scorers[worker];
        const std::function<void()> rest = deliver(batch, scorer.probabilities(scorer.read(batch)));
        turn.in_order([&] {
          rest();
          scorer.add_coverage_to(coverage);
        });
        rows += batch.size();
      },
      [&](std::optional<double> fraction) { progress.update(rows, fraction, ""); });
  progress.clear();
  note_unfamiliar_data(model, coverage, progress);
  return rows;
}

// Views take more memory, and many of Arrow's functions refuse them.
std::shared_ptr<arrow::RecordBatch> without_views(const std::shared_ptr<arrow::RecordBatch>& rows) {
  arrow::ArrayVector columns = rows->columns();
  arrow::FieldVector fields = rows->schema()->fields();
  for (size_t i = 0; i < columns.size(); ++i) {
    if (columns[i]->type_id() != arrow::Type::STRING_VIEW) continue;
    columns[i] = unwrap(arrow::compute::Cast(*columns[i], arrow::utf8()), fields[i]->name());
    fields[i] = fields[i]->WithType(arrow::utf8());
  }
  return arrow::RecordBatch::Make(arrow::schema(fields), rows->num_rows(), columns);
}

void refuse_overwriting_input(const io::Location& out, const io::Dataset& data) {
  const bool is_input =
      std::ranges::count(data.files, out.identity()) > 0 || out.base_name() == io::kModelManifest;
  if (is_input && out.info().kind == io::Location::Kind::kFile) {
    fail("{} is also an input, and the scores would replace it", out.name());
  }
}

}  // namespace

std::vector<float> predict(const Predictor& model, const io::Dataset& data,
                           const DataOptions& options, Progress& progress) {
  std::vector<float> all;
  score_all(model, data, options, {}, progress, [&](const io::Batch&, std::vector<float> scores) {
    return
        [&all, scores = std::move(scores)] { all.insert(all.end(), scores.begin(), scores.end()); };
  });
  return all;
}

std::vector<ScoredBatch> transform(const Predictor& model, const io::Dataset& data,
                                   const DataOptions& options, bool with_rows, Progress& progress) {
  const std::string& label = model.layout.label;
  std::vector<ScoredBatch> all;
  score_all(model, data, options, {.optional = label, .all = with_rows}, progress,
            [&](const io::Batch& batch, std::vector<float> scores) {
              ScoredBatch scored{with_rows ? without_views(batch.rows) : nullptr,
                                 std::move(scores)};
              if (!label.empty() && batch.find(label)) {
                scored.labels = read_optional_labels(batch, label);
              }
              return [&all, scored = std::move(scored)] { all.push_back(scored); };
            });
  return all;
}

uint64_t predict_to(const io::Location& out, const std::vector<std::string>& keep,
                    const Predictor& model, const io::Dataset& data, const DataOptions& options,
                    Progress& progress) {
  if (contains_ignoring_case(keep, kScoreColumn)) {
    fail("cannot keep a column named {}: the scores have that name", quote(kScoreColumn));
  }
  refuse_overwriting_input(out, data);
  arrow::FieldVector fields;
  for (const std::string& name : keep) fields.push_back(arrow::field(name, arrow::utf8()));
  fields.push_back(arrow::field(kScoreColumn, arrow::float32()));
  const auto writer = io::TableWriter::open(out, arrow::schema(fields));

  const uint64_t rows =
      score_all(model, data, options, {keep}, progress,
                [&](const io::Batch& batch, std::vector<float> scores) {
                  arrow::ArrayVector columns;
                  arrow::FieldVector typed = fields;
                  for (size_t i = 0; i < keep.size(); ++i) {
                    columns.push_back(batch.column(keep[i]));
                    typed[i] = typed[i]->WithType(columns[i]->type());
                  }
                  columns.push_back(std::make_shared<arrow::FloatArray>(
                      batch.size(), arrow::Buffer::FromVector(std::move(scores))));
                  return writer->prepare(
                      arrow::RecordBatch::Make(arrow::schema(typed), batch.size(), columns));
                });
  writer->commit();
  return rows;
}

}  // namespace tidemill::model
