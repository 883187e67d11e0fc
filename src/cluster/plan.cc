#include "cluster/plan.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "model/checkpoint.h"
#include "model/stored_files.h"

namespace tidemill::cluster {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, out, generation, from, from_generation, hollow, frozen,
                                   epochs, negative_rate, sampled_at, shuffle, report_interval)

Plan Plan::parse(const std::string& text) { return nlohmann::json::parse(text); }

std::string Plan::text() const { return nlohmann::json(*this).dump(); }

void Plan::require_shared() const {
  if (start().info().kind != io::Location::Kind::kMissing) return;
  fail("Spark's executors do not see {}; save the model to storage that they share, such as S3",
       io::Location(out).name());
}

void save_outline(const model::Model& model, const io::Location& folder, int threads) {
  model::GenerationWriter writer(folder, model::Format::kCheckpoint, model::kShardedVersion);
  const std::vector<model::Json> no_shards;
  model::StoredFiles files(no_shards);
  model::write_checkpoint(model, files, writer, threads);
  writer.commit();
}

void require_generation(const io::Location& folder, const std::string& found,
                        const std::string& expected) {
  if (found != expected) fail("another run has replaced the model in {}", folder.name());
}

}  // namespace tidemill::cluster
