#include "model/learner_spec.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/random.h"
#include "base/text.h"

namespace tidemill::model {
namespace {

using sparse::Updater;
using Rule = Updater::Kind;

constexpr std::array<std::string_view, 3> kNames = {"lr", "fm", "ffm"};
constexpr uint32_t kMaxFactors = 256;
constexpr uint32_t kMaxFfmFeatures = 512;
constexpr uint32_t kFactorOffset = 4;
constexpr float kInitialSpread = 0.02F;

// One row steps the weights of all its keys at once, so many keys need small steps, while
// few need large ones.
float thousandths_per_key(const LearnerSpec& spec, float total, float least, float most) {
  return std::clamp(std::ceil(total / spec.keys_per_row), least, most);
}

// The first of each list is the default rule.
std::array<Updater, 4> linear_defaults(const LearnerSpec& spec) {
  const float rate = thousandths_per_key(spec, 1000, 70, 400) / 1000;
  return {{
      {.kind = Rule::kFtrl, .learning_rate = rate, .l2 = 1, .beta = 0.1F},
      {.kind = Rule::kAdaGrad, .learning_rate = rate, .epsilon = 0.05F},
      {.kind = Rule::kAdam,
       .learning_rate = rate / 32,
       .beta1 = 0.9F,
       .beta2 = 0.999F,
       .epsilon = 1e-8F},
      {.kind = Rule::kSgd, .learning_rate = rate / 8},
  }};
}

std::array<Updater, 4> factor_defaults(const LearnerSpec& spec) {
  const bool ffm = spec.kind == LearnerSpec::Kind::kFfm;
  const float rate = thousandths_per_key(spec, ffm ? 2000 : 1000, 1, 300) / 1000;
  return {{
      {.kind = Rule::kAdaGrad,
       .learning_rate = rate,
       .l2 = ffm ? 0.002F : rate / 16,
       .epsilon = 0.3F},
      {.kind = Rule::kFtrl, .learning_rate = rate, .beta = 0.5F},
      {.kind = Rule::kAdam,
       .learning_rate = rate / 32,
       .beta1 = 0.9F,
       .beta2 = 0.999F,
       .epsilon = 0.01F},
      {.kind = Rule::kSgd, .learning_rate = rate / 8},
  }};
}

Updater changed(const Updater& current, std::string_view text, std::span<const Updater> defaults) {
  std::vector<Updater> presets = {current};
  presets.insert(presets.end(), defaults.begin(), defaults.end());
  const Updater updater = sparse::parse_updater(text, presets);
  if (updater.kind == Rule::kEma) {
    fail("the ema updater tracks an average and does not lower a loss, so it cannot train a model");
  }
  return updater;
}

}  // namespace

LearnerSpec LearnerSpec::named(std::string_view name, size_t features, float keys_per_row) {
  const auto* const found = std::ranges::find(kNames, lower(name));
  if (found == kNames.end()) fail("model must be lr, fm or ffm, not {}", quote(name));
  const auto index = static_cast<size_t>(found - kNames.begin());
  LearnerSpec spec{static_cast<Kind>(index), static_cast<uint32_t>(features),
                   std::array<uint32_t, 3>{0, 8, 4}.at(index)};
  spec.keys_per_row = std::max(keys_per_row, static_cast<float>(features));
  spec.updater = linear_defaults(spec).front();
  spec.factor_updater = factor_defaults(spec).front();
  return spec;
}

std::string_view LearnerSpec::name() const { return kNames.at(static_cast<size_t>(kind)); }

void LearnerSpec::set_updater(std::string_view text) {
  updater = changed(updater, text, linear_defaults(*this));
}

void LearnerSpec::set_factor_updater(std::string_view text) {
  if (kind == Kind::kLogistic) fail("factor_updater is for the fm and ffm models");
  factor_updater = changed(factor_updater, text, factor_defaults(*this));
}

void LearnerSpec::validate() const {
  if (kind == Kind::kLogistic) {
    if (factors != 0) fail("factors is for the fm and ffm models");
  } else if (factors < 1 || factors > kMaxFactors) {
    fail("factors must be from 1 to {}, not {}", kMaxFactors, factors);
  }
  if (kind == Kind::kFfm && features > kMaxFfmFeatures) {
    fail("ffm pairs every feature with every other and takes at most {}, not {}; use fm",
         kMaxFfmFeatures, features);
  }
}

sparse::Segment LearnerSpec::factor_segment() const {
  return {stateless ? 1 : kFactorOffset, kind == Kind::kFfm ? factors * features : factors};
}

uint32_t LearnerSpec::row_floats() const {
  if (kind == Kind::kLogistic) return 1 + updater.state_size();
  return kFactorOffset + factor_segment().width * (1 + factor_updater.state_size());
}

sparse::RowInitializer LearnerSpec::initializer() const {
  if (kind == Kind::kLogistic) return {};
  // Drawn from the key, so that the order in which keys arrive does not matter.
  return [segment = factor_segment(), salt = random_bits(seed, 0)](uint64_t key, float* row) {
    std::array<int16_t, 4> draws{};
    for (uint32_t i = 0; i < segment.width; i += draws.size()) {
      const uint64_t bits = random_bits(key ^ salt, i);
      std::memcpy(draws.data(), &bits, sizeof bits);
      for (uint32_t j = 0; j < draws.size() && i + j < segment.width; ++j) {
        row[segment.offset + i + j] = static_cast<float>(draws[j]) * (kInitialSpread / 32768);
      }
    }
  };
}

}  // namespace tidemill::model
