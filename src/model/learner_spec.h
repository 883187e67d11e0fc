#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "sparse/space.h"
#include "sparse/updater.h"

namespace tidemill::model {

// Which learner a model is, and so what the floats of its table rows mean: a linear weight and its
// state, and for FM and FFM, from the fifth float on, the factors and their state.
struct LearnerSpec {
  enum class Kind : uint8_t { kLogistic, kFm, kFfm };

  Kind kind = Kind::kLogistic;
  uint32_t features = 0;
  // The length of a factor vector.
  uint32_t factors = 0;
  sparse::Updater updater;
  sparse::Updater factor_updater;
  uint64_t seed = 0;
  // What default learning rates are chosen for. Not stored.
  float keys_per_row = 1;
  // As in an export: a row is the linear weight, then the factors.
  bool stateless = false;

  // "lr", "fm" or "ffm", with its defaults.
  static LearnerSpec named(std::string_view name, size_t features, float keys_per_row = 0);
  std::string_view name() const;
  // Settings left out of `text` stay as they are, or for another rule take its defaults.
  void set_updater(std::string_view text);
  void set_factor_updater(std::string_view text);
  void validate() const;

  sparse::Segment factor_segment() const;
  uint32_t row_floats() const;
  sparse::RowInitializer initializer() const;
};

}  // namespace tidemill::model
