#include "sparse/embedding.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/error.h"

namespace tidemill::sparse {

namespace {

// Where cores are shared with other programs, each meeting of threads can cost a time slice.
Team team_for(const Bags& bags, const Team& team) {
  constexpr uint32_t kKeysWorthSharing = 4096;
  return bags.key_count < kKeysWorthSharing ? Team() : team;
}

}  // namespace

Embedding::Embedding(Schema schema, const PoolingSpec& spec)
    : schema_(std::move(schema)), spec_(spec) {
  clear();
}

void Embedding::clear() {
  table_ =
      std::make_unique<Table>(schema_.space_count(), spec_.width * (1 + updater_.state_size()));
  learned_ = false;
  attach_initializer();
}

void Embedding::attach_initializer() {
  table_->set_initializer([initializer = initializer_, width = spec_.width](
                              uint64_t key, float* row) { initializer.fill(key, {row, width}); });
}

void Embedding::set_updater(const Updater& updater) {
  const bool same_rule = updater.kind == updater_.kind;
  if (!same_rule && learned_) {
    fail("it was trained by {} and holds that updater's state, so it cannot go on with {}",
         updater_.name(), updater.name());
  }
  updater_ = updater;
  if (!same_rule) clear();
}

void Embedding::set_initializer(const Initializer& initializer) {
  if (!std::isfinite(initializer.mean + initializer.deviation) || initializer.deviation < 0) {
    fail("an initializer cannot have mean {} and standard deviation {}", initializer.mean,
         initializer.deviation);
  }
  if (initializer == initializer_) return;
  initializer_ = initializer;
  learned_ ? attach_initializer() : clear();
}

void Embedding::take_table(Embedding& other) {
  std::swap(table_, other.table_);
  updater_ = other.updater_;
  initializer_.seed = other.initializer_.seed;
  learned_ = other.learned_;
  attach_initializer();
  other.clear();
}

std::vector<uint32_t> Embedding::forward(Pooling& pooling, bool adding, float* out,
                                         const Team& offered) {
  const Bags& bags = pooling.bags();
  const Team team = team_for(bags, offered);
  if (const RemoteTable* const remote = table_->remote()) {
    thread_local BorrowedRows borrowed;
    remote->pull(bags, adding, borrowed);
    return pooling.forward_found(borrowed.found, out, team);
  }
  RowBatch found;
  const Table::Lease lease = adding ? table_->find_or_add(bags.distinct, found, team)
                                    : table_->find(bags.distinct, found, team);
  return pooling.forward_found(found, out, team);
}

Gradient Embedding::backward(const Pooling& pooling, const float* gradient,
                             const Team& team) const {
  const size_t floats = size_t{pooling.bags().distinct_count} * spec_.width;
  // NOLINTNEXTLINE(*-avoid-c-arrays)
  Gradient result{pooling.shared_bags(), std::make_unique_for_overwrite<float[]>(floats)};
  pooling.backward(gradient, result.sums.get(), team_for(pooling.bags(), team));
  return result;
}

void Embedding::step(std::span<const Gradient* const> gradients, const Team& offered) {
  const bool several = gradients.size() != 1;
  KeyBatch all;
  std::vector<float*> firsts;
  for (const Gradient* const gradient : gradients) {
    const Bags& bags = *gradient->bags;
    if (several) std::ranges::copy(bags.distinct.features, std::back_inserter(all.features));
    for (const size_t number : bags.first_numbers) {
      firsts.push_back(gradient->sums.get() + number * spec_.width);
    }
  }
  if (several) {
    step({all, firsts, true}, Team());
  } else {
    step({gradients.front()->bags->distinct, firsts}, team_for(*gradients.front()->bags, offered));
  }
}

// Rows are found again, since a memory cap may have moved or evicted them after forward().
void Embedding::step(const KeyGradients& gradients, const Team& team) {
  learned_ = true;
  if (RemoteTable* const remote = table_->remote()) {
    remote->step(gradients);
    return;
  }
  RowBatch found;
  const Table::Lease lease = table_->find(gradients.keys, found, team);
  if (gradients.may_repeat) {
    step_merged(found, gradients.firsts);
    return;
  }
  team.for_each(found.size(), [&](size_t f) {
    update_vectors(updater_, spec_.width, found[f].rows, gradients.firsts[f]);
  });
}

void Embedding::step_merged(const RowBatch& found, std::span<float* const> firsts) {
  std::unordered_map<const float*, size_t> places;
  std::vector<float*> rows;
  std::vector<float*> sums;
  for (size_t f = 0; f < found.size(); ++f) {
    for (size_t i = 0; i < found[f].rows.size(); ++i) {
      if (found[f].rows[i] == nullptr) continue;
      float* const sum = firsts[f] + i * spec_.width;
      const auto [place, is_new] = places.try_emplace(found[f].rows[i], rows.size());
      if (is_new) {
        rows.push_back(found[f].rows[i]);
        sums.push_back(sum);
      } else {
        float* const total = sums[place->second];
        std::transform(sum, sum + spec_.width, total, total, std::plus());
      }
    }
  }
  update_rows(updater_, {0, spec_.width}, rows, sums.data(), 1);
}

}  // namespace tidemill::sparse
