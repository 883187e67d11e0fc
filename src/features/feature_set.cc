#include "features/feature_set.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/text.h"

namespace tidemill::features {
namespace {

constexpr int kFormat = 1;
constexpr size_t kMaxFields = 4096;

std::vector<Field> fields_in(const Json& types, bool required) {
  std::vector<Field> fields;
  for (const auto& [name, type] : types.get_ref<const Json::object_t&>()) {
    check_name("a column", name);
    fields.push_back({name, ValueType::named(type.get<std::string>()), required});
  }
  return fields;
}

Json types_of(const std::vector<Field>& fields) {
  Json types = Json::object();
  for (const Field& field : fields) types[field.name] = field.type.name();
  return types;
}

void check_fields(const FeatureSet& set) {
  if (set.entities.empty()) fail("it needs an entity");
  if (set.features.empty()) fail("it needs a feature");
  if (set.entities.size() + set.features.size() > kMaxFields) {
    fail("it has over {} columns", kMaxFields);
  }
  for (const Field& entity : set.entities) {
    if (entity.type.is_list) fail("the entity {} cannot be a list", quote(entity.name));
  }
  // Delta's names ignore case.
  std::set<std::string> taken = {kEventTime, kCreatedTime, kArrival, "feature_set"};
  for (const auto* fields : {&set.entities, &set.features, &set.retired}) {
    for (const Field& field : *fields) {
      if (!taken.insert(lower(field.name)).second) {
        fail("the name {} is reserved, or is used twice", quote(field.name));
      }
    }
  }
}

}  // namespace

void check_name(std::string_view what, std::string_view name) {
  if (!is_identifier(name) || name.front() == '_' || name.size() > 128) {
    fail("the name of {} is a letter and up to 127 letters, digits and _, not {}", what,
         quote(name));
  }
}

FeatureSet FeatureSet::from_json(const Json& json) {
  FeatureSet set;
  try {
    set.name = json.at("name");
    set.project = json.at("project");
    check_name("a feature set", set.name);
    check_name("a project", set.project);
    if (const int format = json.value("format", kFormat); format != kFormat) {
      fail("it has format {}, and this Tidemill reads {}; upgrade it", format, kFormat);
    }
    set.entities = fields_in(json.at("entities"), true);
    set.features = fields_in(json.at("features"), false);
    set.retired = fields_in(json.value("retired", Json::object()), false);
    set.max_age = json.at("max_age_ms");
    set.labels = json.at("labels");
    if (const Json table = json.value("table", Json()); !table.is_null()) {
      set.table = table.at("path");
      set.event_column = table.at(kEventTime);
      set.created_column = table.at(kCreatedTime);
    }
    if (set.max_age < 0 || set.max_age > INT64_MAX / 4000) fail("max_age is out of range");
    check_fields(set);
    return set;
  } catch (const std::exception& error) {
    fail("the feature set {}: {}", quote(set.name), error.what());
  }
}

Json FeatureSet::to_json() const {
  return {{"format", kFormat},
          {"project", project},
          {"name", name},
          {"entities", types_of(entities)},
          {"features", types_of(features)},
          {"retired", types_of(retired)},
          {"max_age_ms", max_age},
          {"labels", labels},
          {"table", table.empty() ? Json()
                                  : Json{{"path", table},
                                         {kEventTime, event_column},
                                         {kCreatedTime, created_column}}}};
}

FeatureSet FeatureSet::following(const FeatureSet& old) const {
  if (!std::ranges::is_permutation(entities, old.entities)) {
    fail("the entities of {} are {}, and cannot change; make a set with another name", quote(name),
         types_of(old.entities).dump());
  }
  FeatureSet next = *this;
  next.entities = old.entities;
  next.retired.clear();
  for (const auto* fields : {&old.features, &old.retired}) {
    for (const Field& field : *fields) {
      const auto kept = std::ranges::find(features, field.name, &Field::name);
      if (kept == features.end()) {
        next.retired.push_back(field);
      } else if (kept->type != field.type) {
        fail("{}:{} is {}, and cannot become {}; add a feature with another name", name, field.name,
             field.type.name(), kept->type.name());
      }
    }
  }
  return from_json(next.to_json());
}

std::vector<Field> FeatureSet::row_fields() const {
  std::vector<Field> fields = entities;
  fields.insert(fields.end(), features.begin(), features.end());
  fields.push_back({kEventTime, kTime, true});
  fields.push_back({kCreatedTime, kTime});
  return fields;
}

}  // namespace tidemill::features
