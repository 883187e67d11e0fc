#include "model/model_options.h"

#include <arrow/array/array_base.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "model/batcher.h"
#include "sparse/keyer.h"

namespace tidemill::model {
namespace {

constexpr std::array<std::string_view, 7> kModels = {"lr",     "fm",  "ffm",      "wide_and_deep",
                                                     "deepfm", "dcn", "two_tower"};
constexpr size_t kLearners = 3;

void keep(std::string_view setting, const auto& had, const auto& asked) {
  if (had != asked) fail("a continued model keeps its {}: it has {}, not {}", setting, had, asked);
}

void refuse_network_options(const TrainOptions& options, std::string_view learner) {
  for (const auto& [name, given] : {std::pair("batch_size", options.batch_size.has_value()),
                                    {"shuffle", options.shuffle.value_or(false)},
                                    {"hidden_units", !options.hidden_units.empty()},
                                    {"user_features", !options.user_features.empty()},
                                    {"dense_updater", options.dense_updater.has_value()},
                                    {"device", options.device.value_or("cpu") != "cpu"}}) {
    if (given) fail("{} is for networks, such as deepfm, and not for {}", name, learner);
  }
}

LearnerSpec with_options(LearnerSpec spec, const TrainOptions& options) {
  refuse_network_options(options, spec.name());
  if (options.factors) spec.factors = in_range("factors", *options.factors, 1, 256);
  if (options.seed) spec.seed = static_cast<uint64_t>(*options.seed);
  if (options.updater) spec.set_updater(*options.updater);
  if (options.factor_updater) spec.set_factor_updater(*options.factor_updater);
  spec.validate();
  return spec;
}

// The mean over the first rows, the same ones however the data is cut into batches.
float keys_per_row(const sparse::Schema& schema, const io::Lookahead& data) {
  constexpr int64_t kRows = 200;
  // Without buckets there is no bad cell to report here.
  const sparse::Keyer keyer({schema.features});
  sparse::KeyBatch keys;
  int64_t rows = 0;
  size_t total = 0;
  for (const io::Batch& batch : data.batches()) {
    const int64_t count = std::min(batch.size(), kRows - rows);
    if (count == 0) continue;
    keyer.key(
        count,
        [&](const std::string& name) {
          return sparse::Cells(batch.column(name)->Slice(0, count), name);
        },
        keys);
    for (const sparse::FeatureKeys& feature : keys.features) total += feature.size();
    rows += count;
  }
  return static_cast<float>(total) / static_cast<float>(rows);
}

}  // namespace

std::string model_name(const TrainOptions& options) {
  std::string name = lower(options.model.value_or("lr"));
  std::ranges::replace(name, '-', '_');
  if (name == "dcn_v2" || name == "dcnv2") name = "dcn";
  if (name == "wide_deep") name = "wide_and_deep";
  if (std::ranges::count(kModels, name) == 0) {
    fail(
        "model must be lr, fm or ffm, or the network wide_and_deep, deepfm, dcn or two_tower, not "
        "{}",
        quote(options.model.value_or("")));
  }
  return name;
}

bool is_learner(const std::string& name) {
  return std::ranges::count(std::span(kModels).first(kLearners), name) > 0;
}

void check_learner_options(const std::string& name, const TrainOptions& options) {
  with_options(LearnerSpec::named(name, 1), options);
}

std::shared_ptr<LearnerModel> new_learner(const std::string& name, sparse::Schema schema,
                                          const io::Lookahead& data, const TrainOptions& options) {
  const LearnerSpec spec = with_options(
      LearnerSpec::named(name, schema.features.size(), keys_per_row(schema, data)), options);
  return std::make_shared<LearnerModel>(std::move(schema), spec);
}

void change_learner(const TrainOptions& options, LearnerSpec& spec) {
  if (options.model) keep("kind", spec.name(), model_name(options));
  const LearnerSpec asked = with_options(spec, options);
  keep("factors", spec.factors, asked.factors);
  keep("seed", spec.seed, asked.seed);
  keep("updater", spec.updater.name(), asked.updater.name());
  keep("factor_updater", spec.factor_updater.name(), asked.factor_updater.name());
  spec = asked;
}

void change_network(const TrainOptions& options, Network& network) {
  if (options.model) keep("kind", network.name, model_name(options));
  if (options.seed) network.seed = static_cast<uint64_t>(*options.seed);
  if (options.batch_size) {
    network.batch_size = in_range("batch_size", *options.batch_size, 1, kMaxBatchSize);
  }
  network.shuffle = options.shuffle.value_or(false);
  network.report_interval.reset();
  if (options.report_interval) {
    network.report_interval =
        in_range("metric_update_interval", *options.report_interval, 1, INT32_MAX);
  }
}

}  // namespace tidemill::model
