#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/predictor.h"

namespace tidemill::registry {

using model::Json;

constexpr size_t kMaxHistory = 100;

// One publication.
struct Release {
  std::string version;
  // The export's folder, ending in "/". A folder registry has it relative to the entry.
  std::string path;
  // As Generation::checksum(). Empty if another program published it.
  std::string checksum;
  // Times. The second is empty unless it was.
  std::string published;
  std::string rolled_back;

  bool operator==(const Release&) const = default;
};

// All that a registry knows of one name.
struct Entry {
  std::string name;
  // No publishing, since a rollback.
  bool held = false;
  // Oldest first. At least one has not been rolled back.
  std::vector<Release> history;

  // The live one, then those that rollbacks would return to.
  std::vector<Release> standing() const;
  Release live() const { return standing().front(); }
};

bool is_name(std::string_view name);
void check_name(std::string_view name);

// Numbers within them count by value: v10 is later than v9.
bool is_later(const std::string& version, const std::string& than);

Json entry_to_json(const Entry& entry);
// `source` names it in errors.
Entry parse_entry(std::string_view text, const std::string& name, std::string_view source);

}  // namespace tidemill::registry
