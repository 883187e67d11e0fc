#include "base/text.h"
#include "expr/evaluator.h"
#include "expr/joins.h"
#include "expr/summaries.h"

namespace tidemill::expr {
namespace {

// Which of a group's rows a row's window has: those from `nearest` to `farthest` before it, counted
// in rows or, with a second argument, in time.
struct Frame {
  explicit Frame(const Expression& call)
      : by_time(call.args.size() > 1), least_values(call.option<int64_t>("min_periods")) {
    const auto closed = call.option<std::string>("closed");
    const bool has_start = closed == "left" || closed == "both";
    const bool has_end = closed == "right" || closed == "both";
    if (!has_start && !has_end && closed != "neither") {
      fail("closed is right, left, both or neither, and not {}", quote(closed));
    }
    nearest = has_end ? 0 : 1;
    if (!call.has_option("size")) return;
    const auto size = call.option<int64_t>("size");
    if (size < 1) fail("a window must be longer than 0");
    const int64_t units = by_time ? in_unit_of(call.args[1].type, size, !has_start) : size;
    farthest = has_start ? units : units - 1;
  }

  bool by_time;
  int64_t least_values;
  uint64_t nearest = 0;
  uint64_t farthest = UINT64_MAX;
};

// Summarises a window that moves forward, in constant time for each row and without subtracting, so
// a large value leaves no rounding behind: the "two stacks" method (Tangwongsan et al., 2017).
template <class Summary, class T>
class Slider {
 public:
  struct Part {
    Summary summary;
    int64_t values = 0;

    void merge(const Part& later) {
      summary.merge(later.summary);
      values += later.values;
    }
  };

  explicit Slider(Numbers<T> numbers) : numbers_(numbers) {}

  void start(const Item* items) {
    items_ = items;
    middle_ = end_ = 0;
    back_ = {};
  }

  // Neither bound may move back.
  Part of(size_t first, size_t end) {
    if (first > middle_) {
      front_.resize(std::max(front_.size(), end - first + 1));
      front_[0] = {};
      for (size_t i = 1; i <= end - first; ++i) {
        Part part;
        add(part, end - i);
        part.merge(front_[i - 1]);
        front_[i] = part;
      }
      middle_ = end_ = end;
      back_ = {};
    }
    for (; end_ < end; ++end_) add(back_, end_);
    Part whole = front_[middle_ - first];
    whole.merge(back_);
    return whole;
  }

 private:
  void add(Part& part, size_t at) const {
    const uint32_t row = items_[at].row;
    if (!numbers_.has(row)) return;
    part.summary.add(numbers_.values[row]);
    ++part.values;
  }

  Numbers<T> numbers_;
  const Item* items_ = nullptr;
  // Entry i has the i items before `middle_`, and `back_` those from there to `end_`.
  std::vector<Part> front_ = std::vector<Part>(1);
  Part back_;
  size_t middle_ = 0;
  size_t end_ = 0;
};

template <class Summary, class T>
Array slide(const Frame& frame, const Ordering& ordering, Numbers<T> numbers) {
  constexpr size_t kAhead = 32;
  // As in pandas, a count needs enough rows, and the others enough values.
  constexpr bool kCounts = std::is_same_v<Summary, Count<T>>;
  const ResultOf<Summary> result(ordering.items.size());
  const Item* const last = ordering.items.data() + ordering.items.size() - 1;
  ordering.for_each_group([&](size_t first_group, size_t end_group) {
    Slider<Summary, T> slider(numbers);
    for (size_t group = first_group; group < end_group; ++group) {
      const std::span<const Item> items = ordering.of(group);
      const auto place = [&](size_t i) -> uint64_t { return frame.by_time ? items[i].high : i; };
      slider.start(items.data());
      for (size_t i = 0, first = 0, end = 0; i < items.size(); ++i) {
        const uint32_t coming = std::min(&items[i] + kAhead, last)->row;
        __builtin_prefetch(numbers.values + coming);
        result.prefetch(coming);
        if (items[i].is_null()) {
          result.put(items[i].row, {}, false);
          continue;
        }
        const uint64_t here = place(i);
        while (end < items.size() && !items[end].is_null() && place(end) <= here &&
               here - place(end) >= frame.nearest) {
          ++end;
        }
        while (first < end && here - place(first) > frame.farthest) ++first;
        const auto window = slider.of(first, end);
        const auto enough = kCounts ? static_cast<int64_t>(end - first) : window.values;
        result.put(items[i].row, window.summary, enough >= frame.least_values);
      }
    }
  });
  return result.finish();
}

template <template <class> class Summary>
Array window(const Expression& call, Evaluator& evaluator) {
  const Frame frame(call);
  const Ordering& ordering = evaluator.ordering(frame.by_time ? &call.args[1] : nullptr);
  return with_numbers(call, evaluator.rows(call.args[0]), [&]<class T>(Numbers<T> numbers) {
    return slide<Summary<T>>(frame, ordering, numbers);
  });
}

template <Type (*kCheck)(Expression&)>
Type check_window(Expression& call) {
  if (call.args.size() > 1) {
    // A duration among integers would be in an unknown unit.
    call.option<bool>("duration") ? expect(call, call.args[1], {Kind::kTimestamp, Kind::kDate})
                                  : expect(call, call.args[1], {Kind::kInt});
  }
  std::ignore = Frame(call);
  return kCheck(call);
}

}  // namespace

std::vector<Function> window_functions() {
  return {{"window_count", 1, 2, check_window<check_count>, nullptr, nullptr, window<Count>},
          {"window_sum", 1, 2, check_window<check_sum>, nullptr, nullptr, window<Sum>},
          {"window_mean", 1, 2, check_window<check_mean>, nullptr, nullptr, window<Mean>},
          {"window_var", 1, 2, check_window<check_mean>, nullptr, nullptr, window<Variance>},
          {"window_min", 1, 2, check_window<check_extreme>, nullptr, nullptr, window<Min>},
          {"window_max", 1, 2, check_window<check_extreme>, nullptr, nullptr, window<Max>}};
}

}  // namespace tidemill::expr
