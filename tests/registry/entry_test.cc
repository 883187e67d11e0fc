#include "registry/entry.h"

#include <nlohmann/json.hpp>

#include "support/testing.h"

namespace tidemill::registry {
namespace {

RC_GTEST_PROP(Versions, GoByTheirNumbers, (std::array<uint8_t, 2> a, std::array<uint8_t, 2> b)) {
  const auto spelled = [](std::array<uint8_t, 2> parts) {
    return fmt::format("v{:0{}}.{:0{}}", parts[0], *rc::gen::inRange(1, 5), parts[1],
                       *rc::gen::inRange(1, 5));
  };
  RC_ASSERT(is_later(spelled(a), spelled(b)) == (a > b));
}

RC_GTEST_PROP(Versions, AreInOneOrder, ()) {
  const auto version = rc::gen::resize(5, text_from({"0", "1", "10", "9", "-", "a", "T", ":"}));
  const std::string a = *version;
  const std::string b = *version;
  const std::string c = *version;
  RC_ASSERT(!(is_later(a, b) && is_later(b, a)));
  RC_ASSERT(!(is_later(a, b) && is_later(b, c)) || is_later(a, c));
}

TEST(Versions, MayBeLongerThanAnyInteger) {
  EXPECT_TRUE(is_later("100000000000000000000001", "99999999999999999999999"));
  EXPECT_TRUE(is_later("2027-01-02T10:00", "2027-01-02"));
}

TEST(Entry, FollowsWhatAnotherProgramHasChanged) {
  Json json = entry_to_json({"m", false, {{"1", "a/", "0123", "then"}}});
  EXPECT_EQ(parse_entry(json.dump(), "m", "x").live(), (Release{"1", "a/", "0123", "then"}));
  json["path"] = "b/";
  const Entry changed = parse_entry(json.dump(), "m", "x");
  EXPECT_EQ(changed.live(), (Release{"1", "b/"}));
  EXPECT_EQ(changed.standing().size(), 2);
}

TEST(Entry, RefusesWhatItCannotRead) {
  const auto parsing = [](const std::string& text) { return [=] { parse_entry(text, "m", "x"); }; };
  EXPECT_THAT(parsing(R"({"format": 2})"), fails_with("upgrade Tidemill"));
  EXPECT_THAT(parsing(std::string(100'000, '[')), fails_with("nests too deeply"));
  EXPECT_THAT(parsing(R"({"path": "a", "version": "\""})"), fails_with("a version is"));
}

}  // namespace
}  // namespace tidemill::registry
