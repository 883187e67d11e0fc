#include "cluster/holdings.h"

#include <algorithm>

namespace tidemill::cluster {

void Holdings::handle(Op op, MessageReader request, MessageWriter& answer) {
  if (op == Op::kMoveDense) {
    move_dense(request, answer);
    return;
  }
  const auto number = request.take<uint32_t>();
  MessageReader::require(op <= Op::kGiveBack && number < tables_.size());
  const HeldTable& held = tables_[number];
  read_groups(op, held, request);
  if (op == Op::kFind || op == Op::kFindOrAdd) {
    lend(held, op == Op::kFindOrAdd, answer);
    return;
  }
  MessageReader::require((op == Op::kGiveBack) == (held.embedding == nullptr));
  if (op == Op::kGiveBack) {
    take_back(held);
    return;
  }
  std::vector<float*> firsts(keys_.features.size());
  for (size_t g = 0; g < firsts.size(); ++g) firsts[g] = floats_[g].data();
  held.embedding->step({keys_, firsts, op == Op::kStepRepeated}, Team());
}

void Holdings::read_groups(Op op, const HeldTable& held, MessageReader& request) {
  const size_t floats = op < Op::kStep ? 0 : held.lent_floats() + (op == Op::kGiveBack ? 1 : 0);
  size_t groups = 0;
  for (; !request.at_end(); ++groups) {
    if (groups == keys_.features.size()) keys_.features.emplace_back();
    if (groups == floats_.size()) floats_.emplace_back();
    sparse::FeatureKeys& group = keys_.features[groups];
    group.space = request.take<uint32_t>();
    const size_t count = request.take<uint32_t>();
    MessageReader::require(group.space < held.table->space_count() && count > 0);
    request.take_all(group.keys, count);
    request.take_all(group.times, op == Op::kFindOrAdd ? count : 0);
    request.take_all(floats_[groups], count * floats);
  }
  keys_.features.resize(groups);
}

void Holdings::lend(const HeldTable& held, bool adding, MessageWriter& answer) {
  const sparse::Table::Lease lease =
      adding ? held.table->find_or_add(keys_, found_) : held.table->find(keys_, found_);
  const size_t floats = held.lent_floats();
  for (const sparse::FoundRows& group : found_) {
    answer.put(static_cast<uint32_t>(group.unseen));
    for (const float* const row : group.rows) {
      __builtin_prefetch(row);
      answer.bytes.push_back(row != nullptr ? 1 : 0);
    }
    for (const float* const row : group.rows) {
      if (row != nullptr) answer.put_all(row, floats);
    }
  }
}

void Holdings::take_back(const HeldTable& held) {
  const sparse::Table::Lease lease = held.table->find(keys_, found_);
  const size_t floats = held.lent_floats();
  const std::vector<float> zeros(floats);
  for (size_t g = 0; g < found_.size(); ++g) {
    const float* factor = floats_[g].data();
    const float* given = factor + found_[g].rows.size();
    for (float* const row : found_[g].rows) {
      for (size_t i = 0; row != nullptr && i < floats; ++i) row[i] = row[i] * *factor + given[i];
      ++factor;
      given += floats;
    }
    // FTRL's weights follow from its state, and a blend that strays from that would diverge.
    for (const auto& [segment, updater] : held.segments) {
      if (updater.kind != sparse::Updater::Kind::kFtrl) continue;
      std::erase(found_[g].rows, nullptr);
      const std::vector<const float*> no_gradients(found_[g].rows.size(), zeros.data());
      sparse::update_rows(updater, segment, found_[g].rows, no_gradients.data(), 1);
    }
  }
}

void Holdings::move_dense(MessageReader& request, MessageWriter& answer) {
  if (dense_moves_.empty()) dense_moves_.resize(request.bytes_left() / sizeof(float));
  MessageReader::require(request.bytes_left() == dense_moves_.size() * sizeof(float));
  for (float& sum : dense_moves_) sum += request.take<float>();
  answer.put_all(dense_moves_.data(), dense_moves_.size());
}

}  // namespace tidemill::cluster
