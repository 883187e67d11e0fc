// Finds separators 64 bytes at a time, as in Langdale and Lemire, "Parsing Gigabytes of JSON per
// Second" (2019): compare, take a bit mask, and write out the positions of its bits.
#include "io/text_scan.h"

#include <algorithm>
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "io/text_scan.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tidemill::io::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr uint32_t kStep = 64;

HWY_INLINE uint64_t bits_equal(const char* at, char wanted) {
  const hn::CappedTag<uint8_t, kStep> d;
  uint64_t bits = 0;
  for (size_t i = 0; i < kStep; i += hn::Lanes(d)) {
    const auto bytes = hn::LoadU(d, reinterpret_cast<const uint8_t*>(at) + i);
    uint64_t part = 0;
    hn::StoreMaskBits(d, hn::Eq(bytes, hn::Set(d, static_cast<uint8_t>(wanted))),
                      reinterpret_cast<uint8_t*>(&part));
    bits |= part << i;
  }
  return bits;
}

TextSurvey survey_text(std::string_view text) {
  int64_t newlines = 0;
  uint64_t quotes = 0;
  for (; text.size() >= kStep; text.remove_prefix(kStep)) {
    newlines += __builtin_popcountll(bits_equal(text.data(), '\n'));
    quotes |= bits_equal(text.data(), '"');
  }
  return {newlines + std::ranges::count(text, '\n'),
          quotes != 0 || text.find('"') != std::string_view::npos};
}

// Tracks which bytes are between quotes, from one step to the next.
struct Quoting {
  bool inside = false;
  uint32_t opened_at = 0;
  uint32_t reopens_at = 0;  // Just after a closing quote, where a second one is an escaped quote.

  std::optional<uint32_t> stray;

  uint64_t inside_bits(std::string_view text, uint32_t base, uint64_t quotes, Dialect dialect) {
    const auto ends_cell = [&](char c) HWY_ATTR {
      return c == dialect.delimiter || c == '\n' || c == '\r';
    };
    uint64_t bits = inside ? ~uint64_t{0} : 0;
    for (; quotes != 0; quotes &= quotes - 1) {
      const int bit = __builtin_ctzll(quotes);
      const uint32_t at = base + bit;
      if (inside) {
        reopens_at = at + 1;
        if (!stray && reopens_at < text.size() && text[reopens_at] != dialect.quote &&
            !ends_cell(text[reopens_at]) &&
            text.substr(opened_at, at - opened_at).find('\n') != std::string_view::npos) {
          stray = opened_at;
        }
      } else if (at != reopens_at) {
        if (!ends_cell(text[at - 1])) continue;
        opened_at = at;
      }
      inside = !inside;
      bits ^= ~uint64_t{0} << bit;
    }
    return bits;
  }
};

// Writes four positions at a time, also past the last: that is cheaper than a branch for each.
HWY_INLINE void write_positions(uint64_t bits, int count, uint32_t first, uint32_t* out) {
  const auto write_four = [&](int from) HWY_ATTR {
    for (int i = from; i < from + 4; ++i) {
      out[i] = first + std::countr_zero(bits);
      bits &= bits - 1;
    }
  };
  write_four(0);
  write_four(4);
  write_four(8);
  for (int from = 12; from < count; from += 4) write_four(from);
}

void tokenize_text(std::string_view text, Dialect dialect, Tokens& tokens) {
  const char delimiter = dialect.delimiter;
  const auto size = static_cast<uint32_t>(text.size());
  if (tokens.starts.size() < size + 2 * kStep) tokens.starts.resize(size + 2 * kStep);
  uint32_t* const starts = tokens.starts.data();
  starts[0] = 0;
  tokens.records.assign(1, 0);
  uint32_t cells = 0;
  Quoting quoting;
  for (uint32_t base = 0; base < size; base += kStep) {
    const char* const at = text.data() + base;
    uint64_t live = size - base < kStep ? (uint64_t{1} << (size - base)) - 1 : ~uint64_t{0};
    const uint64_t quotes = dialect.quoting ? bits_equal(at, dialect.quote) & live : 0;
    if (quotes != 0 || quoting.inside) {
      live &= ~quoting.inside_bits(text, base, quotes, dialect);
    }
    uint64_t line_ends = (bits_equal(at, '\n') | bits_equal(at, '\r')) & live;
    const uint64_t ends = line_ends | (bits_equal(at, delimiter) & live);
    const int count = __builtin_popcountll(ends);
    write_positions(ends, count, base + 1, starts + cells + 1);
    for (; line_ends != 0; line_ends &= line_ends - 1) {
      tokens.records.push_back(cells + __builtin_popcountll(ends & (line_ends ^ (line_ends - 1))));
    }
    cells += count;
  }
  tokens.stray_quote = quoting.stray;
  tokens.open_quote = quoting.inside ? std::optional(quoting.opened_at) : std::nullopt;
  if (!quoting.inside && starts[tokens.records.back()] < size) {
    starts[++cells] = size + 1;
    tokens.records.push_back(cells);
  }
}

}  // namespace tidemill::io::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tidemill::io {

HWY_EXPORT(survey_text);
HWY_EXPORT(tokenize_text);

TextSurvey survey(std::string_view text) { return HWY_DYNAMIC_DISPATCH(survey_text)(text); }

void tokenize(std::string_view text, Dialect dialect, Tokens& tokens) {
  HWY_DYNAMIC_DISPATCH(tokenize_text)(text, dialect, tokens);
}

}  // namespace tidemill::io
#endif
