#pragma once

#include <memory>

#include "model/export.h"
#include "model/exported_model.h"
#include "model/scorer.h"

namespace tidemill::model {

// Compares an export's scores with those of the model that it was made from.
class ExportCheck {
 public:
  struct Result {
    // For the export to keep.
    Sample sample;
    uint64_t rows = 0;
    double largest_difference = 0;
  };

  // Reads and scores the first rows of `data`, if there is any.
  ExportCheck(const Model& model, const io::Dataset* data, const ExportOptions& options,
              Progress& progress);

  // Fails if they differ by more than the tolerance.
  Result run(const ExportedModel& exported);

 private:
  Sample made_up_sample(const ExportedModel& exported);
  double compare(Scorer& scorer, const Sample& made_up, double tolerance) const;

  const Model& model_;
  const ExportOptions& options_;
  std::unique_ptr<Scorer> reference_;
  Sample real_;
};

}  // namespace tidemill::model
