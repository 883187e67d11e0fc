#include "cli/commands.h"

#include <fmt/format.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/units.h"
#include "cli/text_reports.h"
#include "dense/runtime.h"
#include "io/output.h"
#include "model/load.h"
#include "model/predict.h"
#include "model/reports.h"
#include "model/train.h"

namespace tidemill::cli {

using model::Json;

void Common::print(const Json& report, std::string (*as_text)(const Json&)) const {
  io::write_file(io::Location("-"), json ? model::to_text(report) + "\n" : as_text(report));
}

void Common::start_log() const {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("tidemill"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
  spdlog::set_level(quiet ? spdlog::level::warn : spdlog::level::info);
}

std::optional<io::Dataset> optional_dataset(const std::vector<std::string>& patterns) {
  return patterns.empty() ? std::nullopt : std::optional(io::file_dataset(patterns));
}

void TrainCommand::run() const {
  Progress progress(quiet);
  const io::Dataset training = io::file_dataset(data);
  const std::optional<io::Dataset> validating = optional_dataset(validation);
  const std::optional<io::Dataset> testing = optional_dataset(test);
  const auto trained =
      model::train({training, validating ? &*validating : nullptr, testing ? &*testing : nullptr},
                   options, *maker, progress);
  Json report = model::last_run_report(*trained);
  report["out"] = io::Location(options.out.value_or("")).name();
  if (testing) {
    report["test"] = model::test_report(*trained, *testing, options, progress);
  }
  print(report, training_text);
}

void PredictCommand::run() const {
  const io::Location destination(out);
  // The scores are on their way to the screen, where a bar would garble them.
  Progress progress(quiet || (destination.is_standard_stream() && ::isatty(STDOUT_FILENO) != 0));
  const io::Dataset rows = io::file_dataset(data);
  const auto loaded =
      model::load_predictor(io::Location(model), options.threads, maker, dense::compile);
  if (json && destination.is_standard_stream()) {
    if (!keep.empty()) fail("--keep with --json needs --out");
    const std::vector<float> scores = model::predict(*loaded, rows, options, progress);
    io::write_file(destination, fmt::format("{{\"rows\":{},\"scores\":[{}]}}\n", scores.size(),
                                            fmt::join(scores, ",")));
    return;
  }
  const uint64_t count = model::predict_to(destination, keep, *loaded, rows, options, progress);
  if (destination.is_standard_stream()) return;
  progress.note(fmt::format("Wrote {} scores to {}", format_count(count), destination.name()));
  if (json) print({{"rows", count}, {"out", destination.name()}}, nullptr);
}

void EvaluateCommand::run() const {
  Progress progress(quiet);
  const io::Dataset rows = io::file_dataset(data);
  const auto loaded =
      model::load_predictor(io::Location(model), options.threads, maker, dense::compile);
  const auto other = baseline ? model::load_predictor(io::Location(*baseline), options.threads,
                                                      maker, dense::compile)
                              : nullptr;
  const model::Evaluation evaluation =
      model::evaluate(*loaded, other.get(), rows, options, progress);
  print(model::evaluation_report(evaluation, *loaded), evaluation_text);
}

void InspectCommand::run() const {
  print(model::inspection_report(
            *model::load_predictor(io::Location(model), 0, nullptr, dense::compile)),
        inspection_text);
}

}  // namespace tidemill::cli
