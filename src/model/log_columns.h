#pragma once

#include <array>
#include <string>
#include <vector>

namespace tidemill::model {

// What a server's log has beside the features. None of it is known when a row is scored.
constexpr std::array<std::string_view, 6> kLogColumns = {
    "request_id", "request_row", "time", "model_version", "score", "served_rank"};

// In a log, a feature keeps its name, and the log's own column of that name gets this in front.
constexpr std::string_view kLogPrefix = "log_";

// Those of `columns` that are a server's own, if they are the columns of its log.
std::vector<std::string> log_columns_among(const std::vector<std::string>& columns);

}  // namespace tidemill::model
