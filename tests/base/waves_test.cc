#include "base/waves.h"

#include <numeric>

#include "support/testing.h"

namespace tidemill {
namespace {

RC_GTEST_PROP(Waves, RunStepsInOrderUpToTheFirstFailure, ()) {
  const auto pieces = *rc::gen::inRange<size_t>(0, 70);
  const auto failing = *rc::gen::inRange<size_t>(0, 100);
  std::vector<size_t> done;
  std::string failure;
  try {
    in_waves(pieces, [&](size_t piece) {
      if (piece >= failing) fail("{}", piece);
      return [&done, piece] { done.push_back(piece); };
    });
  } catch (const Error& error) {
    failure = error.what();
  }
  std::vector<size_t> expected(std::min(pieces, failing));
  std::iota(expected.begin(), expected.end(), 0);
  RC_ASSERT(done == expected);
  RC_ASSERT(failure == (failing < pieces ? std::to_string(failing) : ""));
}

}  // namespace
}  // namespace tidemill
