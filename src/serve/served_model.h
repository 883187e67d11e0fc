#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "model/scorer.h"
#include "net/exchange.h"
#include "net/metrics_text.h"
#include "serve/feature_filler.h"
#include "serve/request_reader.h"
#include "serve/score_log.h"

namespace tidemill::serve {

// How much one request may ask for.
struct Limits {
  int64_t rows;
  // Of rows times columns, and of the keys that they give.
  size_t values;
};

// One version of a model, warm, with scratch memory for each of the server's threads. Thread-safe.
class ServedModel {
 public:
  // Fails if the model does not give its sample the right scores. `log` may be null.
  ServedModel(std::string name, std::string version, std::shared_ptr<const model::Predictor> model,
              int threads, ScoreLog* log);

  const std::string& version() const { return version_; }

  // Scores the first of `exchanges`, and as many after it as make a good batch. Returns their
  // replies, and `taken` says how many were read, also after a failure. Throws HttpError, with 413
  // for a request past `limits`, or one that needs `features` if that is null.
  std::vector<net::Reply> answer(Task task, std::span<net::Exchange* const> exchanges, int thread,
                                 Limits limits, FeatureSource* features, size_t& taken);

  model::Json report() const;
  void add_metrics(net::MetricsText& metrics) const;

 private:
  struct Worker {
    explicit Worker(const Columns& columns) : reader(columns) {}

    RequestReader reader;
    std::unique_ptr<model::Scorer> scorer;
    // Guards the counts below.
    mutable std::mutex mutex;
    model::Coverage coverage;
    uint64_t rows = 0;
    uint64_t requests_with_ignored_fields = 0;
  };

  std::vector<float> score(Task task, Worker& worker, std::span<const TextCells> columns,
                           size_t most_keys) const;

  std::string name_;
  std::string version_;
  std::string loaded_;
  std::shared_ptr<const model::Predictor> model_;
  FeatureFiller filler_;
  Columns columns_;
  std::shared_ptr<const LoggedModel> logged_;
  ScoreLog* log_;
  std::deque<Worker> workers_;
};

}  // namespace tidemill::serve
