#include "cli/event_reports.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/text_table.h"

namespace tidemill::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string allowed(const Json& key) {
  const auto names = key["events"].get<std::vector<std::string>>();
  return names.empty() ? "all events" : "only " + list_names(names);
}

}  // namespace

std::string new_key_text(const Json& report) {
  return fmt::format("App {}: key {}, for {}. It cannot be shown again.\naccessKey {}\n",
                     name(report["app"]), name(report["keyId"]), allowed(report),
                     report["accessKey"].get<std::string>());
}

std::string apps_text(const Json& report) {
  std::string text;
  for (const Json& app : report["apps"]) {
    text += fmt::format("{}: {} events", name(app["name"]), count(app["events"]));
    text += app["wholeFrom"].is_null() ? "\n" : ", whole from " + name(app["wholeFrom"]) + "\n";
    for (const Json& channel : app["channels"]) {
      text += fmt::format("  channel {}: {} of them\n", name(channel["name"]),
                          count(channel["events"]));
    }
    if (const Json& cleans = app["cleans"]; !cleans.empty()) {
      text += fmt::format("  cleans to undo: {}, from {} to {}\n", cleans.size(),
                          name(cleans.front()), name(cleans.back()));
    }
    for (const Json& key : app["keys"]) {
      text += fmt::format("  key {}, made {}: {}\n", name(key["keyId"]), name(key["created"]),
                          allowed(key));
    }
  }
  return text.empty() ? "There are no apps.\n" : text;
}

std::string deletion_text(const Json& report) {
  const std::string part = report.contains("keyId") ? "key " + name(report["keyId"]) + " of "
                           : report["channel"].is_null()
                               ? ""
                               : "channel " + name(report["channel"]) + " of ";
  return fmt::format("Deleted {}{}\n", part, name(report["app"]));
}

std::string import_text(const Json& report) {
  const Json& known = report["already_there"];
  return fmt::format("Imported {} events into {}{}\n", count(report["imported"]),
                     name(report["app"]),
                     known == 0 ? "" : "; it had the ids of " + count(known) + " more already");
}

std::string clean_text(const Json& report) {
  const bool dry = report["dry_run"];
  Rows rows;
  if (!report["cutoff"].is_null()) {
    rows.push_back({"  at or before " + name(report["cutoff"]), count(report["expired"])});
  }
  rows.push_back({"  exact copies", count(report["exact_copies"])});
  rows.push_back({"  repeats at another time", count(report["repeats"])});
  rows.push_back({"  property events, compressed into " + count(report["summaries"]),
                  count(report["compressed"])});
  return fmt::format("{}: {} events {} {}. {}:\n{}", name(report["app"]), count(report["before"]),
                     dry ? "would become" : "became", count(report["after"]),
                     dry ? "These would go" : "These went", table(rows));
}

std::string undo_text(const Json& report) {
  return fmt::format("{}: restored {} events from the clean of {}\n", name(report["app"]),
                     count(report["restored"]), name(report["cleaned_at"]));
}

}  // namespace tidemill::cli
