#pragma once

#include <functional>
#include <string_view>

#include "features/cell.h"

// Feast's FeatureRow protobuf.
namespace tidemill::features {

// Whether it starts with one of that message's fields, which no JSON object does.
bool may_be_feature_row(std::string_view bytes);

// As read_message(). Its time and its set come as the fields event_timestamp and feature_set.
void read_feature_row(std::string_view bytes,
                      const std::function<void(std::string_view name, Cell& value)>& each);

}  // namespace tidemill::features
