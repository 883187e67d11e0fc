#include "features/point_in_time.h"

#include <arrow/table.h>

#include <algorithm>

#include "expr/chunks.h"
#include "expr/ordering.h"
#include "expr/take.h"

namespace tidemill::features {
namespace {

using expr::kNoRow;

using expr::combined;

// The history's other two columns. They are needed only for ties and for late rows.
class Revisions {
 public:
  Revisions(const arrow::Array& times, const expr::Column& created, const expr::Column& arrivals)
      : created_(*created), arrivals_(*arrivals) {
    const int64_t* happened = times.data()->GetValues<int64_t>(1);
    for (const expr::Array& chunk : created->chunks()) {
      const int64_t* const made = chunk->data()->GetValues<int64_t>(1);
      if (!any_late_) {
        any_late_ = !std::equal(made, made + chunk->length(), happened, std::less_equal());
      }
      happened += chunk->length();
    }
  }

  bool any_late() const { return any_late_; }

  int64_t created(const expr::Item& item) const {
    const int64_t* const time = created_.at(item.row);
    return time != nullptr ? *time : item.integer();
  }

  const expr::Item* better(const expr::Item* a, const expr::Item* b) const {
    if (a == nullptr) return b;
    if (a->high != b->high) return a->high < b->high ? b : a;
    const auto rank = [&](const expr::Item& item) {
      const int64_t* const arrival = arrivals_.at(item.row);
      return std::tuple(created(item), arrival != nullptr ? *arrival : 0, item.row);
    };
    return rank(*a) < rank(*b) ? b : a;
  }

 private:
  expr::Chunks<int64_t> created_;
  expr::Chunks<int64_t> arrivals_;
  bool any_late_ = false;
};

}  // namespace

Answers answer(const arrow::Table& questions, const arrow::Table& history, int keys,
               uint64_t max_age) {
  const size_t count = questions.num_rows();
  std::vector<expr::Key> both(keys);
  for (int key = 0; key < keys; ++key) both[key] = {questions.column(key), history.column(key)};
  const expr::Groups groups = expr::group_rows(count + history.num_rows(), both);
  // The larger side comes first, so that the other reuses the pages that it gives up.
  expr::SortKey times{combined(history.column(keys))};
  const expr::Ordering right =
      expr::order_rows(groups.part(count, history.num_rows()), {&times, 1});
  const Revisions revisions(*times.values, history.column(keys + 1), history.column(keys + 2));
  times.values.reset();
  times.values = combined(questions.column(keys));
  const expr::Ordering left = expr::order_rows(groups.part(0, count), {&times, 1});
  times.values.reset();

  Answers answers{expr::Values<uint32_t>(count)};
  answers.known = revisions.any_late() ? expr::Values<uint32_t>(count) : answers.latest;
  left.for_each_group([&](size_t first, size_t end) {
    constexpr ptrdiff_t kAhead = 24;
    const expr::Item* const last = left.items.data() + std::max<size_t>(count, 1) - 1;
    // Rows that have happened and are not yet known, by when they will be.
    std::vector<std::pair<int64_t, const expr::Item*>> waiting;
    for (size_t group = first; group < end; ++group) {
      std::span<const expr::Item> coming =
          groups.has_null[group] != 0 ? std::span<const expr::Item>() : right.of(group);
      const expr::Item* latest = nullptr;
      const expr::Item* known = nullptr;
      waiting.clear();
      for (const expr::Item& question : left.of(group)) {
        const auto row_of = [&](const expr::Item* found) {
          return found != nullptr && !question.is_null() && question.high - found->high <= max_age
                     ? found->row
                     : kNoRow;
        };
        for (; !coming.empty() && !coming[0].is_null() && coming[0].high <= question.high;
             coming = coming.subspan(1)) {
          latest = revisions.better(latest, coming.data());
          if (!revisions.any_late()) continue;
          waiting.emplace_back(revisions.created(coming[0]), coming.data());
          std::ranges::push_heap(waiting, std::greater());
        }
        for (; !waiting.empty() && waiting[0].first <= question.integer(); waiting.pop_back()) {
          known = revisions.better(known, waiting[0].second);
          std::ranges::pop_heap(waiting, std::greater());
        }
        __builtin_prefetch(&answers.latest[(&question)[std::min(kAhead, last - &question)].row], 1);
        answers.latest[question.row] = row_of(latest);
        if (revisions.any_late()) answers.known[question.row] = row_of(known);
      }
    }
  });
  return answers;
}

}  // namespace tidemill::features
