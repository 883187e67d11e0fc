#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "model/learner.h"
#include "sparse/table.h"

namespace tidemill::model {

// A row that was learned from, and its score just afterwards.
struct Probe {
  float logit = 0;
  float weight = 1;
  // Pairs of a feature's number and a key.
  std::vector<std::array<uint64_t, 2>> keys;
};

// Steadies the overall level of a model's scores.
//
// Each row moves all the common keys the same way, so the level wanders with the last few hundred
// labels: by a tenth on small data. Averaging the weights over time would cure that, at the cost of
// another float for each. Averaging the level alone needs only a sample of recent rows: the
// correction is the shift that gives them, on average, the scores that they had in their time.
// Training never sees it. Not thread-safe.
struct Leveller {
  // Rows learned from in all runs.
  uint64_t rows = 0;
  uint64_t positives = 0;
  // By their number among those rows.
  std::map<uint64_t, Probe> probes;

  // The first number from `number` on that is in the sample.
  static uint64_t next_probe(uint64_t number);
  // Also forgets the probes that are no longer recent.
  void add(uint64_t number, Probe probe);
  float correction(const sparse::RowSource& table, std::span<const uint32_t> spaces,
                   const LearnerSpec& spec, Bias bias);
};

// Gives each probe the keys of its row of the batch. `rows` ascend.
void copy_keys(const sparse::KeyBatch& batch, std::span<const uint32_t> rows,
               std::span<Probe> probes);

}  // namespace tidemill::model
