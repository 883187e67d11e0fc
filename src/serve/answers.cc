#include "serve/answers.h"

#include <fmt/compile.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <nlohmann/json.hpp>

#include "model/model_json.h"

namespace tidemill::serve {
namespace {

// The shortest text that reads back as the same float.
void append_score(float score, fmt::memory_buffer& out) {
  std::array<char, 24> text{};
  out.append(text.data(), std::to_chars(text.data(), text.data() + text.size(), score).ptr);
}

void append(std::string_view text, fmt::memory_buffer& out) { out.append(text); }

}  // namespace

std::vector<uint32_t> best_first(std::span<const float> scores, std::optional<size_t> top) {
  // The bits of floats from 0 up are in their order.
  std::vector<uint64_t> order(scores.size());
  for (uint32_t row = 0; row < order.size(); ++row) {
    order[row] = uint64_t{~std::bit_cast<uint32_t>(scores[row] + 0.0F)} << 32 | row;
  }
  const auto end = order.begin() + std::min(top.value_or(order.size()), order.size());
  std::nth_element(order.begin(), end, order.end());
  std::sort(order.begin(), end);
  return {order.begin(), end};
}

std::string answer_text(Task task, const Request& request, const ScoredRows& scored,
                        std::string_view id) {
  fmt::memory_buffer out;
  append(task == Task::kScore ? R"({"scores":[)" : R"({"ranking":[)", out);
  for (int64_t row = 0; task == Task::kScore && row < request.count; ++row) {
    if (row > 0) out.push_back(',');
    append_score(scored.scores[request.first + row], out);
  }
  for (const uint32_t row : scored.ranking) {
    if (row != scored.ranking.front()) out.push_back(',');
    fmt::format_to(fmt::appender(out), FMT_COMPILE(R"({{"index":{},"score":)"), row);
    append_score(scored.scores[row], out);
    out.push_back('}');
  }
  fmt::format_to(fmt::appender(out), FMT_COMPILE(R"(],"version":"{}","request_id":"{}")"),
                 scored.model->version, id);
  if (!request.ignored.empty()) append(R"(,"ignored":)" + model::to_text(request.ignored), out);
  out.push_back('}');
  return fmt::to_string(out);
}

}  // namespace tidemill::serve
