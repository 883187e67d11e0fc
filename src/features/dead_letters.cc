#include "features/dead_letters.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <arrow/util/base64.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/times.h"
#include "expr/kernels.h"

namespace tidemill::features {
namespace {

using Item = ValueType::Item;

const std::vector<Field> kFields = {{"timestamp", kTime},
                                    {"job_name"},
                                    {"project"},
                                    {"feature_set"},
                                    {"transform_name"},
                                    {"payload"},
                                    {"payload_is_base64", {Item::kBool}},
                                    {"error_message"},
                                    {"origin"},
                                    {kArrival, {Item::kInt64}},
                                    {"kafka_topic"},
                                    {"kafka_partition", {Item::kInt32}},
                                    {"kafka_offset", {Item::kInt64}}};

std::string transform_of(bool from_text, bool live) {
  return fmt::format("validate{}{}", from_text ? "_text" : "", live ? "_live" : "");
}

// A file's name or a message may quote bytes that are no text.
Cell text(std::string value) {
  if (is_utf8(value)) return {Cell::Kind::kText, std::move(value)};
  return {Cell::Kind::kText,
          Json::parse(Json(std::move(value)).dump(-1, ' ', false, Json::error_handler_t::replace))};
}

Cell number(int64_t value) { return Cell::of({Item::kInt64}, value); }

}  // namespace

std::shared_ptr<arrow::Schema> dead_letter_schema() { return schema_of(kFields); }

Rows dead_letters(const FeatureSet& set, const std::string& job, const Arrivals& arrivals) {
  RowBuilder letters(kFields);
  const int64_t now = 1000 * time_now();
  for (const Rejected& each : arrivals.checked.rejected) {
    if (each.problem.empty()) continue;
    const bool binary = !is_utf8(each.payload) || each.payload.find('\0') != std::string::npos;
    const Arrivals::Origin origin = arrivals.origin(each.row);
    letters.add({number(now), text(job), text(set.project), text(set.name),
                 text(transform_of(arrivals.from_text, !arrivals.times.empty())),
                 text(binary ? arrow::util::base64_encode(each.payload) : each.payload),
                 number(binary ? 1 : 0), text(each.problem), text(origin.text),
                 number(arrivals.numbers[each.row]),
                 origin.partition ? text(set.source.topic) : Cell(),
                 origin.partition ? number(*origin.partition) : Cell(),
                 origin.partition ? number(origin.offset) : Cell()});
  }
  return letters.finish();
}

std::vector<Arrivals> revive(const io::Batch& letters, const Validator& validator) {
  const auto texts = [&](const char* name) {
    return std::static_pointer_cast<arrow::LargeStringArray>(
        expr::convert(letters.column(name), arrow::large_utf8()).make_array());
  };
  const auto payloads = texts("payload");
  const auto transforms = texts("transform_name");
  const auto origins = texts("origin");
  const arrow::BooleanArray encoded(letters.column("payload_is_base64")->data());
  const arrow::Int64Array numbers(letters.column(kArrival)->data());
  const arrow::Int32Array partitions(letters.column("kafka_partition")->data());
  const arrow::Int64Array offsets(letters.column("kafka_offset")->data());
  std::vector<Arrivals> groups;
  for (const int way : {0, 1, 2, 3}) {
    Arrivals& group = groups.emplace_back(Arrivals{.from_text = way % 2 == 1});
    const bool live = way >= 2;
    std::vector<std::string> messages;
    std::vector<Arrivals::Origin> places;
    for (int64_t row = 0; row < letters.size(); ++row) {
      if (transforms->GetView(row) != transform_of(group.from_text, live)) continue;
      std::string& payload = messages.emplace_back(payloads->GetView(row));
      if (encoded.Value(row)) {
        payload = unwrap(arrow::util::base64_decode(payload), "a dead letter");
      }
      group.numbers.push_back(numbers.Value(row));
      places.push_back({origins->GetString(row), partitions[row], offsets[row].value_or(0)});
    }
    // No online read has seen them before now.
    if (live) group.times.assign(messages.size(), 1000 * time_now());
    group.checked = validator.check_messages(
        std::vector<std::string_view>(messages.begin(), messages.end()), group.from_text);
    group.origin = [places = std::move(places)](int64_t row) { return places[row]; };
  }
  return groups;
}

}  // namespace tidemill::features
