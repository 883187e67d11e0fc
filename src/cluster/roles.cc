#include "cluster/roles.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cluster/dense_share.h"
#include "cluster/sharded_table.h"
#include "model/checkpoint.h"
#include "model/learner_model.h"
#include "model/model_json.h"
#include "model/retention.h"
#include "model/stored_files.h"
#include "model/train.h"

namespace tidemill::cluster {
namespace {

using model::Json;
using model::Model;
using model::Network;

std::vector<HeldTable> held_tables(const Model& model) {
  std::vector<HeldTable> held;
  if (const auto* const learner = dynamic_cast<const model::LearnerModel*>(&model)) {
    const model::LearnerSpec& spec = learner->spec;
    auto& segments = held.emplace_back(HeldTable{learner->table.get()}).segments;
    segments.emplace_back(sparse::Segment{0, 1}, spec.updater);
    if (spec.factors > 0) segments.emplace_back(spec.factor_segment(), spec.factor_updater);
    return held;
  }
  for (const auto& [name, embedding] : dynamic_cast<const Network&>(model).embeddings) {
    held.push_back({&embedding->table(), embedding.get()});
  }
  return held;
}

}  // namespace

std::shared_ptr<Model> load_generation(const io::Location& folder, const std::string& generation,
                                       model::NetworkMaker* maker, sparse::Shard shard,
                                       int threads) {
  std::shared_ptr<Model> model = model::load_checkpoint(folder, threads, maker, shard);
  require_generation(folder, model->ancestor.value_or(model::Ancestor()).generation, generation);
  return model;
}

void attach(Model& model, const std::shared_ptr<Link>& link) {
  for (uint32_t number = 0; const HeldTable& held : held_tables(model)) {
    held.table->set_remote(sharded_table(link, number++, held));
  }
}

Keeper::Keeper(const io::Location& folder, const std::string& generation, sparse::Shard shard,
               int threads)
    : shard_(shard),
      threads_(threads),
      model_(load_generation(folder, generation, nullptr, shard, threads)) {}

Keeper::Keeper(const Plan& plan, sparse::Shard shard, int threads)
    : plan_(plan), shard_(shard), threads_(threads) {
  plan.require_shared();
  model_ = model::load_checkpoint(plan.start(), threads, nullptr, shard);
  model_->frozen_tables = plan.frozen;
  if (plan.hollow.empty()) return;
  for (const model::NamedTable& named : model_->tables()) {
    named.table->set_hollow(std::ranges::count(plan.hollow, named.name) > 0);
  }
  const model::Generation from{io::Location(plan.from)};
  require_generation(from.folder(), from.name(), plan.from_generation);
  model::load_rows(from, shard, *model_, threads);
}

Traffic Keeper::serve(Server& server) {
  Holdings holdings(held_tables(*model_));
  return server.serve(holdings);
}

Json Keeper::train(Server& server) {
  uint64_t& max_bytes = model_->retention.limits.max_bytes;
  max_bytes = (max_bytes + shard_.count - 1) / shard_.count;
  const uint32_t first_stamp = model::start_retention(*model_);
  const model::KeyCounts keys_before = model::count_keys(*model_);
  const Traffic traffic = serve(server);
  model_->runs.push_back(
      {.first_stamp = first_stamp, .keys_evicted = model::evicted_keys(*model_)});
  model::settle_keys(*model_, keys_before);

  Json report = {{"run", model::stored_run(model_->runs.back())},
                 {"bytes", traffic.bytes_in + traffic.bytes_out},
                 {"cpu_seconds", traffic.cpu_seconds},
                 {"tables", Json::array()},
                 {"files", Json::array()}};
  model::StoredFiles files(shard_);
  for (const model::NamedTable& named : model_->tables()) {
    report["tables"].push_back(files.store_table(*named.table));
  }
  for (const model::StoredFile& file : files.write_all(plan_.folder(), threads_)) {
    report["files"].push_back({file.name, file.bytes, file.checksum});
  }
  return report;
}

Json train_share(const Plan& plan, const std::shared_ptr<Link>& link, const io::Dataset* rows,
                 model::NetworkMaker& maker, int threads, Progress& progress) {
  plan.require_shared();
  model::Start start{model::load_checkpoint(plan.start(), threads, &maker, sparse::Shard::none())};
  Model& model = *start.model;
  model::Run run{
      .epochs = plan.epochs, .negative_rate = plan.negative_rate, .sampled_at = plan.sampled_at};
  model.start_run(run, threads);
  attach(model, link);
  std::shared_ptr<DenseShare> dense;
  model::TrainOptions options;
  // A learner keys one batch while it waits for the rows of another.
  options.threads = std::max(threads, 2);
  if (auto* const network = dynamic_cast<Network*>(&model)) {
    options.threads = threads;
    network->shuffle = plan.shuffle;
    if (plan.report_interval > 0) network->report_interval = plan.report_interval;
    if (link->workers() > 1) {
      dense = std::make_shared<DenseShare>(*link, *network->dense, network->batch_size);
      network->after_step = [dense] { dense->after_step(); };
    }
  }

  // One that ran ahead would learn the end of its rows before the others' beginning.
  link->meet();
  const auto began = std::chrono::steady_clock::now();
  if (rows != nullptr) model::run_epochs({*rows}, options, start, run, progress);
  if (dense) dense->settle();
  // Its bias, statistics and updaters' state are those that fit the shared weights best.
  const bool was_last = link->meet(run.progressive.rows > 0);
  run.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  if (was_last) {
    if (dense) dense->settle();
    model.finish_run();
    save_outline(model, plan.end(), threads);
  }
  link->leave();
  return {{"run", model::stored_run(run)}};
}

}  // namespace tidemill::cluster
