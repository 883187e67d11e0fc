#pragma once

#include <memory>
#include <optional>
#include <string>

#include "features/feature_set.h"
#include "features/online_store.h"

// What the online store has of a set besides its entities.
namespace tidemill::features {

constexpr const char* kHeadKey = "head";
constexpr const char* kDefinitionKey = "definition";

// Puts the checksum into the first bytes, which are kept free for it.
void seal(std::string& value);
// What follows the checksum. Fails if that is wrong.
std::string_view unsealed(std::string_view value);
inline std::string seal_of(std::string_view value) {
  return std::string(value.substr(0, OnlineStore::kSealBytes));
}

// How far the store has followed the set's Delta table.
struct Head {
  // The seal of the definition.
  std::string definition;
  // Delta's id of the table. Empty if there is none to follow.
  std::string table;
  // All commits up to this one, and so many rows of the next.
  int64_t version = -1;
  int64_t rows = 0;

  static Head read(std::string_view value);
  std::string bytes() const;
};

// The definition without what the online store does not depend on, sealed.
std::string definition_bytes(const FeatureSet& set);

struct OnlineSet {
  // As the entities were written with it.
  std::shared_ptr<const FeatureSet> set;
  Head head;

  static std::optional<OnlineSet> load(OnlineStore& store, const std::string& full_name);
};

}  // namespace tidemill::features
