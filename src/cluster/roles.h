#pragma once

#include <memory>
#include <string>

#include "base/progress.h"
#include "cluster/link.h"
#include "cluster/plan.h"
#include "cluster/server.h"
#include "model/network_maker.h"

// What a server and a worker do with a model, from loading it to their reports.
namespace tidemill::cluster {

// One shard of a model's tables.
class Keeper {
 public:
  Keeper(const Plan& plan, sparse::Shard shard, int threads);
  // For scoring.
  Keeper(const io::Location& folder, const std::string& generation, sparse::Shard shard,
         int threads);

  Traffic serve(Server& server);
  // Serves, and then writes the shard.
  model::Json train(Server& server);

 private:
  Plan plan_;
  sparse::Shard shard_;
  int threads_;
  std::shared_ptr<model::Model> model_;
};

// Learns from this worker's rows, if it has any. The last to finish also saves plan.end().
model::Json train_share(const Plan& plan, const std::shared_ptr<Link>& link,
                        const io::Dataset* rows, model::NetworkMaker& maker, int threads,
                        Progress& progress);

// Has the hollow tables of `model` read from the servers.
void attach(model::Model& model, const std::shared_ptr<Link>& link);

// Fails unless the folder still has this generation.
std::shared_ptr<model::Model> load_generation(const io::Location& folder,
                                              const std::string& generation,
                                              model::NetworkMaker* maker, sparse::Shard shard,
                                              int threads);

}  // namespace tidemill::cluster
