#include "serve/served_model.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/parallel.h"
#include "base/times.h"
#include "model/exported_model.h"
#include "serve/answers.h"
#include "sparse/cells.h"

namespace tidemill::serve {

ServedModel::ServedModel(std::string name, std::string version,
                         std::shared_ptr<const model::Predictor> model, int threads, ScoreLog* log)
    : name_(std::move(name)),
      version_(std::move(version)),
      loaded_(utc_now()),
      model_(std::move(model)),
      filler_(*model_),
      columns_(filler_.columns()),
      logged_(std::make_shared<LoggedModel>(LoggedModel{name_, version_, columns_.names()})),
      log_(log) {
  for (int thread = 0; thread < threads; ++thread) workers_.emplace_back(columns_);
  const auto* const exported = dynamic_cast<const model::ExportedModel*>(model_.get());
  parallel_for(workers_.size(), available_cores(), [&](size_t thread) {
    model::Scorer& scorer = *(workers_[thread].scorer = model_->make_scorer(threads));
    if (exported != nullptr) exported->check_sample(scorer);
    scorer.warm_up();
  });
}

std::vector<net::Reply> ServedModel::answer(Task task, std::span<net::Exchange* const> exchanges,
                                            int thread, Limits limits, FeatureSource* features,
                                            size_t& taken) {
  constexpr int64_t kGoodBatch = 100;
  Worker& worker = workers_[thread];
  const int64_t most_rows = std::min<int64_t>(limits.rows, limits.values / columns_.names().size());
  std::vector<Request> requests;
  ScoredRows scored{logged_};
  FeatureFiller::Filled filled;
  worker.reader.clear();
  try {
    taken = 0;
    do {
      requests.push_back(worker.reader.add(task, exchanges[taken++]->body(), most_rows));
    } while (task == Task::kScore && !filler_.has_features() && taken < exchanges.size() &&
             worker.reader.size() < kGoodBatch);
    const std::vector<size_t> missing = filler_.missing(worker.reader);
    if (!missing.empty() && features == nullptr) throw TooLarge("it must wait for features");
    scored.columns = worker.reader.columns(limits.values * sizeof(ShortText));
    if (!missing.empty()) {
      filler_.fill(missing, scored.columns, worker.reader.size(), *features, filled);
      scored.columns = filled.columns;
    }
  } catch (const TooLarge& error) {
    throw net::HttpError(413, error.what());
  } catch (const Error&) {
    fail_request();
  }
  scored.scores = score(task, worker, scored.columns, limits.values);

  std::vector<net::Reply> replies;
  replies.reserve(taken);
  for (size_t i = 0; i < taken; ++i) {
    const Request& request = requests[i];
    const std::string_view id = exchanges[i]->id();
    if (task == Task::kRank) scored.ranking = best_first(scored.scores, request.top);
    replies.push_back({200, answer_text(task, request, scored, id)});
    if (log_ != nullptr) scored.requests.push_back({std::string(id), request.count});
    if (request.ignored.empty()) continue;
    const std::scoped_lock lock(worker.mutex);
    ++worker.requests_with_ignored_fields;
  }
  if (log_ != nullptr) log_->add(std::move(scored));
  return replies;
}

std::vector<float> ServedModel::score(Task task, Worker& worker, std::span<const TextCells> columns,
                                      size_t most_keys) const {
  if (worker.reader.size() == 0) return {};
  // Columns are mostly asked for in their own order.
  size_t next = 0;
  const auto find = [&](const std::string& name) {
    if (next == columns.size() || columns_.names()[next] != name) {
      next = columns_.find(name).value_or(0);
    }
    return sparse::Cells(columns[next++]);
  };
  std::vector<float> scores;
  try {
    const model::KeyedRows& rows = worker.scorer->read(worker.reader.size(), find, most_keys);
    next = 0;
    scores = worker.scorer->probabilities(rows);
  } catch (const sparse::TooManyKeys& error) {
    throw net::HttpError(413, error.what());
  } catch (const RowError& error) {
    const bool in_context = next > 0 && worker.reader.only_in_context(next - 1);
    const std::string place = in_context ? "context" : RequestReader::describe(task, error.row());
    throw net::HttpError(400, place + ": " + error.what());
  }
  const std::scoped_lock lock(worker.mutex);
  worker.scorer->add_coverage_to(worker.coverage);
  worker.rows += scores.size();
  return scores;
}

model::Json ServedModel::report() const {
  return {{"name", name_},     {"version", version_},         {"model", model_->kind()},
          {"loaded", loaded_}, {"keys", model_->size().keys}, {"columns", columns_.names()}};
}

void ServedModel::add_metrics(net::MetricsText& metrics) const {
  const std::vector<model::TableFeature> features = model_->features();
  model::Coverage coverage(features.size());
  uint64_t rows = 0;
  uint64_t ignoring = 0;
  for (const Worker& worker : workers_) {
    const std::scoped_lock lock(worker.mutex);
    for (size_t f = 0; f < worker.coverage.size(); ++f) coverage[f] += worker.coverage[f];
    rows += worker.rows;
    ignoring += worker.requests_with_ignored_fields;
  }
  metrics.add({"tidemill_model_info", "gauge", "The version that is being served."},
              {{"model", name_}, {"version", version_}}, 1);
  metrics.add({"tidemill_rows_total", "counter", "Rows scored by this version."},
              {{"model", name_}}, rows);
  metrics.add({"tidemill_requests_with_ignored_fields_total", "counter",
               "Requests with a field that this version does not read."},
              {{"model", name_}}, ignoring);
  // A feature may be in several tables, and then its first speaks for it.
  std::set<std::string> listed;
  for (size_t f = 0; f < features.size(); ++f) {
    const std::string feature = features[f].feature->name();
    if (!listed.insert(feature).second) continue;
    const auto add = [&](std::string_view name, std::string_view help, uint64_t value) {
      metrics.add({name, "counter", help}, {{"model", name_}, {"feature", feature}}, value);
    };
    add("tidemill_feature_missing_total", "Rows without a value.", coverage[f].missing_rows);
    add("tidemill_feature_values_total", "Values.", coverage[f].values);
    add("tidemill_feature_unseen_total", "Values that the model does not know.",
        coverage[f].unseen_values);
  }
}

}  // namespace tidemill::serve
