#include "features/feature_set.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/text.h"

namespace tidemill::features {
namespace {

using SetKind = FeatureSet::Kind;

constexpr int kDefinitionFormat = 1;
constexpr std::array<std::string_view, 4> kSources = {"", "kafka", "events", "properties"};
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
  if (set.entities.empty() && set.kind != SetKind::kDerived) fail("it needs an entity");
  if (set.offered.empty()) fail("it needs a feature");
  if (set.entities.size() + std::max(set.features.size(), set.offered.size()) > kMaxFields) {
    fail("it has over {} columns", kMaxFields);
  }
  for (const Field& entity : set.entities) {
    if (entity.type.is_list) fail("the entity {} cannot be a list", quote(entity.name));
  }
  // Delta's names ignore case.
  std::set<std::string> taken = {kEventTime, kCreatedTime, kArrival, kChanged, "feature_set"};
  for (const auto* fields : {&set.entities, &set.features, &set.retired}) {
    for (const Field& field : *fields) {
      if (!taken.insert(lower(field.name)).second) {
        fail("the name {} is reserved, or is used twice", quote(field.name));
      }
    }
  }
}

Source source_in(const Json& json) {
  const auto* const kind = std::ranges::find(kSources, json.at("kind").get<std::string>());
  if (kind == kSources.end()) fail("there is no source of the kind {}", json.at("kind").dump());
  Source source{static_cast<Source::Kind>(kind - kSources.begin())};
  if (source.kind == Source::Kind::kKafka) {
    source.servers = json.at("servers");
    source.topic = json.at("topic");
    // librdkafka would take a caret for the start of a pattern.
    if (source.servers.empty() || source.topic.empty() || source.topic[0] == '^') {
      fail("its source needs servers, and the name of a topic");
    }
    return source;
  }
  source.app = json.at("app");
  source.channel = json.at("channel");
  source.entity_type = json.at("entity_type");
  source.event_names = json.at("event_names");
  source.columns = json.at("columns");
  return source;
}

Json source_json(const Source& source) {
  const std::string_view kind = kSources.at(static_cast<size_t>(source.kind));
  if (source.kind == Source::Kind::kNone) return {};
  if (source.kind == Source::Kind::kKafka) {
    return {{"kind", kind}, {"servers", source.servers}, {"topic", source.topic}};
  }
  return {{"kind", kind},
          {"app", source.app},
          {"channel", source.channel},
          {"entity_type", source.entity_type},
          {"event_names", source.event_names},
          {"columns", source.columns}};
}

// Calls `add` with each feature's name and definition.
template <class Add>
void each_definition(const Json& definitions, Add add) {
  for (const auto& [name, definition] : definitions.get_ref<const Json::object_t&>()) {
    check_name("a feature", name);
    try {
      add(name, definition);
    } catch (const Error& error) {
      fail("{}: {}", name, error.what());
    }
  }
}

void read_offered(const Json& json, FeatureSet& set) {
  std::vector<Field> fields = set.row_fields();
  // The created time.
  fields.pop_back();
  if (set.kind == SetKind::kDerived) {
    for (const auto& [reference, type] : json.at("inputs").items()) {
      const size_t colon = reference.find(':');
      set.inputs.push_back(
          {reference.substr(0, colon),
           {reference.substr(colon + 1), ValueType::named(type.get<std::string>())}});
      fields.push_back(set.inputs.back().column());
    }
    each_definition(json.at("derived"), [&](const std::string& name, const Json& tree) {
      set.offered.push_back({name, set.derived.emplace_back(tree, fields).type()});
      if (set.offered.back().type == kTime) fail("a feature cannot be a time");
    });
  } else if (set.kind == SetKind::kWindows) {
    each_definition(json.at("windows"), [&](const std::string& name, const Json& definition) {
      set.windows.add(name, definition, fields);
      set.offered.push_back(set.windows.list.back().field);
    });
  } else {
    set.offered = set.features;
  }
  for (size_t i = 0; set.kind == SetKind::kProperties && i < set.features.size(); ++i) {
    set.windows.add_property(set.features[i], 1000 * set.max_age, fields);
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
    if (const int format = json.value("format", kDefinitionFormat); format != kDefinitionFormat) {
      fail("it has format {}, and this Tidemill reads {}; upgrade it", format, kDefinitionFormat);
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
    set.online = json.value("online", true);
    if (const Json source = json.value("source", Json()); !source.is_null()) {
      set.source = source_in(source);
      if (!set.table.empty()) fail("it cannot have both a table and a source");
    }
    const bool of_properties = set.source.kind == Source::Kind::kProperties;
    set.kind = json.contains("derived")   ? SetKind::kDerived
               : json.contains("windows") ? SetKind::kWindows
               : of_properties            ? SetKind::kProperties
                                          : SetKind::kRows;
    if (of_properties && (set.kind != SetKind::kProperties || set.entities.size() != 1)) {
      fail("properties are the source only of a FeatureSet with one entity");
    }
    read_offered(json, set);
    check_fields(set);
    return set;
  } catch (const std::exception& error) {
    fail("the feature set {}: {}", quote(set.name), error.what());
  }
}

Json FeatureSet::to_json() const {
  Json json = {{"format", kDefinitionFormat},
               {"project", project},
               {"name", name},
               {"entities", types_of(entities)},
               {"features", types_of(features)},
               {"retired", types_of(retired)},
               {"max_age_ms", max_age},
               {"labels", labels},
               {"online", online},
               {"source", source_json(source)},
               {"table", table.empty() ? Json()
                                       : Json{{"path", table},
                                              {kEventTime, event_column},
                                              {kCreatedTime, created_column}}}};
  if (kind == SetKind::kDerived) json["inputs"] = Json::object();
  for (const Input& input : inputs) {
    json["inputs"][input.set + ":" + input.field.name] = input.field.type.name();
  }
  for (size_t i = 0; i < offered.size() && !definition_of(i).empty(); ++i) {
    json[kind == SetKind::kDerived ? "derived" : "windows"][offered[i].name] =
        Json::parse(definition_of(i));
  }
  return json;
}

FeatureSet FeatureSet::following(const FeatureSet& old) const {
  if (kind != old.kind) fail("{} is another kind of set; make one with another name", quote(name));
  for (size_t i = 0; i < offered.size(); ++i) {
    const auto had = std::ranges::find(old.offered, offered[i].name, &Field::name);
    if (had != old.offered.end() &&
        definition_of(i) != old.definition_of(had - old.offered.begin())) {
      fail("{}:{} cannot change, since models may rely on it; add a feature with another name",
           name, offered[i].name);
    }
  }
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

std::string FeatureSet::definition_of(size_t place) const {
  if (kind == SetKind::kDerived) return derived[place].text();
  return kind == SetKind::kWindows ? windows.list[place].definition : "";
}

std::vector<Field> FeatureSet::row_fields() const {
  std::vector<Field> fields = entities;
  fields.insert(fields.end(), features.begin(), features.end());
  if (kind == SetKind::kProperties) fields.push_back({kChanged, {ValueType::Item::kString, true}});
  fields.push_back({kEventTime, kTime, true});
  fields.push_back({kCreatedTime, kTime});
  return fields;
}

}  // namespace tidemill::features
