#include "features/plan.h"

#include <arrow/type.h>
#include <xxhash.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>

#include "base/text.h"

namespace tidemill::features {
namespace {

constexpr size_t kMostReferences = 10'000;

size_t feature_named(const FeatureSet& set, std::string_view name) {
  const auto found = std::ranges::find(set.offered, name, &Field::name);
  if (found == set.offered.end()) {
    fail("{} has no feature {}; it has: {}", quote(set.name), quote(name),
         list_names(schema_of(set.offered)->field_names()));
  }
  return found - set.offered.begin();
}

}  // namespace

Plan::Plan(const std::vector<std::string>& references, bool full_names, const Finder& find) {
  if (references.empty()) fail("no features were asked for");
  if (references.size() > kMostReferences) fail("over {} features were asked for", kMostReferences);
  std::unordered_map<std::string, size_t> parts_by_column;
  for (const std::string& reference : references) {
    const size_t colon = reference.find(':');
    if (colon == std::string::npos) {
      fail("a feature is named as set:feature, and not {}", quote(reference));
    }
    const size_t part = part_named(reference.substr(0, colon), find);
    const FeatureSet& set = *parts[part].set;
    const std::string_view wanted = std::string_view(reference).substr(colon + 1);
    const size_t first = wanted == "*" ? 0 : feature_named(set, wanted);
    for (size_t i = first; i < (wanted == "*" ? set.offered.size() : first + 1); ++i) {
      std::string name = full_names ? set.name + "__" + set.offered[i].name : set.offered[i].name;
      const auto [other, is_new] = parts_by_column.emplace(name, part);
      if (other->second != part) {
        fail("two columns would be named {}; use full_feature_names", quote(name));
      }
      if (is_new) outputs.push_back({std::move(name), add(part, i, find)});
    }
  }
  for (Output& output : outputs) output.meaning = meaning_of(output.place);
}

uint32_t Plan::meaning_of(Place place) const {
  const Part& part = parts[place.part];
  const size_t feature = part.features[place.slot];
  const std::string definition = part.set->definition_of(feature);
  uint32_t meaning = definition.empty() ? 0 : XXH3_64bits(definition.data(), definition.size());
  for (const auto& [column, input] : part.inputs) {
    if (part.set->derived[feature].uses(column.name)) meaning += meaning_of(input);
  }
  return meaning;
}

size_t Plan::part_named(const std::string& name, const Finder& find) {
  const auto found =
      std::ranges::find_if(parts, [&](const Part& part) { return part.set->name == name; });
  if (found != parts.end()) return found - parts.begin();
  Part part{find(name)};
  part.needs = part.set->entities;
  for (Field& key : part.needs) key.required = false;
  parts.push_back(std::move(part));
  return parts.size() - 1;
}

Plan::Place Plan::add(size_t part, size_t feature, const Finder& find) {
  const size_t slot =
      std::ranges::find(parts[part].features, feature) - parts[part].features.begin();
  if (slot < parts[part].features.size()) return {part, slot};
  parts[part].features.push_back(feature);
  const FeatureSet& set = *parts[part].set;
  if (set.kind != FeatureSet::Kind::kDerived) return {part, slot};
  const Formula& formula = set.derived[feature];
  for (const Field& field : set.features) {
    if (formula.uses(field.name) && std::ranges::count(parts[part].needs, field) == 0) {
      parts[part].needs.push_back(field);
    }
  }
  for (const FeatureSet::Input& input : set.inputs) {
    const Field column = input.column();
    const auto is_this = [&](const auto& added) { return added.first == column; };
    if (!formula.uses(column.name) || std::ranges::any_of(parts[part].inputs, is_this)) continue;
    const size_t from = part_named(input.set, find);
    const FeatureSet& other = *parts[from].set;
    const size_t read = feature_named(other, input.field.name);
    if (other.kind == FeatureSet::Kind::kDerived) {
      fail("{} cannot read {}, which is derived too", quote(set.name), quote(other.name));
    }
    if (other.offered[read].type != column.type) {
      fail("{}:{} has changed its type; apply {} again", other.name, input.field.name, set.name);
    }
    const Place place = add(from, read, find);
    parts[part].inputs.emplace_back(column, place);
  }
  return {part, slot};
}

std::string Plan::note_of(const Output& output) const {
  const Part& part = parts[output.place.part];
  std::set<std::string> needs;
  for (const Field& field : part.needs) needs.insert(field.name);
  for (const auto& [column, place] : part.inputs) {
    for (const Field& key : parts[place.part].needs) needs.insert(key.name);
  }
  return Json{{"project", part.set->project},
              {"feature", part.set->name + ":" + field(output.place).name},
              {"meaning", output.meaning},
              {"needs", needs}}
      .dump();
}

}  // namespace tidemill::features
