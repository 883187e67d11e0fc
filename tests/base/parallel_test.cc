#include "base/parallel.h"

#include <atomic>
#include <thread>

#include "base/turnstile.h"
#include "support/testing.h"

namespace tidemill {
namespace {

TEST(Turnstile, KeepsStrictOrderPastTicketsThatSkipIt) {
  Turnstile turnstile;
  std::vector<size_t> order;
  parallel_for(2000, 4, [&](size_t ticket) {
    if (ticket % 7 != 0) {
      turnstile.enter(ticket);
      order.push_back(ticket);
    }
    turnstile.leave(ticket);
  });
  EXPECT_EQ(order.size(), 1714);
  EXPECT_TRUE(std::ranges::is_sorted(order));
}

TEST(Turnstile, LetsNoTicketRunAheadOfItsWindow) {
  Turnstile turnstile;
  std::vector<std::atomic<bool>> left(2000);
  parallel_for(left.size(), 6, [&](size_t ticket) {
    turnstile.enter(ticket, 3);
    EXPECT_TRUE(ticket < 3 || left[ticket - 3]);
    left[ticket] = true;
    turnstile.leave(ticket);
  });
}

TEST(ParallelFor, RethrowsAFailure) {
  const auto task = [](size_t index) {
    if (index == 5) fail("five");
  };
  EXPECT_THAT([&] { parallel_for(100, 3, task); }, fails_with("five"));
}

TEST(Workers, HaveTheStartingThreadRunTheirErrands) {
  const std::thread::id starter = std::this_thread::get_id();
  int errands = 0;
  run_workers(4, [&](int) {
    for (int i = 0; i < 100; ++i) {
      on_starting_thread([&] { errands += std::this_thread::get_id() == starter ? 1 : 0; });
    }
    EXPECT_THAT([] { on_starting_thread([] { fail("no"); }); }, fails_with("no"));
  });
  EXPECT_EQ(errands, 400);
}

}  // namespace
}  // namespace tidemill
