#include <librdkafka/rdkafka.h>

#include <array>
#include <set>

#include "base/text.h"
#include "features/kafka_messages.h"

namespace tidemill::features {
namespace {

using Clock = std::chrono::steady_clock;
using Partitions = rd_kafka_topic_partition_list_t;

template <class T, auto kDestroy>
using Handle = std::unique_ptr<T, std::integral_constant<decltype(kDestroy), kDestroy>>;

constexpr size_t kBatchBytes = 64 << 20;
constexpr size_t kBatchMessages = 500'000;
constexpr int kPatienceMs = 10'000;

class KafkaStream final : public Stream {
 public:
  KafkaStream(std::string servers, std::string topic, const std::string& group,
              const std::map<std::string, std::string>& given)
      : topic_(std::move(topic)), servers_(std::move(servers)) {
    std::map<std::string, std::string> settings = given;
    settings.insert({{"bootstrap.servers", servers_},
                     {"group.id", group},
                     {"client.id", "tidemill"},
                     // Messages that Kafka has dropped unread are a loss that must not pass unseen.
                     {"auto.offset.reset", "error"},
                     {"session.timeout.ms", "10000"},
                     {"topic.metadata.refresh.interval.ms", "30000"},
                     {"fetch.wait.max.ms", "100"},
                     // A full queue stops fetching for a second.
                     {"queued.min.messages", "10000000"},
                     {"queued.max.messages.kbytes", "262144"}});
    settings["enable.auto.commit"] = "false";
    settings["enable.partition.eof"] = "true";
    std::array<char, 512> problem{};
    Handle<rd_kafka_conf_t, rd_kafka_conf_destroy> conf(rd_kafka_conf_new());
    for (const auto& [name, value] : settings) {
      const auto result = rd_kafka_conf_set(conf.get(), name.c_str(), value.c_str(), nullptr, 0);
      // Its own message would quote the value, which may be a secret.
      if (result == RD_KAFKA_CONF_UNKNOWN) fail("librdkafka has no setting {}", quote(name));
      if (result != RD_KAFKA_CONF_OK) fail("librdkafka cannot take that value of {}", quote(name));
    }
    rd_kafka_conf_set_opaque(conf.get(), this);
    rd_kafka_conf_set_rebalance_cb(conf.get(), rebalance);
    rd_kafka_conf_set_error_cb(conf.get(), note_error);
    if (!settings.contains("debug")) rd_kafka_conf_set_log_cb(conf.get(), nullptr);
    kafka_.reset(rd_kafka_new(RD_KAFKA_CONSUMER, conf.get(), problem.data(), problem.size()));
    if (!kafka_) fail("Kafka's settings: {}", problem.data());
    std::ignore = conf.release();
  }

  void subscribe() {
    partition_count();
    rd_kafka_poll_set_consumer(kafka_.get());
    const Handle<Partitions, rd_kafka_topic_partition_list_destroy> topics(
        rd_kafka_topic_partition_list_new(1));
    rd_kafka_topic_partition_list_add(topics.get(), topic_.c_str(), RD_KAFKA_PARTITION_UA);
    check(rd_kafka_subscribe(kafka_.get(), topics.get()));
  }

  KafkaStream(const KafkaStream&) = delete;
  KafkaStream& operator=(const KafkaStream&) = delete;
  // Leaves the group, so that the others need not wait for it.
  ~KafkaStream() override {
    marks_ = nullptr;
    rd_kafka_consumer_close(kafka_.get());
  }

  Messages read(const Marks& marks, std::chrono::milliseconds time, Progress& progress) override {
    marks_ = &marks;
    progress.start("Reading " + topic_);
    KafkaMessages gathered(topic_);
    Messages& messages = gathered.messages;
    const Clock::time_point end = Clock::now() + time;
    size_t bytes = 0;
    while (bytes < kBatchBytes && messages.list.size() < kBatchMessages && Clock::now() < end) {
      // Each call reads the clock several times if it may wait.
      Handle<rd_kafka_message_t, rd_kafka_message_destroy> message(
          rd_kafka_consumer_poll(kafka_.get(), 0));
      if (!message) {
        progress.update(messages.list.size(), std::nullopt, "");
        message.reset(rd_kafka_consumer_poll(kafka_.get(), 20));
      }
      if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
      if (!message) continue;
      if (message->err == RD_KAFKA_RESP_ERR_NO_ERROR) {
        bytes += message->len;
        gathered.add(message->partition, message->offset,
                     rd_kafka_message_timestamp(message.get(), nullptr),
                     {static_cast<const char*>(message->payload), message->len});
      } else if (message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        judge(*message);
      } else if (behind_.erase(message->partition) > 0 && behind_.empty()) {
        break;
      }
    }
    if (!problem_.empty() && problem_ != noted_) progress.note("Kafka: " + (noted_ = problem_));
    messages.caught_up = assigned_ && behind_.empty();
    return std::move(messages);
  }

  // Only for tools that show a group's lag.
  void release(const Messages& messages) override {
    if (!messages.list.empty()) rd_kafka_commit(kafka_.get(), nullptr, /*async=*/1);
  }

  int partition_count() {
    const Handle<rd_kafka_topic_t, rd_kafka_topic_destroy> topic(
        rd_kafka_topic_new(kafka_.get(), topic_.c_str(), nullptr));
    if (!topic) check(rd_kafka_last_error());
    const rd_kafka_metadata_t* described = nullptr;
    const rd_kafka_resp_err_t status =
        rd_kafka_metadata(kafka_.get(), 0, topic.get(), &described, kPatienceMs);
    rd_kafka_poll(kafka_.get(), 0);
    check(status);
    const Handle<const rd_kafka_metadata_t, rd_kafka_metadata_destroy> owned(described);
    problem_.clear();
    check(described->topic_cnt > 0 ? described->topics[0].err : RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC);
    return described->topics[0].partition_cnt;
  }

 private:
  void judge(const rd_kafka_message_t& message) {
    const std::string cause = rd_kafka_message_errstr(&message);
    if (message.err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET) {
      fail(
          "{} lacks the messages that the table needs next ({}). If they have expired, the setting "
          "auto.offset.reset=earliest goes on without them; a topic that was made anew needs "
          "another name",
          kafka_lane(topic_, message.partition), cause);
    }
    // After most others it reads on, and may have skipped messages that it could not decode.
    if (message.err != RD_KAFKA_RESP_ERR__MAX_POLL_EXCEEDED &&
        message.err != RD_KAFKA_RESP_ERR__TRANSPORT &&
        message.err != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) {
      fail("Kafka at {}, topic {}: {}", servers_, quote(topic_), cause);
    }
    problem_ = cause;
  }

  void check(rd_kafka_resp_err_t status) const {
    if (status == RD_KAFKA_RESP_ERR_NO_ERROR) return;
    fail("Kafka at {}, topic {}: {}", servers_, quote(topic_),
         problem_.empty() ? rd_kafka_err2str(status) : problem_);
  }

  static void note_error(rd_kafka_t* /*kafka*/, int status, const char* reason, void* opaque) {
    if (status == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) return;
    const std::string_view text = reason;
    static_cast<KafkaStream*>(opaque)->problem_ = text.substr(0, text.find(" (after "));
  }

  // The table, and not the group, says where each partition starts.
  static void rebalance(rd_kafka_t* kafka, rd_kafka_resp_err_t event, Partitions* partitions,
                        void* opaque) {
    auto& self = *static_cast<KafkaStream*>(opaque);
    self.behind_.clear();
    self.assigned_ = event == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS && self.marks_ != nullptr;
    try {
      for (auto& each : std::span(partitions->elems, self.assigned_ ? partitions->cnt : 0)) {
        const std::optional<int64_t> mark = (*self.marks_)(kafka_lane(self.topic_, each.partition));
        each.offset = mark ? *mark + 1 : RD_KAFKA_OFFSET_BEGINNING;
        self.behind_.insert(each.partition);
      }
    } catch (const std::exception&) {
      self.failure_ = std::current_exception();
      self.assigned_ = false;
    }
    rd_kafka_assign(kafka, self.assigned_ ? partitions : nullptr);
  }

  std::string topic_;
  std::string servers_;
  const Marks* marks_ = nullptr;
  bool assigned_ = false;
  // Partitions whose end has not been seen.
  std::set<int32_t> behind_;
  std::string problem_;
  std::string noted_;
  std::exception_ptr failure_;
  Handle<rd_kafka_t, rd_kafka_destroy> kafka_;
};

}  // namespace

std::unique_ptr<Stream> open_kafka(const FeatureSet& set, const std::string& table,
                                   const std::map<std::string, std::string>& settings) {
  for (const char* const own : {"partition.assignment.strategy", "group.protocol"}) {
    if (settings.contains(own)) fail("the setting {} cannot be changed", own);
  }
  auto stream = std::make_unique<KafkaStream>(
      set.source.servers, set.source.topic,
      fmt::format("tidemill-{}-{}-{}", set.project, set.name, table), settings);
  stream->subscribe();
  return stream;
}

int kafka_partitions(const std::string& servers, const std::string& topic,
                     const std::map<std::string, std::string>& settings) {
  return KafkaStream(servers, topic, "tidemill", settings).partition_count();
}

}  // namespace tidemill::features
