#include "registry/gate.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"

namespace tidemill::registry {

model::Json pass_gate(const model::Predictor& candidate, const model::Predictor* live,
                      const io::Dataset& data, const GateOptions& options, Progress& progress) {
  const std::string& metric = options.gate_metric;
  if (metric != "log_loss" && metric != "auc") {
    fail("gate_metric must be log_loss or auc, not {}", quote(metric));
  }
  if (!(options.gate_tolerance >= 0)) fail("gate_tolerance must be 0 or more");
  const model::Evaluation result = model::evaluate(candidate, live, data, {options}, progress);
  const auto figure = [&](const model::Quality& quality) {
    const std::optional<double> value = metric == "auc" ? quality.auc : quality.log_loss;
    if (!value) fail("the rows of {} give no {} for the gate to go by", data.name, metric);
    return *value;
  };
  const double ours = figure(result.model.overall);
  model::Json report = {
      {"metric", metric}, {"rows", result.model.overall.rows}, {"new", ours}, {"live", nullptr}};
  if (!result.baseline) return report;
  const double theirs = figure(result.baseline->overall);
  report["live"] = theirs;
  if ((metric == "auc" ? theirs - ours : ours - theirs) > options.gate_tolerance) {
    fail("the gate refuses it: its {} on {} is {:.6f}, and the live version's is {:.6f}", metric,
         data.name, ours, theirs);
  }
  return report;
}

}  // namespace tidemill::registry
