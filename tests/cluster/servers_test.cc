#include <deque>
#include <future>

#include "cluster/server.h"
#include "cluster/sharded_table.h"
#include "support/testing.h"

namespace tidemill::cluster {
namespace {

using namespace std::chrono_literals;
using sparse::Bags;
using sparse::Embedding;

constexpr uint32_t kWidth = 3;
constexpr const char* kToken = "of-this-job";

// The first and the last feature share their keys.
Embedding new_embedding() {
  Embedding embedding({{{{{"a", "a"}}}, {{{"b", "b"}}}, {{{"c", "a"}}}}}, {.width = kWidth});
  embedding.set_updater(sparse::parse_updater("adagrad:learning_rate=0.5"));
  embedding.table().set_limits({.min_count = 2});
  return embedding;
}

std::shared_ptr<Bags> bags_of(const std::vector<std::array<uint8_t, 3>>& rows) {
  sparse::KeyBatch batch{static_cast<uint32_t>(rows.size()), {{}, {.space = 1}, {}}};
  for (uint32_t row = 0; row < rows.size(); ++row) {
    for (size_t f = 0; f < 3; ++f) {
      if (rows[row][f] % 5 == 0) continue;
      batch.features[f].keys.push_back(rows[row][f] % 32);
      batch.features[f].rows.push_back(row);
    }
  }
  return std::make_shared<Bags>(std::move(batch));
}

// The output, and the counts of unseen values. The operator is used `uses` times in the step.
auto train_on(Embedding& embedding, const std::shared_ptr<Bags>& bags, int uses) {
  sparse::Pooling pooling(embedding.spec(), bags);
  std::vector<float> out(pooling.output_vectors() * kWidth);
  const std::vector<uint32_t> unseen = embedding.forward(pooling, true, out.data(), Team());
  const sparse::Gradient first = embedding.backward(pooling, out.data(), Team());
  const sparse::Gradient second = embedding.backward(pooling, out.data(), Team());
  embedding.step(std::span<const sparse::Gradient* const>(std::array{&first, &second}).first(uses),
                 Team());
  return std::pair(out, unseen);
}

struct Servers {
  Servers(uint32_t count, uint32_t workers, std::chrono::milliseconds patience = kPatience) {
    for (uint32_t i = 0; i < count; ++i) {
      auto server = std::make_shared<Server>("127.0.0.1", kToken, workers, patience);
      addresses.push_back(server->address());
      Embedding& shard = shards.emplace_back(new_embedding());
      ends.push_back(std::async(std::launch::async, [server, &shard]() mutable {
        Holdings holdings({{&shard.table(), &shard}});
        std::exchange(server, nullptr)->serve(holdings);
      }));
    }
  }

  std::deque<Embedding> shards;
  std::vector<std::string> addresses;
  std::vector<std::future<void>> ends;
};

Embedding attached(const std::shared_ptr<Link>& link) {
  Embedding embedding = new_embedding();
  embedding.table().set_remote(sharded_table(link, 0, {&embedding.table(), &embedding}));
  return embedding;
}

RC_GTEST_PROP(Servers, TrainAsOneTableDoes,
              (const std::vector<std::vector<std::array<uint8_t, 3>>>& batches)) {
  const uint32_t count = *rc::gen::inRange(1, 4);
  Servers servers(count, 1);
  const auto link = std::make_shared<Link>(servers.addresses, kToken, 0, 1);
  Embedding local = new_embedding();
  Embedding remote = attached(link);
  bool alike = true;
  for (size_t i = 0; i < std::min<size_t>(batches.size(), 6); ++i) {
    const auto bags = bags_of(batches[i]);
    alike &= train_on(local, bags, 1 + i % 2) == train_on(remote, bags, 1 + i % 2);
  }
  link->leave();
  uint64_t keys = 0;
  for (uint32_t i = 0; i < count; ++i) {
    servers.ends[i].get();
    keys += servers.shards[i].table().counts().keys;
    servers.shards[i].table().space(0).for_each_key(
        [&](uint64_t key) { alike &= sparse::Shard{i, count}.holds(key); });
  }
  RC_ASSERT(alike);
  RC_ASSERT(keys == local.table().counts().keys);
}

TEST(Servers, RowsAskedForAheadLackOneStepAndLoseNone) {
  Servers servers(2, 1);
  const auto link = std::make_shared<Link>(servers.addresses, kToken, 0, 1);
  Embedding local = new_embedding();
  Embedding remote = attached(link);
  const std::vector<std::array<uint8_t, 3>> rows(2, {1, 2, 3});
  const auto next = bags_of(rows);
  remote.table().remote()->expect(next);
  const auto first = train_on(local, bags_of(rows), 1).first;
  EXPECT_EQ(train_on(remote, bags_of(rows), 1).first, first);
  std::vector<float> out(first.size());
  sparse::Pooling pooling(remote.spec(), next);
  remote.forward(pooling, true, out.data(), Team());
  EXPECT_EQ(out, first);
  EXPECT_EQ(train_on(remote, next, 1).first, train_on(local, next, 1).first);
  link->leave();
}

TEST(Servers, RefuseAnotherTokenAndGoOn) {
  Servers servers(1, 1);
  EXPECT_THAT([&] { Link(servers.addresses, "of-another-job", 0, 1, 300ms); },
              fails_with("is another job's"));
  Link(servers.addresses, kToken, 0, 1).leave();
  servers.ends[0].get();
}

TEST(Servers, EndWhenAWorkerIsLostAndSoDoTheOtherWorkers) {
  Servers servers(1, 2, 1500ms);
  Link waiting(servers.addresses, kToken, 0, 2);
  std::make_unique<Link>(servers.addresses, kToken, 1, 2).reset();
  EXPECT_THAT([&] { waiting.meet(); }, fails_with("was lost"));
  EXPECT_THAT([&] { servers.ends[0].get(); }, fails_with("worker 1 was lost"));
}

TEST(Servers, DoNotWaitForeverForAWorker) {
  EXPECT_THAT([] { Servers(1, 1, 100ms).ends[0].get(); }, fails_with("did not reach"));
}

}  // namespace
}  // namespace tidemill::cluster
