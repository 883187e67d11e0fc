#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/text_cells.h"

namespace tidemill::serve {

struct LoggedModel {
  std::string name;
  std::string version;
  std::vector<std::string> columns;
};

// The rows of one request to rank, or of several to score.
struct ScoredRows {
  struct Request {
    std::string id;
    int64_t rows = 0;
  };

  std::shared_ptr<const LoggedModel> model;
  // One of a single row stands for all.
  std::span<const TextCells> columns;
  std::vector<float> scores;
  // The rows that a ranking returned, best first.
  std::vector<uint32_t> ranking;
  std::vector<Request> requests;
};

}  // namespace tidemill::serve
