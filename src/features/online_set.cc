#include "features/online_set.h"

#include <xxhash.h>

#include <nlohmann/json.hpp>

#include "events/records.h"

namespace tidemill::features {
namespace {

constexpr size_t kSealBytes = OnlineStore::kSealBytes;
constexpr int64_t kOnlineFormat = 1;

uint64_t checksum(std::string_view value) {
  return XXH3_64bits(value.data() + kSealBytes, value.size() - kSealBytes);
}

}  // namespace

void seal(std::string& value) {
  const uint64_t sum = checksum(value);
  std::memcpy(value.data(), &sum, kSealBytes);
}

std::string_view unsealed(std::string_view value) {
  const uint64_t sum = value.size() > kSealBytes ? checksum(value) : 0;
  if (sum == 0 || std::memcmp(value.data(), &sum, kSealBytes) != 0) {
    throw Unavailable("the online store has a damaged value; materialize builds it anew");
  }
  return value.substr(kSealBytes);
}

Head Head::read(std::string_view value) {
  events::RecordReader reader(unsealed(value));
  if (const int64_t format = reader.number(); format != kOnlineFormat) {
    throw Unavailable(
        fmt::format("the online store has format {}, and this Tidemill reads {}; upgrade it",
                    format, kOnlineFormat));
  }
  return {std::string(reader.text()), std::string(reader.text()), reader.number(), reader.number()};
}

std::string Head::bytes() const {
  std::string value(kSealBytes, '\0');
  put_number(value, kOnlineFormat);
  put_text(value, definition);
  put_text(value, table);
  put_number(value, version);
  put_number(value, rows);
  seal(value);
  return value;
}

std::string definition_bytes(const FeatureSet& set) {
  FeatureSet bare = set;
  bare.labels.clear();
  bare.retired.clear();
  bare.table.clear();
  bare.source = {set.kind == FeatureSet::Kind::kProperties ? set.source.kind : Source::Kind::kNone};
  std::string value = std::string(kSealBytes, '\0') + bare.to_json().dump();
  seal(value);
  return value;
}

std::optional<OnlineSet> OnlineSet::load(OnlineStore& store, const std::string& full_name) {
  OnlineStore::Fetch fetch{full_name, {kHeadKey, kDefinitionKey}};
  store.fetch({&fetch, 1});
  if (fetch.values[0].empty()) return std::nullopt;
  Head head = Head::read(fetch.values[0]);
  return OnlineSet{
      std::make_shared<FeatureSet>(FeatureSet::from_json(Json::parse(unsealed(fetch.values[1])))),
      std::move(head)};
}

}  // namespace tidemill::features
