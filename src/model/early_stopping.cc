#include "model/early_stopping.h"

#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "model/checkpoint.h"
#include "model/evaluate.h"

namespace tidemill::model {
namespace {

io::Location private_folder() {
  std::string path = std::filesystem::temp_directory_path() / "tidemill-best-XXXXXX";
  if (::mkdtemp(path.data()) == nullptr) fail_system("make", path);
  return io::Location(path);
}

}  // namespace

EarlyStopping::EarlyStopping(Network& network, const io::Dataset& validation,
                             const TrainOptions& options)
    : network_(network),
      validation_(validation),
      threads_(options.threads),
      patience_(in_range("patience", options.patience.value_or(1), 0, 1'000'000)),
      by_auc_(options.validation_metric == "auc") {
  if (const std::string metric = options.validation_metric.value_or("log_loss");
      !by_auc_ && metric != "log_loss") {
    fail("validation_metric must be log_loss or auc, not {}", quote(metric));
  }
  if (options.epochs > 1 && !validation.repeatable) {
    fail("the validation data can be read only once, so there can be only one epoch");
  }
  if (options.epochs > 1 && patience_ > 0) folder_ = private_folder();
}

EarlyStopping::~EarlyStopping() {
  std::error_code ignored;
  if (folder_) std::filesystem::remove_all(folder_->path(), ignored);
}

double EarlyStopping::loss_of(const Quality& quality) const {
  const std::optional<double> figure = by_auc_ ? quality.auc : quality.log_loss;
  if (!figure) fail("{} needs rows of both labels to validate on", validation_.name);
  return by_auc_ ? -*figure : *figure;
}

bool EarlyStopping::after_epoch(Run& run, Progress& progress) {
  EvaluateOptions options;
  options.threads = threads_;
  const Quality quality = evaluate(network_, nullptr, validation_, options, progress).model.overall;
  run.validation.push_back(quality);
  const auto epoch = static_cast<uint32_t>(run.validation.size());
  progress.note(fmt::format("Epoch {}, validation: {}", epoch, quality.to_string()));
  if (folder_ && epoch > 1 && !(loss_of(quality) < loss_of(run.validation[run.kept_epoch - 1]))) {
    return epoch - run.kept_epoch < patience_;
  }
  run.kept_epoch = epoch;
  if (folder_ && epoch < run.epochs) save_checkpoint(network_, std::nullopt, *folder_, threads_);
  return true;
}

void EarlyStopping::finish(const Run& run, Progress& progress) {
  if (!folder_ || run.kept_epoch == run.validation.size()) return;
  progress.note(fmt::format("Going back to epoch {}, which was the best.", run.kept_epoch));
  for (const auto& [name, embedding] : network_.embeddings) embedding->clear();
  const std::optional<Ancestor> ancestor = network_.ancestor;
  network_.restore(dynamic_cast<Network&>(*load_checkpoint(*folder_, threads_)));
  network_.ancestor = ancestor;
}

}  // namespace tidemill::model
