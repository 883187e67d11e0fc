// One Redis hash for each set.
#include <unistd.h>

#include <mutex>

#include "base/atomic_file.h"
#include "features/online_store.h"
#include "features/redis_connection.h"

namespace tidemill::features {
namespace {

// The arguments are each change's key, seal and value.
constexpr std::string_view kSwap = R"(
local keys, writes = {}, {}
for i = 1, #ARGV, 3 do keys[#keys + 1] = ARGV[i] end
for i, value in ipairs(redis.call('HMGET', KEYS[1], unpack(keys))) do
  if string.sub(value or '', 1, 8) ~= ARGV[3 * i - 1] then return 0 end
  if ARGV[3 * i] ~= '' then
    writes[#writes + 1] = keys[i]
    writes[#writes + 1] = ARGV[3 * i]
  end
end
if #writes > 0 then redis.call('HSET', KEYS[1], unpack(writes)) end
return 1)";

// Redis may have evicted the new hash, or restarted, while it was being filled.
constexpr std::string_view kTakeOver = R"(
if redis.call('HLEN', KEYS[2]) ~= tonumber(ARGV[1]) then return 0 end
redis.call('UNLINK', KEYS[1])
if ARGV[1] ~= '0' then
  redis.call('RENAME', KEYS[2], KEYS[1])
  redis.call('PERSIST', KEYS[1])
end
return 1)";

std::string hash_of(const std::string& set) { return "tidemill:" + set; }

class RedisStore final : public OnlineStore {
 public:
  explicit RedisStore(const std::string& url) : address_(url) {}

  void fetch(std::span<Fetch> fetches) override {
    Connection redis = borrow();
    std::vector<std::string_view> command;
    for (const Fetch& fetch : fetches) {
      const std::string hash = hash_of(fetch.set);
      command = {"HMGET", hash};
      command.insert(command.end(), fetch.keys.begin(), fetch.keys.end());
      redis->send(command);
    }
    for (Fetch& fetch : fetches) {
      const RedisConnection::Reply reply = redis->receive();
      if (reply->elements != fetch.keys.size()) throw Unavailable("Redis left keys unanswered");
      fetch.values.assign(reply->elements, {});
      for (size_t i = 0; i < reply->elements; ++i) {
        const redisReply& value = *reply->element[i];
        if (value.type == REDIS_REPLY_STRING) fetch.values[i].assign(value.str, value.len);
      }
    }
    give_back(std::move(redis));
  }

  bool swap(const std::string& set, std::span<const Change> changes) override {
    const std::string hash = hash_of(set);
    std::vector<std::string_view> command = {"EVAL", kSwap, "1", hash};
    for (const Change& change : changes) {
      command.insert(command.end(), {change.key, change.seal, change.value});
    }
    Connection redis = borrow();
    redis->send(command);
    const bool swapped = redis->receive()->integer == 1;
    give_back(std::move(redis));
    return swapped;
  }

  void replace(const std::string& set, const std::function<void(const Put&)>& fill) override {
    constexpr size_t kCommandBytes = 256 << 10;
    const std::string fresh = hash_of(set) + ":new-" + random_suffix();
    Connection redis = borrow();
    std::vector<std::string> words;
    size_t bytes = 0;
    size_t count = 0;
    int awaited = 0;
    // Redis works on each command while the next is made.
    const auto send_words = [&] {
      for (; awaited > 0; --awaited) redis->receive();
      if (words.empty()) return;
      std::vector<std::string_view> command = {"HSET", fresh};
      command.insert(command.end(), words.begin(), words.end());
      redis->send(command);
      // So a writer that is killed leaves nothing for long.
      redis->send({"EXPIRE", fresh, "600"});
      redis->flush();
      awaited = 2;
      words.clear();
      bytes = 0;
    };
    fill([&](std::string_view key, std::string_view value) {
      words.emplace_back(key);
      bytes += words.emplace_back(value).size();
      ++count;
      if (bytes >= kCommandBytes) send_words();
    });
    while (!words.empty() || awaited > 0) send_words();
    redis->send({"EVAL", kTakeOver, "2", hash_of(set), fresh, std::to_string(count)});
    if (redis->receive()->integer != 1) {
      throw Unavailable(fmt::format("Redis lost part of {} while it was written", set));
    }
    give_back(std::move(redis));
  }

  // Other clients wait while a script runs, and Lua unpacks at most 8,000 values.
  size_t good_batch() const override { return 1000; }

 private:
  using Connection = std::unique_ptr<RedisConnection>;

  Connection borrow() {
    while (true) {
      std::unique_lock lock(mutex_);
      // After a fork they are the parent's, and closing one would end its TLS.
      if (const pid_t own = getpid(); std::exchange(process_, own) != own) {
        for (Connection& inherited : std::exchange(idle_, {})) std::ignore = inherited.release();
      }
      if (idle_.empty()) break;
      Connection redis = std::move(idle_.back());
      idle_.pop_back();
      lock.unlock();
      if (!redis->was_closed()) return redis;
    }
    return std::make_unique<RedisConnection>(address_);
  }

  void give_back(Connection redis) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(redis));
  }

  RedisAddress address_;
  std::mutex mutex_;
  pid_t process_ = getpid();
  std::vector<Connection> idle_;
};

}  // namespace

std::shared_ptr<OnlineStore> open_redis(const std::string& url) {
  return std::make_shared<RedisStore>(url);
}

}  // namespace tidemill::features
