#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "model/evaluate.h"
#include "model/network_maker.h"
#include "model/train_options.h"

// What each command does once its arguments are parsed.
namespace tidemill::cli {

struct Common {
  model::NetworkMaker* maker = nullptr;
  std::vector<std::string> data;
  bool json = false;
  bool quiet = false;

  void print(const model::Json& report, std::string (*as_text)(const model::Json&)) const;
  // For a server.
  void start_log() const;
};

std::optional<io::Dataset> optional_dataset(const std::vector<std::string>& patterns);

struct TrainCommand : Common {
  model::TrainOptions options;
  std::vector<std::string> validation;
  std::vector<std::string> test;
  void run() const;
};

struct PredictCommand : Common {
  std::string model;
  std::string out = "-";
  std::vector<std::string> keep;
  model::DataOptions options;
  void run() const;
};

struct EvaluateCommand : Common {
  std::string model;
  std::optional<std::string> baseline;
  model::EvaluateOptions options;
  void run() const;
};

struct InspectCommand : Common {
  std::string model;
  void run() const;
};

}  // namespace tidemill::cli
