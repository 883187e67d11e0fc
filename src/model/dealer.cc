#include "model/dealer.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/random.h"

namespace tidemill::model {
namespace {

// Where a row goes: nowhere, without a pile.
struct Seat {
  KeyedRows* pile = nullptr;
  uint32_t row = 0;
};

// Consecutive rows that go to consecutive seats.
struct Stretch {
  Seat seat;
  uint32_t from;
  uint32_t to;
};

std::unique_ptr<KeyedRows> pile_like(const KeyedRows& rows) {
  auto pile = std::make_unique<KeyedRows>();
  pile->numbers.resize(rows.numbers.size());
  for (const sparse::KeyBatch& keys : rows.keys) {
    auto& features = pile->keys.emplace_back().features;
    features.reserve(keys.features.size());
    for (const auto& feature : keys.features) features.push_back({.space = feature.space});
  }
  return pile;
}

std::vector<uint32_t> keys_by_row(const KeyedRows& rows) {
  std::vector<uint32_t> counts(rows.size);
  for (const sparse::KeyBatch& keys : rows.keys) {
    for (const sparse::FeatureKeys& feature : keys.features) {
      for (const uint32_t row : feature.rows) ++counts[row];
    }
  }
  return counts;
}

void copy_stretches(const sparse::FeatureKeys& from, std::span<const Stretch> stretches,
                    size_t schema, size_t feature) {
  const auto first = from.rows.begin();
  auto begin = first;
  for (const Stretch& stretch : stretches) {
    const auto seek = [&](auto at, uint32_t row) {
      // Most stretches are a few rows, or thousands.
      for (int step = 0; step < 4; ++step, ++at) {
        if (at == from.rows.end() || *at >= row) return at;
      }
      return std::lower_bound(at, from.rows.end(), row);
    };
    begin = seek(begin, stretch.from);
    const auto end = seek(begin, stretch.to);
    sparse::FeatureKeys& to = stretch.seat.pile->keys[schema].features[feature];
    to.multi_valued |= from.multi_valued;
    const size_t before = to.size();
    to.keys.insert(to.keys.end(), from.keys.begin() + (begin - first),
                   from.keys.begin() + (end - first));
    to.rows.insert(to.rows.end(), begin, end);
    const uint32_t shift = stretch.seat.row - stretch.from;
    for (uint32_t& row : std::span(to.rows).subspan(before)) row += shift;
    begin = end;
  }
  // These are only ever summed, so any batch may carry them.
  sparse::FeatureKeys& counted = stretches.front().seat.pile->keys[schema].features[feature];
  counted.capped_rows += from.capped_rows;
  counted.fractions += from.fractions;
}

template <class Value>
void copy_rows(const std::vector<Value>& from, size_t rows, const Stretch& stretch,
               std::vector<Value>& to) {
  const size_t width = from.size() / rows;
  to.insert(to.end(), from.data() + stretch.from * width, from.data() + stretch.to * width);
}

void copy(const KeyedRows& rows, std::span<const Stretch> stretches) {
  if (stretches.empty()) return;
  for (size_t s = 0; s < rows.keys.size(); ++s) {
    for (size_t f = 0; f < rows.keys[s].features.size(); ++f) {
      copy_stretches(rows.keys[s].features[f], stretches, s, f);
    }
  }
  for (const Stretch& stretch : stretches) {
    KeyedRows& pile = *stretch.seat.pile;
    for (sparse::KeyBatch& keys : pile.keys) keys.rows = pile.size;
    for (size_t c = 0; c < rows.numbers.size(); ++c) {
      copy_rows(rows.numbers[c], rows.size, stretch, pile.numbers[c]);
    }
    copy_rows(rows.targets.labels, rows.size, stretch, pile.targets.labels);
    copy_rows(rows.targets.weights, rows.size, stretch, pile.targets.weights);
  }
}

}  // namespace

std::vector<std::unique_ptr<KeyedRows>> Dealer::Piles::deal(const KeyedRows& rows) {
  std::vector<std::unique_ptr<KeyedRows>> full;
  std::vector<Stretch> stretches;
  const auto key_counts = most_keys > 0 ? keys_by_row(rows) : std::vector<uint32_t>();
  for (uint32_t row = 0; row < rows.size; ++row) {
    if (!rows.targets.weights.empty() && rows.targets.weights[row] == 0) continue;
    const size_t chosen = open.size() == 1 ? 0 : random_bits(seed, dealt++) % open.size();
    auto& pile = open[chosen];
    if (!pile) pile = pile_like(rows);
    if (stretches.empty() || stretches.back().seat.pile != pile.get() ||
        stretches.back().to != row) {
      stretches.push_back({{pile.get(), pile->size}, row, row});
    }
    ++stretches.back().to;
    ++pile->size;
    if (most_keys > 0) keys[chosen] += key_counts[row];
    if (pile->size == capacity || (most_keys > 0 && keys[chosen] >= most_keys)) {
      full.push_back(std::move(pile));
      keys[chosen] = 0;
    }
  }
  copy(rows, stretches);
  return full;
}

Dealer::Dealer(uint32_t batch_size, std::optional<uint64_t> shuffle_seed, size_t window,
               size_t most_keys)
    : cutter_{batch_size, 0} {
  cutter_.open.resize(1);
  cutter_.keys.resize(1);
  if (!shuffle_seed) return;
  // A pile keeps the order of its rows, so it should not outlast a batch by much.
  const uint32_t capacity = std::clamp<uint32_t>(batch_size, 128, 512);
  const size_t piles = std::max<size_t>(window / capacity, 2);
  shuffler_ = Piles{capacity, *shuffle_seed, most_keys / piles + 1};
  shuffler_->open.resize(piles);
  shuffler_->keys.resize(piles);
}

void Dealer::cut(const KeyedRows& rows, std::vector<KeyedRows>& ready) {
  for (auto& batch : cutter_.deal(rows)) {
    if (const auto before = std::exchange(last_full_, std::move(batch))) {
      ready.push_back(std::move(*before));
    }
  }
}

void Dealer::deal(const KeyedRows& rows, std::vector<KeyedRows>& ready) {
  if (!shuffler_) {
    cut(rows, ready);
    return;
  }
  for (const auto& pile : shuffler_->deal(rows)) cut(*pile, ready);
}

void Dealer::finish(std::vector<KeyedRows>& ready) {
  for (size_t i = 0; shuffler_ && i < shuffler_->open.size(); ++i) {
    shuffler_->keys[i] = 0;
    if (const auto pile = std::move(shuffler_->open[i])) cut(*pile, ready);
  }
  std::unique_ptr<KeyedRows> rest = std::move(cutter_.open.front());
  const std::unique_ptr<KeyedRows> last = std::move(last_full_);
  if (last && rest && rest->size <= std::max(cutter_.capacity / 8, 1U)) {
    const Stretch all{{last.get(), last->size}, 0, rest->size};
    last->size += rest->size;
    copy(*rest, {&all, 1});
    rest.reset();
  }
  if (last) ready.push_back(std::move(*last));
  if (rest) ready.push_back(std::move(*rest));
}

}  // namespace tidemill::model
