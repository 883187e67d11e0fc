#include "model/load.h"

#include "base/error.h"
#include "base/parallel.h"
#include "model/checkpoint.h"
#include "model/exported_model.h"

namespace tidemill::model {

std::shared_ptr<Predictor> load_predictor(const io::Location& folder, int threads,
                                          NetworkMaker* maker, GraphCompiler compile) {
  if (Generation(folder).format() == Format::kCheckpoint) {
    return load_checkpoint(folder, threads, maker);
  }
  if (maker != nullptr && maker->given()) {
    fail("{} is an export, which has its own dense layers and takes no module", folder.name());
  }
  std::shared_ptr<ExportedModel> model;
  with_latest_generation(folder, [&](const Generation& generation) {
    model = read_export(generation, compile, thread_count(threads));
  });
  return model;
}

}  // namespace tidemill::model
