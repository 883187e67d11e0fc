#pragma once

#include <memory>
#include <string>

#include "sparse/schema.h"

namespace tidemill::model {

struct Network;
struct TrainOptions;

// Builds networks for one job. Their dense layers are PyTorch's, so a front provides this.
class NetworkMaker {
 public:
  virtual ~NetworkMaker() = default;

  // The module that the user gave for the job, or null.
  virtual std::shared_ptr<Network> given() = 0;
  // Called once the job is known to need PyTorch, and before data or tables are read.
  virtual void start() = 0;
  // A new ready model.
  virtual std::shared_ptr<Network> create(const std::string& name, const sparse::Schema& schema,
                                          const TrainOptions& options) = 0;
  // A ready model as it was when it was saved, though untrained.
  virtual std::shared_ptr<Network> rebuild(const std::string& name, const std::string& recipe) = 0;
  // The job's network, before a stored model replaces all that it has learned. Models that shared
  // it keep that.
  virtual std::shared_ptr<Network> vacate() = 0;
  // Readies what create() or rebuild() made for a run with these options.
  virtual void change(const TrainOptions& options) = 0;
};

}  // namespace tidemill::model
