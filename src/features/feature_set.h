#pragma once

#include <map>
#include <string>
#include <vector>

#include "events/event.h"
#include "features/value_type.h"

namespace tidemill::features {

using events::Json;

constexpr const char* kEventTime = "event_timestamp";
constexpr const char* kCreatedTime = "created_timestamp";
// Breaks ties between rows with equal times. Delta keeps no order.
constexpr const char* kArrival = "arrival_number";

struct FeatureSet {
  std::string project;
  std::string name;
  std::vector<Field> entities;
  std::vector<Field> features;
  // Their values are still stored, so their names keep their types.
  std::vector<Field> retired;
  // In milliseconds. 0 for no limit.
  int64_t max_age = 0;
  std::map<std::string, std::string> labels;
  // A table that others write, and its columns of times. Empty if rows are ingested.
  std::string table;
  std::string event_column = kEventTime;
  std::string created_column = kCreatedTime;

  // Checks it. docs/formats.md has the JSON.
  static FeatureSet from_json(const Json& json);
  Json to_json() const;

  // This definition, as it follows `old`. Fails if stored rows would no longer fit.
  FeatureSet following(const FeatureSet& old) const;

  // Entities, features and the two times.
  std::vector<Field> row_fields() const;
};

// Of a project, a set or a column.
void check_name(std::string_view what, std::string_view name);

}  // namespace tidemill::features
