#include "sparse/plain_text.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sparse/plain_text.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tidemill::sparse::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t kGroup = 4;
constexpr size_t kWords = 2 * kGroup;

bool all_plain_kernel(std::span<const ShortText> texts) {
#if HWY_TARGET == HWY_SCALAR
  return texts.empty();  // One lane cannot be viewed as bytes; the general path serves.
#else
  const hn::CappedTag<uint64_t, kWords> d;
  const hn::Repartition<uint8_t, decltype(d)> bytes;
  const hn::Repartition<uint32_t, decltype(d)> halves;
  constexpr uint64_t kLength = 0xFFFFFFFF;
  static constexpr std::array<uint64_t, kWords> kLengths = {kLength, 0, kLength, 0,
                                                            kLength, 0, kLength, 0};
  const auto length_bits = hn::LoadU(d, kLengths.data());

  auto longest = hn::Zero(halves);
  auto bad_bytes = hn::MaskFromVec(hn::Zero(bytes));
  auto bad_words = hn::MaskFromVec(hn::Zero(d));
  const auto examine = [&](const ShortText* group) HWY_ATTR {
    for (size_t at = 0; at < kWords; at += hn::Lanes(d)) {
      const auto words = hn::LoadU(d, reinterpret_cast<const uint64_t*>(group) + at);
      longest = hn::Max(longest, hn::BitCast(halves, hn::And(length_bits, words)));
      const auto text = hn::BitCast(bytes, hn::AndNot(length_bits, words));
      for (const uint8_t special : {' ', '.', '+', '\001'}) {
        bad_bytes = hn::Or(bad_bytes, hn::Eq(text, hn::Set(bytes, special)));
      }
      const auto folded = hn::Or(words, hn::Set(d, uint64_t{0x20202020} << 32));
      for (const uint64_t head :
           {ShortText::head_of("none"), ShortText::head_of("true"), ShortText::head_of("false")}) {
        bad_words = hn::Or(bad_words, hn::Eq(folded, hn::Set(d, head)));
      }
    }
  };
  for (; texts.size() >= kGroup; texts = texts.subspan(kGroup)) examine(texts.data());
  std::array<ShortText, kGroup> last{};
  std::ranges::copy(texts, last.begin());
  examine(last.data());
  return hn::AllFalse(bytes, bad_bytes) && hn::AllFalse(d, bad_words) &&
         hn::GetLane(hn::MaxOfLanes(halves, longest)) <= ShortText::kMaxSize;
#endif
}

}  // namespace tidemill::sparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tidemill::sparse {

HWY_EXPORT(all_plain_kernel);

bool all_plain(std::span<const ShortText> texts) {
  return HWY_DYNAMIC_DISPATCH(all_plain_kernel)(texts);
}

}  // namespace tidemill::sparse
#endif
