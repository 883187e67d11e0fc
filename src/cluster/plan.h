#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/location.h"
#include "model/generation.h"
#include "model/model.h"

namespace tidemill::cluster {

// What the coordinator tells every worker and server of a run.
struct Plan {
  // A URL, and the generation that is being written there.
  std::string out;
  std::string generation;
  // Where the rows of the `hollow` tables are.
  std::string from;
  std::string from_generation;
  std::vector<std::string> hollow;
  std::vector<std::string> frozen;
  uint32_t epochs = 1;
  double negative_rate = 1;
  double sampled_at = 1;
  bool shuffle = false;
  // 0 for no reports.
  uint32_t report_interval = 0;

  static Plan parse(const std::string& text);
  std::string text() const;

  io::Location folder() const { return io::Location(out).child(generation); }
  // Checkpoints that last as long as the run: the model before it, and after it without its rows.
  io::Location start() const { return folder().child("start"); }
  io::Location end() const { return folder().child("end"); }
  // Fails unless this machine sees what the coordinator wrote.
  void require_shared() const;
};

// Saves it without the rows of its hollow tables.
void save_outline(const model::Model& model, const io::Location& folder, int threads);

// Fails unless `found` is the generation that was there before.
void require_generation(const io::Location& folder, const std::string& found,
                        const std::string& expected);

}  // namespace tidemill::cluster
