#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "serve/request_reader.h"
#include "serve/scored_rows.h"

namespace tidemill::serve {

// The positions of the `top` highest scores. Ties keep their order.
std::vector<uint32_t> best_first(std::span<const float> scores, std::optional<size_t> top);

// JSON. The version and `id` must need no escaping.
std::string answer_text(Task task, const Request& request, const ScoredRows& scored,
                        std::string_view id);

}  // namespace tidemill::serve
