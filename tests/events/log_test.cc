#include "events/log.h"

#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "base/atomic_file.h"
#include "base/spill.h"
#include "events/cleaner.h"
#include "events/event_reader.h"
#include "events/finder.h"
#include "events/writing.h"
#include "support/testing.h"

namespace tidemill::events {
namespace {

class LogTest : public testing::Test {
 public:
  LogTest() { new_app(store, "app", {}); }
  ~LogTest() override { std::filesystem::remove_all(folder); }

  void insert(const Json& events) { insert_events(store, {"app"}, events.dump(), ids); }
  int64_t log() { return log_id(*store.connect(), {"app"}); }

  std::vector<std::string> found_ids(const Filter& filter, size_t limit, bool reversed) {
    std::vector<std::string> all;
    for (const Found& found : finder.find(*store.connect(), log(), filter, limit, reversed)) {
      all.push_back(Json::parse(found.json)["eventId"]);
    }
    return all;
  }

  std::string folder = testing::TempDir() + random_suffix();
  Store store{folder + "/events.db", 4};
  IdIndexes ids;
  Finder finder;
  Progress progress;
};

Json view(int id) {
  return {{"event", "view"},
          {"entityType", "user"},
          {"entityId", id % 7},
          {"eventId", id},
          {"eventTime", fmt::format("20{:02}-01-01T00:00Z", id * 37 % 50)}};
}

// One finder and one index live through every kind of change, as a server's do.
TEST_F(LogTest, CachesFollowEveryChange) {
  std::vector<int> expected;
  uint32_t random = 1;
  const auto draw = [&](int below) {
    return static_cast<int>((random = random * 69069 + 1) >> 8) % below;
  };
  const auto year = [](int id) { return id * 37 % 50; };
  for (int round = 0; round < 150; ++round) {
    Json batch = Json::array();
    for (int left = round % 25 == 24 ? 1700 : 1 + draw(4); left > 0; --left) {
      const int id = draw(6000);
      batch.push_back(view(id));
      if (std::ranges::count(expected, id) == 0) expected.push_back(id);
    }
    insert(batch);
    if (round % 10 == 3) {
      const auto gone = expected.begin() + draw(static_cast<int>(expected.size()));
      const Filter filter{.id = std::to_string(*gone)};
      const int64_t number = finder.find(*store.connect(), log(), filter, 1, false).at(0).number;
      EXPECT_EQ(erase_event(*store.connect(), 0, log(), number, std::to_string(*gone)),
                Erasure::kDone);
      expected.erase(gone);
    }
    if (round % 20 == 9) {
      // 2010-01-01.
      clean(store, {"app", {.duration = 0}}, {.now = 1262304000000}, progress);
      if (round % 40 == 9) {
        undo(store, "app", progress);
      } else {
        std::erase_if(expected, [&](int id) { return year(id) <= 10; });
      }
    }
    std::vector<int> wanted;
    std::ranges::copy_if(expected, std::back_inserter(wanted),
                         [&](int id) { return id % 7 == round % 7; });
    std::ranges::stable_sort(wanted, {}, year);
    if (round % 2 == 1) std::ranges::reverse(wanted);
    const size_t limit = round % 3 == 0 ? SIZE_MAX : 5;
    std::vector<std::string> texts;
    for (size_t i = 0; i < std::min(limit, wanted.size()); ++i) {
      texts.push_back(std::to_string(wanted[i]));
    }
    ASSERT_EQ(found_ids({.entity_id = std::to_string(round % 7)}, limit, round % 2 == 1), texts);
  }
}

TEST_F(LogTest, SingleEventsAreJoinedIntoFewSegmentsWithoutGaps) {
  for (int id = 0; id < 400; ++id) insert(Json::array({view(id)}));
  const std::vector<Segment> segments = Log(*store.connect(), log()).list();
  EXPECT_LE(segments.size(), 18U);
  int64_t last = 0;
  for (const Segment& segment : segments) {
    EXPECT_EQ(segment.range.first, std::exchange(last, segment.range.last) + 1);
  }
  EXPECT_EQ(last, 400);
}

TEST(Segment, DamageIsNoticed) {
  EventReader reader(EventReader::From::kClient, 0);
  reader.read_array(Json::array({view(1), view(2)}).dump(), 2);
  const std::string body = pack(reader.events.list, 0);
  for (size_t size = 0; size < body.size(); ++size) {
    Events events;
    EXPECT_THAT([&] { unpack(body.substr(0, size), 0, events); }, fails_with("damaged"));
  }
  std::string changed = body;
  changed[changed.find("user")] = 'v';
  Events events;
  EXPECT_THAT([&] { unpack(changed, 0, events); }, fails_with("damaged"));
}

RC_GTEST_PROP(Segment, HasJustItsOwnFingerprints,
              (const std::set<uint32_t>& given, uint32_t other)) {
  const std::vector<uint32_t> sorted(given.begin(), given.end());
  const std::string_view bytes(reinterpret_cast<const char*>(sorted.data()), 4 * sorted.size());
  for (const uint32_t each : sorted) RC_ASSERT(has_fingerprint(bytes, each));
  RC_ASSERT(has_fingerprint(bytes, other) == given.contains(other));
}

RC_GTEST_PROP(Spill, GivesBackEachPartInOrder,
              (const std::vector<std::pair<std::string, std::string>>& added)) {
  Spill spill(2, 40);
  std::array<std::string, 2> expected;
  for (const auto& [first, second] : added) {
    spill.add({first, second});
    expected[0] += first;
    expected[1] += second;
  }
  for (const size_t part : {0, 1}) {
    std::string read;
    spill.read(part, [&](std::string_view records) { read += records; });
    RC_ASSERT(read == expected[part]);
  }
}

}  // namespace
}  // namespace tidemill::events
