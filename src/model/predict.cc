#include "model/predict.h"

#include <arrow/array/array_primitive.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>

#include <atomic>
#include <deque>
#include <filesystem>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "io/scan.h"
#include "io/table_writer.h"
#include "model/scorer.h"

namespace tidemill::model {
namespace {

constexpr const char* kScoreColumn = "score";

// Takes a batch and its scores on any thread, and returns what is left to do in order.
using Deliver = std::function<std::function<void()>(const io::Batch&, std::vector<float>)>;

uint64_t score_all(const Model& model, const io::Dataset& data, const DataOptions& options,
                   const std::vector<std::string>& keep, Progress& progress,
                   const Deliver& deliver) {
  std::vector<std::string> columns = model.schema.columns();
  columns.insert(columns.end(), keep.begin(), keep.end());
  const auto source =
      open_with_columns(data, read_options(model.layout, options, columns), columns, progress);
  const int threads = thread_count(options.threads);
  std::deque<std::optional<Scorer>> scorers(threads);
  std::atomic<uint64_t> rows = 0;
  progress.start("Scoring");
  io::scan(
      *source, threads,
      [&](int worker, const io::Batch& batch, io::Turn& turn) {
        Scorer& scorer = scorers[worker] ? *scorers[worker] : scorers[worker].emplace(model);
        turn.in_order(deliver(batch, scorer.probabilities(batch)));
        rows += batch.size();
      },
      [&](std::optional<double> fraction) { progress.update(rows, fraction, ""); });
  progress.clear();
  return rows;
}

void refuse_overwriting_input(const io::Location& out, const io::Dataset& data) {
  for (const std::string& file : data.files) {
    std::error_code ignored;
    if (file == out.name() || std::filesystem::equivalent(file, out.name(), ignored)) {
      if (out.info().kind == io::Location::Kind::kFile) {
        fail("{} is also an input, and the scores would replace it", out.name());
      }
    }
  }
}

}  // namespace

std::vector<float> predict(const Model& model, const io::Dataset& data, const DataOptions& options,
                           Progress& progress) {
  std::vector<float> all;
  score_all(model, data, options, {}, progress, [&](const io::Batch&, std::vector<float> scores) {
    return
        [&all, scores = std::move(scores)] { all.insert(all.end(), scores.begin(), scores.end()); };
  });
  return all;
}

uint64_t predict_to(const io::Location& out, const std::vector<std::string>& keep,
                    const Model& model, const io::Dataset& data, const DataOptions& options,
                    Progress& progress) {
  if (contains_ignoring_case(keep, kScoreColumn)) {
    fail("cannot keep a column named {}: the scores have that name", quote(kScoreColumn));
  }
  refuse_overwriting_input(out, data);
  arrow::FieldVector fields;
  for (const std::string& name : keep) fields.push_back(arrow::field(name, arrow::utf8()));
  fields.push_back(arrow::field(kScoreColumn, arrow::float32()));
  const auto writer = io::TableWriter::open(out, arrow::schema(fields));

  const uint64_t rows = score_all(
      model, data, options, keep, progress, [&](const io::Batch& batch, std::vector<float> scores) {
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
