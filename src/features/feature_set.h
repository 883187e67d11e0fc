#pragma once

#include <map>
#include <string>
#include <vector>

#include "features/window.h"

namespace tidemill::features {

constexpr const char* kEventTime = "event_timestamp";
constexpr const char* kCreatedTime = "created_timestamp";
// Breaks ties between rows with equal times. Delta keeps no order.
constexpr const char* kArrival = "arrival_number";

// Where rows keep coming from.
struct Source {
  enum class Kind : uint8_t { kNone, kKafka, kEvents, kProperties };

  Kind kind = Kind::kNone;
  std::string servers;
  std::string topic;
  std::string app;
  std::string channel;
  std::string entity_type;
  // Empty for all.
  std::vector<std::string> event_names;
  // The field or property of an event that a column is taken from, unless that has its name.
  std::map<std::string, std::string> columns;
};

struct FeatureSet {
  enum class Kind : uint8_t { kRows, kWindows, kProperties, kDerived };

  // A feature that derived ones read.
  struct Input {
    std::string set;
    Field field;

    Field column() const { return {set + "__" + field.name, field.type}; }
  };

  Kind kind = Kind::kRows;
  std::string project;
  std::string name;
  std::vector<Field> entities;
  // What each row has: for windows an event's fields, and for a derived set the request's.
  std::vector<Field> features;
  // Their values are still stored, so their names keep their types.
  std::vector<Field> retired;
  // What may be asked for: the features, the windows or the derived features.
  std::vector<Field> offered;
  Windows windows;
  std::vector<Input> inputs;
  std::vector<Formula> derived;
  // In milliseconds. 0 for no limit.
  int64_t max_age = 0;
  std::map<std::string, std::string> labels;
  bool online = true;
  Source source;
  // A table that others write, and its columns of times. Empty if rows are ingested.
  std::string table;
  std::string event_column = kEventTime;
  std::string created_column = kCreatedTime;

  // Checks it. docs/formats.md has the JSON.
  static FeatureSet from_json(const Json& json);
  Json to_json() const;

  // This definition, as it follows `old`. Fails if stored rows or trained models would not fit it.
  FeatureSet following(const FeatureSet& old) const;

  // The JSON of a window or a derived feature, by its place among those offered. Otherwise empty.
  std::string definition_of(size_t place) const;
  // Entities, features and the two times.
  std::vector<Field> row_fields() const;
  std::string full_name() const { return project + "/" + name; }
};

// Of a project, a set or a column.
void check_name(std::string_view what, std::string_view name);

}  // namespace tidemill::features
