#include "cli/text_reports.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/text.h"
#include "base/units.h"
#include "cli/text_table.h"

namespace tidemill::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string figure(const Json& value) {
  return value.is_null() ? "-" : fmt::format("{:.4f}", value.get<double>());
}
std::string change(const Json& value) {
  return value.is_null() ? "-" : fmt::format("{:+.4f}", value.get<double>());
}
std::string percent(const Json& value) {
  return value.is_null() ? "-" : fmt::format("{:.1f}%", 100 * value.get<double>());
}

std::string quality_line(const Json& quality) {
  return fmt::format("auc {}  log loss {}  calibration {}\n", figure(quality["auc"]),
                     figure(quality["log_loss"]), figure(quality["calibration"]));
}

std::string slices_text(const Json& report) {
  const bool compared = report.contains("baseline");
  Rows rows = {{"slice", "rows", "auc", "log_loss", "calibration"}};
  if (compared) rows[0].insert(rows[0].end(), {"baseline auc", "baseline log_loss"});
  for (size_t i = 0; i < report["slices"].size(); ++i) {
    const Json& slice = report["slices"][i];
    rows.push_back({slice["value"].is_null() ? "(no value)" : name(slice["value"]),
                    count(slice["rows"]), figure(slice["auc"]), figure(slice["log_loss"]),
                    figure(slice["calibration"])});
    if (!compared) continue;
    const Json& other = report["baseline"]["slices"][i];
    rows.back().insert(rows.back().end(), {figure(other["auc"]), figure(other["log_loss"])});
  }
  return table(rows);
}

std::string embeddings_text(const Json& embeddings) {
  Rows rows = {{"embedding", "size", "keys", "bytes", "updater"}};
  for (const Json& embedding : embeddings) {
    rows.push_back({name(embedding["name"]), count(embedding["size"]), count(embedding["keys"]),
                    format_size(embedding["bytes"]),
                    embedding["updater"].is_null() ? "-" : name(embedding["updater"])});
  }
  return table(rows);
}

}  // namespace

std::string training_text(const Json& report) {
  std::string text = fmt::format("Trained {} on {} rows in {:.1f} s.\n", name(report["model"]),
                                 count(report["rows"]), report["seconds"].get<double>());
  text += fmt::format("Keys: {} ({} added, {} expired, {} evicted)\n", count(report["keys"]),
                      count(report["keys_added"]), count(report["keys_expired"]),
                      count(report["keys_evicted"]));
  text += "Progressive: " + quality_line(report["progressive"]);
  if (report.contains("validation")) {
    text += "Validation:  " +
            quality_line(report["validation"][report["kept_epoch"].get<size_t>() - 1]);
  }
  if (report.contains("test")) text += "Test:        " + quality_line(report["test"]);
  return text + fmt::format("Saved to {}\n", report["out"].get<std::string>());
}

std::string evaluation_text(const Json& report) {
  const bool compared = report.contains("baseline");
  Rows rows;
  if (compared) rows.push_back({"", "model", "baseline", "difference"});
  for (const char* key : {"rows", "groups"}) {
    if (report.contains(key)) rows.push_back({key, count(report[key])});
  }
  for (const char* key : {"auc", "log_loss", "calibration", "group_auc", "ndcg", "ndcg_at_10"}) {
    if (!report.contains(key)) continue;
    rows.push_back({key, figure(report[key])});
    if (!compared) continue;
    rows.back().insert(rows.back().end(),
                       {figure(report["baseline"][key]), change(report["difference"][key])});
  }
  std::string text = table(rows);
  if (compared) {
    text += fmt::format("The difference in log_loss has a standard error of {}.\n",
                        figure(report["difference"]["log_loss_standard_error"]));
  }
  if (!report["weight"].is_null()) {
    text += fmt::format("Rows are weighted by {}.\n", name(report["weight"]));
  }
  return report.contains("slices") ? text + "\n" + slices_text(report) : text;
}

std::string inspection_text(const Json& report) {
  std::string text =
      fmt::format("model    {}\nlabel    {}\n", name(report.value("module", report["model"])),
                  name(report["label"]));
  const bool is_network = report.contains("embeddings");
  if (report.contains("export")) {
    text += fmt::format("export   {} bits\nchecksum {}\n", count(report["bits"]),
                        name(report["checksum"]));
    if (!report["version"].is_null()) text += fmt::format("version  {}\n", name(report["version"]));
  } else {
    text += is_network ? fmt::format("dense    {} values\nsteps    {}\n",
                                     count(report["dense_values"]), count(report["steps"]))
                       : fmt::format("updater  {}\n", name(report["updater"]));
  }
  if (report.value("factors", 0) != 0) {
    text += fmt::format("factors  {}{}\n", count(report["factors"]),
                        report.contains("export") ? "" : ", by " + name(report["factor_updater"]));
  }
  if (!report["numeric"].empty()) {
    text += fmt::format("numeric  {}\n",
                        list_names(report["numeric"].get<std::vector<std::string>>(), SIZE_MAX));
  }
  text += fmt::format("keys     {}\nbytes    {}\n", count(report["keys"]),
                      format_size(report["bytes"]));
  if (report["waiting_keys"] != 0) {
    text += fmt::format("waiting  {}\n", count(report["waiting_keys"]));
  }

  if (is_network) text += "\n" + embeddings_text(report["embeddings"]);
  Rows features = {{"feature", "keys", "bytes", "missing", "unseen"}};
  for (const Json& feature : report["features"]) {
    const std::string owner =
        feature.contains("embedding") ? name(feature["embedding"]) + ": " : "";
    features.push_back({owner + name(feature["name"]), count(feature["keys"]),
                        format_size(feature["bytes"]), percent(feature["missing"]),
                        percent(feature["unseen"])});
  }
  Rows runs = {
      {"run", "started", "rows", "auc", "log_loss", "calibration", "added", "expired", "evicted"}};
  for (const Json& run : report["runs"]) {
    const Json& quality = run["progressive"];
    runs.push_back({count(run["run"]), name(run["started"]), count(run["rows"]),
                    figure(quality["auc"]), figure(quality["log_loss"]),
                    figure(quality["calibration"]), count(run["keys_added"]),
                    count(run["keys_expired"]), count(run["keys_evicted"])});
  }
  return text + "\n" + table(features) + "\n" + table(runs);
}

std::string export_text(const Json& report) {
  return fmt::format(
      "Exported {} to {}: {} keys, {}.\nOn {} rows, its scores are within {:.1g} of the model's.\n",
      name(report["model"]), report["out"].get<std::string>(), count(report["keys"]),
      format_size(report["bytes"]), count(report["rows_checked"]),
      report["largest_difference"].get<double>());
}

std::string publication_text(const Json& report) {
  std::string text;
  if (report.contains("gate")) {
    const Json& gate = report["gate"];
    text += fmt::format("Gate: {} {}, against {} for the live version.\n", name(gate["metric"]),
                        figure(gate["new"]), figure(gate["live"]));
  }
  const bool moved = report.value("changed", true) && !report.value("previous", Json()).is_null();
  text += fmt::format("{} is {}at version {} in {}{}.\n", name(report["name"]),
                      report.value("changed", true) ? "" : "already ", name(report["version"]),
                      report["registry"].get<std::string>(),
                      moved ? ", after " + name(report["previous"]) : "");
  return report["held"] ? text + "Publishing is held until `tidemill release`.\n" : text;
}

std::string versions_text(const Json& report) {
  if (report["models"].empty()) {
    return fmt::format("{} has no models.\n", report["registry"].get<std::string>());
  }
  Rows rows = {{"name", "version", "published", "state"}};
  std::string problems;
  for (const Json& model : report["models"]) {
    if (model.contains("problem")) {
      problems += model["problem"].get<std::string>() + "\n";
      continue;
    }
    std::string state = model["held"] ? "live, held" : "live";
    for (auto at = model["history"].rbegin(); at != model["history"].rend(); ++at) {
      rows.push_back(
          {name(model["name"]), name(at->at("version")), name(at->at("published")),
           at->contains("rolled_back") ? "rolled back" : std::exchange(state, "earlier")});
    }
  }
  return table(rows) + problems;
}

}  // namespace tidemill::cli
