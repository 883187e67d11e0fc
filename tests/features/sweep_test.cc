#include "features/sweep.h"

#include <algorithm>
#include <cmath>

#include "support/testing.h"

namespace tidemill::features {
namespace {

using Function = Window::Function;

RC_GTEST_PROP(Total, IsTheNearestDoubleWhateverCameAndWent, ()) {
  // These are whole numbers, so 128 bits hold the true sum.
  const auto number =
      rc::gen::apply([](int64_t digits, int shift) { return std::ldexp(digits, shift); },
                     rc::gen::resize(100, rc::gen::inRange<int64_t>(-9, 9)),
                     rc::gen::resize(100, rc::gen::inRange(0, 110)));
  const auto staying = *rc::gen::container<std::vector<double>>(number);
  const auto leaving = *rc::gen::container<std::vector<double>>(number);
  Total total;
  __int128_t exact = 0;
  for (const double each : leaving) total.add(each, 1);
  for (const double each : staying) {
    total.add(each, 1);
    exact += static_cast<__int128_t>(each);
  }
  std::string bytes;
  total.put(bytes);
  events::RecordReader reader(bytes);
  Total again;
  again.read(reader);
  for (const double each : leaving) again.add(each, -1);
  RC_ASSERT(again.real() == static_cast<double>(exact));
  RC_ASSERT(again.count() == std::ssize(staying));
}

TEST(Total, RecoversFromInfinities) {
  Total total;
  total.add(1.5, 1);
  total.add(HUGE_VAL, 1);
  EXPECT_EQ(total.real(), HUGE_VAL);
  total.add(-HUGE_VAL, 1);
  EXPECT_TRUE(std::isnan(total.real()));
  total.add(HUGE_VAL, -1);
  total.add(-HUGE_VAL, -1);
  EXPECT_EQ(total.real(), 1.5);
}

RC_GTEST_PROP(Sweep, AgreesWithALoopOverAllEvents, ()) {
  const auto small = [](int64_t end) {
    return *rc::gen::resize(100, rc::gen::inRange<int64_t>(0, end));
  };
  const Window window{
      .function = *rc::gen::element(Function::kSum, Function::kMin, Function::kTail),
      .length = small(8),
      .most = 1,
      .includes_now = small(2) == 1};
  const bool as_known = small(2) == 1;
  std::vector<Stamp> stamps(small(30));
  std::vector<Measure> measures;
  for (Stamp& stamp : stamps) {
    stamp = {small(20), small(25)};
    measures.push_back({small(5) > 0, small(10)});
  }
  std::ranges::sort(stamps);
  Sweep sweep;
  sweep.start(window, stamps, measures, as_known);
  int64_t steady_until = 0;
  for (int64_t now = 0; now < 30; now += small(4)) {
    if (now >= steady_until || small(2) == 1) sweep.move_to(now);
    steady_until = sweep.steady_until();
    int64_t sum = 0;
    std::vector<uint32_t> holders;
    for (uint32_t i = 0; i < stamps.size(); ++i) {
      const int64_t age = now - stamps[i].time;
      if (!measures[i].counts || age < (window.includes_now ? 0 : 1) ||
          (window.length > 0 && age > window.length) || (as_known && stamps[i].created > now)) {
        continue;
      }
      sum += measures[i].integer;
      if (holders.empty() || window.function == Function::kTail ||
          measures[i].integer <= measures[holders[0]].integer) {
        holders = {i};
      }
    }
    const bool agrees = (window.is_total() ? sweep.number().integer == sum
                                           : std::ranges::equal(sweep.holders(), holders));
    RC_ASSERT(agrees);
    ++now;
  }
}

}  // namespace
}  // namespace tidemill::features
