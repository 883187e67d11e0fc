#pragma once

#include <span>
#include <string>

#include "events/records.h"
#include "features/cell.h"

// Values as the online store keeps them. docs/formats.md has the layout.
namespace tidemill::features {

// `values` is of that type.
void put_value(std::string& bytes, const arrow::Array& values, int64_t row, ValueType type);
// In the place of an event's value that does not count.
void put_absent(std::string& bytes);

void read_value(events::RecordReader& reader, ValueType type, Cell& into);
Cell cell_at(const arrow::Array& values, int64_t row, ValueType type);

// An entity's key is its values, each put with this, and then finished.
void put_key(std::string& key, const Cell& value, ValueType type);
void finish_key(std::string& key);

}  // namespace tidemill::features
