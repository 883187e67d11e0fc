#include "features/sweep.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace tidemill::features {

using Function = Window::Function;

void Sweep::start(const Window& window, std::span<const Stamp> stamps,
                  std::span<const Measure> measures, bool as_known, const Total& earlier) {
  window_ = &window;
  stamps_ = stamps;
  measures_ = measures;
  as_known_ = as_known;
  expired_ = happened_ = 0;
  late_.clear();
  entered_.assign(stamps.size(), false);
  total_ = earlier;
  held_.clear();
}

void Sweep::move_to(int64_t time) {
  const int64_t first = window_->length > 0 ? time - window_->length : INT64_MIN;
  for (; expired_ < stamps_.size() && stamps_[expired_].time < first; ++expired_) {
    if (entered_[expired_]) add_to_total(expired_, -1);
  }
  happened_ = std::max(happened_, expired_);
  const int64_t last = window_->includes_now ? time : time - 1;
  for (; happened_ < stamps_.size() && stamps_[happened_].time <= last; ++happened_) {
    if (!measures_[happened_].counts) continue;
    if (as_known_ && stamps_[happened_].created > time) {
      late_.emplace_back(stamps_[happened_].created, happened_);
      std::ranges::push_heap(late_, std::greater());
    } else {
      enter(happened_);
    }
  }
  for (; !late_.empty() && late_[0].first <= time; late_.pop_back()) {
    if (late_[0].second >= expired_) enter(late_[0].second);
    std::ranges::pop_heap(late_, std::greater());
  }
  if (!is_extreme()) {
    held_.erase(held_.begin(), std::ranges::lower_bound(held_, expired_));
    return;
  }
  for (; !held_.empty() && held_[0] < expired_; held_.pop_back()) {
    std::ranges::pop_heap(held_, std::bind_front(&Sweep::is_worse, this));
  }
}

int64_t Sweep::steady_until() const {
  int64_t until = late_.empty() ? INT64_MAX : late_[0].first;
  if (happened_ < stamps_.size()) until = std::min(until, stamps_[happened_].time);
  if (window_->length > 0 && expired_ < happened_) {
    until = std::min(until, stamps_[expired_].time + window_->length);
  }
  return until;
}

void Sweep::enter(uint32_t event) {
  if (window_->is_total()) {
    entered_[event] = true;
    add_to_total(event, 1);
  } else if (!is_extreme()) {
    // Older ones expire first, so those beyond the newest few are never needed again.
    held_.insert(std::ranges::upper_bound(held_, event), event);
    if (held_.size() > window_->most) held_.erase(held_.begin());
  } else if (window_->length > 0 || held_.empty()) {
    held_.push_back(event);
    std::ranges::push_heap(held_, std::bind_front(&Sweep::is_worse, this));
  } else if (is_worse(held_[0], event)) {
    held_[0] = event;
  }
}

void Sweep::add_to_total(uint32_t event, int sign) {
  const Measure& measure = measures_[event];
  const bool is_real = window_->of_reals && window_->function != Function::kCount;
  is_real ? total_.add(measure.real, sign) : total_.add(measure.integer, sign);
}

bool Sweep::is_extreme() const {
  return window_->function == Function::kMin || window_->function == Function::kMax;
}

bool Sweep::is_worse(uint32_t a, uint32_t b) const {
  const std::partial_ordering order = window_->of_reals
                                          ? measures_[a].real <=> measures_[b].real
                                          : measures_[a].integer <=> measures_[b].integer;
  if (std::is_eq(order)) return a < b;
  return std::is_lt(order) == (window_->function == Function::kMax);
}

Measure Sweep::number() const {
  if (window_->function == Function::kCount) return {true, total_.count()};
  if (window_->function == Function::kSum && !window_->of_reals) {
    const auto sum = static_cast<int64_t>(total_.integers());
    return {sum == total_.integers(), sum};
  }
  const int64_t divisor = window_->function == Function::kMean ? total_.count() : 1;
  const double real = divisor > 0 ? total_.real() / static_cast<double>(divisor) : NAN;
  return {!std::isnan(real), 0, real};
}

std::span<const uint32_t> Sweep::holders() const {
  return std::span(held_).first(std::min<size_t>(held_.size(), window_->most));
}

}  // namespace tidemill::features
