#include "serve/feature_batcher.h"

#include "features/feast_json.h"

namespace tidemill::serve {
namespace {

constexpr size_t kMostWaiting = 1024;
constexpr size_t kBatchBytes = 8 << 10;

}  // namespace

FeatureBatcher::FeatureBatcher(FeatureSource& source, std::string project, int threads)
    : source_(source), project_(std::move(project)) {
  for (int i = 0; i < threads; ++i) {
    threads_.emplace_back(std::bind_front(&FeatureBatcher::run, this));
  }
}

void FeatureBatcher::add(std::span<net::Exchange* const> exchanges) {
  std::unique_lock lock(mutex_);
  const size_t room = std::min(kMostWaiting - waiting_.size(), exchanges.size());
  waiting_.insert(waiting_.end(), exchanges.begin(), exchanges.begin() + room);
  lock.unlock();
  arrived_.notify_one();
  for (net::Exchange* const exchange : exchanges.subspan(room)) {
    exchange->reply(exchange->failure(503, "too many requests wait for features; try again"));
  }
}

void FeatureBatcher::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (arrived_.wait(lock, stop, [&] { return !waiting_.empty(); })) {
    std::vector<net::Exchange*> taken;
    for (size_t bytes = 0; bytes < kBatchBytes && !waiting_.empty(); waiting_.pop_front()) {
      bytes += taken.emplace_back(waiting_.front())->body().size();
    }
    if (!waiting_.empty()) arrived_.notify_one();
    lock.unlock();
    answer_together(taken);
    lock.lock();
  }
}

net::Reply FeatureBatcher::answer(std::string_view body) {
  try {
    return {200,
            features::answer_json(source_.read(project_, features::read_online_request(body)))};
  } catch (const Error&) {
    fail_request();
  }
}

void FeatureBatcher::answer_together(std::span<net::Exchange* const> exchanges) {
  // Until it is answered, each has no body.
  std::vector<net::Reply> replies(exchanges.size());
  try {
    std::vector<features::OnlineRequest> requests;
    requests.reserve(exchanges.size());
    for (const net::Exchange* const exchange : exchanges) {
      requests.push_back(features::read_online_request(exchange->body()));
    }
    source_.reader(project_).read_usual(requests,
                                        [&](size_t i, const features::OnlineAnswer& found) {
                                          replies[i] = {200, features::answer_json(found)};
                                        });
  } catch (const features::Unavailable& error) {
    for (size_t i = 0; i < exchanges.size(); ++i) {
      if (replies[i].body.empty()) replies[i] = exchanges[i]->failure(503, error.what());
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): each is tried alone below.
  }
  for (size_t i = 0; i < exchanges.size(); ++i) {
    try {
      if (replies[i].body.empty()) replies[i] = answer(exchanges[i]->body());
    } catch (const std::exception&) {
      replies[i] = exchanges[i]->failure();
    }
  }
  for (size_t i = 0; i < exchanges.size(); ++i) {
    exchanges[i]->resume([reply = std::move(replies[i])]() mutable { return std::move(reply); });
  }
}

}  // namespace tidemill::serve
