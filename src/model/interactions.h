#pragma once

#include <cstdint>
#include <memory>

#include "model/examples.h"
#include "sparse/updater.h"

namespace tidemill::model {

// What pairs of keys add to the logit of an example. Holds scratch memory: use one per thread.
class Interactions {
 public:
  virtual ~Interactions() = default;

  virtual float forward(Example example) = 0;
  // For each key of the example that forward() last had, the gradient of the logit by its factors.
  virtual const float* const* gradients(Example example) = 0;
};

// Rendle, "Factorization Machines", 2010. A key has one vector, which fills `factors`.
std::unique_ptr<Interactions> make_fm(sparse::Segment factors);

// Juan et al., "Field-aware Factorization Machines for CTR Prediction", 2016. A key has a vector
// for each of `features` features, which together fill `factors`. Keys of one feature do not pair.
std::unique_ptr<Interactions> make_ffm(sparse::Segment factors, uint32_t features);

}  // namespace tidemill::model
