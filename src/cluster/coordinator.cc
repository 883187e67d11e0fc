#include "cluster/coordinator.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "model/checkpoint.h"
#include "model/network.h"
#include "model/reports.h"
#include "model/stored_files.h"

namespace tidemill::cluster {
namespace {

using model::Json;
using model::Quality;
using model::Run;

// Each worker has a like share of the rows, so the mean of their figures is near that of all.
void add_quality(const Quality& more, Quality& all) {
  for (const auto figure : {&Quality::auc, &Quality::log_loss, &Quality::calibration}) {
    const std::optional<double>& theirs = more.*figure;
    if (!theirs) continue;
    const double mean = (all.*figure).value_or(*theirs);
    all.*figure = mean + (*theirs - mean) * static_cast<double>(more.rows) /
                             static_cast<double>(all.rows + more.rows);
  }
  all.rows += more.rows;
  all.positives += more.positives;
}

void add_run(const Run& more, Run& all) {
  for (const auto count : {&Run::rows, &Run::steps, &Run::keys, &Run::keys_added,
                           &Run::keys_expired, &Run::keys_evicted}) {
    all.*count += more.*count;
  }
  all.first_stamp = std::max(all.first_stamp, more.first_stamp);
  add_quality(more.progressive, all.progressive);
  all.bands.insert(all.bands.end(), more.bands.begin(), more.bands.end());
  all.coverage.resize(std::max(all.coverage.size(), more.coverage.size()));
  for (size_t f = 0; f < more.coverage.size(); ++f) all.coverage[f] += more.coverage[f];
}

Json costs_of(const std::vector<Json>& workers, const std::vector<Json>& servers) {
  double seconds = 0;
  for (const Json& worker : workers) seconds = std::max<double>(seconds, worker["run"]["seconds"]);
  uint64_t bytes = 0;
  double server_seconds = 0;
  for (const Json& server : servers) {
    bytes += server["bytes"].get<uint64_t>();
    server_seconds += server["cpu_seconds"].get<double>();
  }
  return {{"workers", workers.size()},
          {"servers", servers.size()},
          {"learning_seconds", seconds},
          {"bytes_sent", bytes},
          {"server_seconds", server_seconds}};
}

}  // namespace

Coordinator::Coordinator(const io::Dataset& sample, model::TrainOptions options,
                         model::NetworkMaker& maker, Progress& progress)
    : options_(std::move(options)) {
  options_.shard = sparse::Shard::none();
  const auto model = model::begin_run({sample}, options_, maker, run_, progress).model;
  columns_ = model::training_columns(*model);
  plan_ = {.out = options_.out.value_or(""),
           .from = options_.from.value_or(""),
           .from_generation = model->ancestor.value_or(model::Ancestor()).generation,
           .frozen = model->frozen_tables,
           .epochs = run_.epochs,
           .negative_rate = run_.negative_rate,
           .sampled_at = run_.sampled_at};
  if (const auto* const network = dynamic_cast<const model::Network*>(model.get())) {
    plan_.shuffle = network->shuffle;
    plan_.report_interval = network->report_interval.value_or(0);
  }
  for (const model::NamedTable& named : model->tables()) {
    if (!options_.from) named.table->require_rows();
    if (named.table->is_hollow()) plan_.hollow.push_back(named.name);
  }
  const io::Location out(plan_.out);
  writer_ = std::make_unique<model::GenerationWriter>(
      out, model::Format::kCheckpoint, model::kShardedVersion,
      model::generation_to_replace(model->ancestor, out));
  plan_.generation = writer_->name();
  save_outline(*model, plan_.start(), options_.threads);
}

Json Coordinator::finish(const std::vector<Json>& workers, const std::vector<Json>& servers,
                         Progress& progress) {
  const auto model =
      model::load_checkpoint(plan_.end(), options_.threads, nullptr, sparse::Shard::none());
  Run& run = model->runs.emplace_back(run_);
  const size_t features = model->features().size();
  for (const Json& worker : workers) add_run(model::restored_run(worker["run"], features), run);
  if (run.rows == 0) fail("{} has no rows", run.data);
  run.bands = model::coarse_bands(std::move(run.bands));
  std::vector<Json> shards;
  for (const Json& server : servers) {
    add_run(model::restored_run(server["run"], features), run);
    shards.push_back(server["tables"]);
    for (const Json& file : server["files"]) writer_->add({file[0], file[1], file[2]});
  }
  run.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - began_).count();
  model::close_run(*model, options_, progress);

  model::StoredFiles files(shards);
  model::write_checkpoint(*model, files, *writer_, options_.threads);
  const model::Generation written = writer_->written();
  for (const model::StoredFile& file : written.files()) written.file(file.name);
  plan_.start().remove();
  plan_.end().remove();
  writer_->commit();
  Json report = model::last_run_report(*model);
  report["cluster"] = costs_of(workers, servers);
  return report;
}

}  // namespace tidemill::cluster
