#include "registry/publishing.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "base/times.h"
#include "model/export.h"
#include "model/exported_model.h"
#include "model/scorer.h"

namespace tidemill::registry {
namespace {

// `edit` returns false to leave the entry as it is. A new entry comes to it without a history.
Entry change(Store& store, const std::string& name, const Addition* addition,
             const std::function<bool(Entry&)>& edit) {
  constexpr int kAttempts = 100;
  check_name(name);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const Stored stored = store.read(name);
    if (!stored.entry && addition == nullptr) fail("{} has no model {}", store.name(), quote(name));
    Entry entry = stored.entry.value_or(Entry{name});
    if (!edit(entry) || store.replace(entry, stored.revision, addition)) return entry;
  }
  fail("others keep changing {} in {}; try again", quote(name), store.name());
}

Json report_of(const Store& store, const Entry& entry) {
  return {{"name", entry.name},
          {"version", entry.live().version},
          {"path", store.folder_of(entry.name, entry.live()).name()},
          {"held", entry.held},
          {"registry", store.name()}};
}

void require_turn(const Entry& entry, const std::string& version, bool force) {
  const std::string live = entry.live().version;
  if (entry.held) {
    fail("{} is held at version {} since a rollback; to publish again, release it first",
         quote(entry.name), live);
  }
  if (force || is_later(version, live)) return;
  if (version == live) {
    fail("version {} of {} is live with another export; choose a later version, or force it", live,
         quote(entry.name));
  }
  fail("version {} of {} is live, and {} is not later; to replace it all the same, force it", live,
       quote(entry.name), version);
}

}  // namespace

Json publish(Store& store, const io::Location& exported, const io::Dataset* gate,
             const PublishOptions& options, model::GraphCompiler compile, Progress& progress) {
  check_name(options.name);
  const int threads = thread_count(options.threads);
  const model::Generation generation =
      options.checksum ? model::Generation::with_checksum(exported, *options.checksum)
                       : model::Generation(exported);
  const Addition addition{generation, in_range("keep", options.keep, 2, kMaxHistory)};
  const auto candidate = model::read_export(generation, compile, threads);
  candidate->check_sample(*candidate->make_scorer(1));
  const std::string version = options.version.value_or(candidate->version);
  if (!options.version && version.empty()) fail("give a version, since the export has none");
  model::check_version(version);

  Json details;
  const auto check_gate = [&](const Entry& entry) {
    if (details.contains("gate") && !gate->repeatable) fail("another version was just published");
    std::shared_ptr<model::Predictor> live;
    try {
      if (!entry.history.empty()) {
        live = model::read_export(store.generation_of(entry.name, entry.live()), compile, threads);
      }
    } catch (const Error& error) {
      fail("the gate cannot read the live version: {}", error.what());
    }
    details["gate"] = pass_gate(*candidate, live.get(), *gate, options, progress);
  };
  const Entry published = change(store, options.name, &addition, [&](Entry& entry) {
    const Release live = entry.history.empty() ? Release() : entry.live();
    const bool again = live.version == version && live.checksum == candidate->checksum;
    details["previous"] = entry.history.empty() ? Json() : Json(live.version);
    details["changed"] = !again;
    if (again && !options.force) return false;
    if (!entry.history.empty()) require_turn(entry, version, options.force);
    if (gate != nullptr && !again) check_gate(entry);
    if (again) std::erase(entry.history, live);
    entry.history.push_back({version, "", candidate->checksum, utc_now()});
    if (entry.history.size() > kMaxHistory) entry.history.erase(entry.history.begin());
    return true;
  });
  Json report = report_of(store, published);
  report.update(details);
  return report;
}

Json rollback(Store& store, const std::string& name, const std::optional<std::string>& version,
              bool force) {
  std::string left;
  const Entry rolled_back = change(store, name, nullptr, [&](Entry& entry) {
    const std::vector<Release> standing = entry.standing();
    left = standing[0].version;
    const auto target = std::find_if(
        standing.begin() + 1, standing.end(),
        [&](const Release& each) { return each.version == version.value_or(each.version); });
    if (target == standing.end()) {
      fail("{} has no version {}before {}", quote(name), version ? printable(*version) + " " : "",
           left);
    }
    try {
      // Sizes alone, since this is done in a hurry. Servers verify every byte.
      if (!force) {
        const model::Generation before = store.generation_of(name, *target);
        for (const model::StoredFile& file : before.files()) before.file(file.name);
      }
    } catch (const Error& error) {
      fail(
          "cannot return to version {}, whose files are gone or damaged; name an earlier version, "
          "or publish one by force ({})",
          target->version, error.what());
    }
    for (const Release& later : std::span(standing.begin(), target)) {
      std::find(entry.history.rbegin(), entry.history.rend(), later)->rolled_back = utc_now();
    }
    entry.held = true;
    return true;
  });
  Json report = report_of(store, rolled_back);
  report["previous"] = left;
  return report;
}

Json release(Store& store, const std::string& name) {
  return report_of(store, change(store, name, nullptr,
                                 [](Entry& entry) { return std::exchange(entry.held, false); }));
}

Json versions(Store& store, const std::optional<std::string>& name) {
  Listing listing;
  if (name) {
    listing[*name] = {change(store, *name, nullptr, [](Entry&) { return false; })};
  } else {
    listing = store.watch();
  }
  Json models = Json::array();
  for (const auto& [listed_name, listed] : listing) {
    if (!listed.entry) {
      models.push_back({{"name", listed_name}, {"problem", listed.problem}});
      continue;
    }
    models.push_back(report_of(store, *listed.entry));
    models.back().erase("registry");
    models.back()["history"] = entry_to_json(*listed.entry)["history"];
  }
  return {{"registry", store.name()}, {"models", std::move(models)}};
}

}  // namespace tidemill::registry
