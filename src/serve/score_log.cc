#include "serve/score_log.h"

#include <arrow/record_batch.h>
#include <spdlog/spdlog.h>

#include <map>
#include <mutex>
#include <thread>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/pause.h"
#include "base/times.h"
#include "base/units.h"
#include "io/output.h"
#include "io/table_writer.h"
#include "serve/log_table.h"

namespace tidemill::serve {
namespace {

using Clock = std::chrono::steady_clock;

// Of rows that are not yet in a file.
constexpr uint64_t kMaxBytes = 512 << 20;
constexpr uint64_t kFileBytes = 64 << 20;

// At least what they take in a LogTable.
uint64_t table_bytes(const ScoredRows& rows) {
  const uint64_t count = rows.scores.size();
  uint64_t bytes = count * (32 + rows.model->version.size());
  for (const ScoredRows::Request& request : rows.requests) {
    bytes += request.rows * request.id.size();
  }
  for (const TextCells& column : rows.columns) {
    bytes += sizeof(TextCells) + sizeof(ShortText) * count;
    for (size_t row = 0; !column.long_texts.empty() && row < column.size(); ++row) {
      bytes += column[row].size() * (column.size() == count ? 1 : count);
    }
  }
  return bytes;
}

// Columns that outlive the request. Moving it leaves them where they are.
class CopiedColumns {
 public:
  explicit CopiedColumns(std::span<const TextCells> columns)
      : columns_(columns.begin(), columns.end()) {
    size_t views = 0;
    size_t bytes = 0;
    for (const TextCells& column : columns) {
      views += column.size();
      bytes += column.long_texts.size();
    }
    views_.resize(views);
    long_texts_.resize(bytes);
    ShortText* view = views_.data();
    char* text = long_texts_.data();
    for (TextCells& column : columns_) {
      const TextCells copy = {{view, column.size()}, {text, column.long_texts.size()}};
      view = std::ranges::copy(column.views, view).out;
      text = std::ranges::copy(column.long_texts, text).out;
      column = copy;
    }
  }

  CopiedColumns(CopiedColumns&&) = default;

  std::span<const TextCells> get() const { return columns_; }

 private:
  std::vector<TextCells> columns_;
  std::vector<ShortText> views_;
  std::vector<char> long_texts_;
};

}  // namespace

class ScoreLog::Writer {
 public:
  Writer(io::Location folder, std::chrono::milliseconds interval)
      : folder_(std::move(folder)),
        interval_(interval),
        thread_(std::bind_front(&Writer::run, this)) {}

  void add(ScoredRows rows) {
    if (rows.scores.empty()) return;
    const uint64_t bytes = table_bytes(rows);
    CopiedColumns columns(rows.columns);
    rows.columns = columns.get();
    const auto now = std::chrono::duration_cast<std::chrono::microseconds>(
        std::chrono::system_clock::now().time_since_epoch());
    const std::scoped_lock lock(mutex_);
    if (bytes_ + bytes > kMaxBytes) {
      dropped_ += rows.scores.size();
      return;
    }
    bytes_ += bytes;
    queue_.push_back({std::move(rows), std::move(columns), now.count(), bytes});
  }

  void close() {
    thread_.request_stop();
    thread_.join();
    uint64_t lost = 0;
    for (const File& file : files_) lost += file.rows->num_rows();
    if (lost > 0) fail("{} rows of the log are lost: {}", format_count(lost), problem_);
  }

  std::string problem() const {
    const std::scoped_lock lock(mutex_);
    return problem_;
  }

  void add_metrics(net::MetricsText& metrics) const {
    const std::scoped_lock lock(mutex_);
    metrics.add({"tidemill_log_rows_total", "counter", "Rows written to the log."}, {}, written_);
    metrics.add({"tidemill_log_dropped_rows_total", "counter", "Rows that found no room."}, {},
                dropped_);
    metrics.add({"tidemill_log_errors_total", "counter", "Tries to write a file that failed."}, {},
                failures_);
  }

 private:
  struct Queued {
    ScoredRows rows;
    CopiedColumns columns;
    int64_t time;
    uint64_t bytes;
  };
  struct Open {
    LogTable table;
    Clock::time_point due;
    uint64_t bytes = 0;
  };
  struct File {
    io::Location location;
    std::shared_ptr<arrow::RecordBatch> rows;
    uint64_t bytes;
  };

  void run(const std::stop_token& stop) {
    for (bool last = false; !last;) {
      pause_for(std::chrono::milliseconds(20), stop);
      last = stop.stop_requested();
      gather();
      for (auto at = open_.begin(); at != open_.end();) {
        at = last || Clock::now() >= at->second->due ? seal(at) : std::next(at);
      }
      if (last || Clock::now() >= next_try_) write_files();
    }
  }

  void gather() {
    std::unique_lock lock(mutex_);
    const std::vector<Queued> queued = std::exchange(queue_, {});
    const uint64_t dropped = dropped_;
    lock.unlock();
    if (dropped > dropped_when_told_ && Clock::now() >= next_telling_) {
      spdlog::error("The log cannot keep up, and has dropped {} rows", format_count(dropped));
      dropped_when_told_ = dropped;
      next_telling_ = Clock::now() + std::chrono::minutes(1);
    }
    for (const Queued& each : queued) {
      const LoggedModel& model = *each.rows.model;
      const auto found = open_.find(model.name);
      if (found != open_.end() &&
          (found->second->bytes > kFileBytes || found->second->table.columns() != model.columns)) {
        seal(found);
      }
      std::unique_ptr<Open>& open = open_[model.name];
      if (!open) {
        open = std::make_unique<Open>(Open{LogTable(model.columns), Clock::now() + interval_});
      }
      open->table.add(each.rows, each.time);
      open->bytes += each.bytes;
    }
  }

  using OpenTables = std::map<std::string, std::unique_ptr<Open>>;

  OpenTables::iterator seal(OpenTables::iterator at) {
    std::string time = utc_now();
    std::erase_if(time, [](char c) { return c == '-' || c == ':'; });
    const std::string name = fmt::format("{}-{}-{}.parquet", time, ++sealed_, random_suffix());
    files_.push_back(
        {folder_.child(at->first).child(name), at->second->table.finish(), at->second->bytes});
    return open_.erase(at);
  }

  void write_files() {
    for (; !files_.empty(); files_.pop_front()) {
      const File& file = files_.front();
      try {
        const auto writer = io::TableWriter::open(file.location, file.rows->schema());
        writer->prepare(file.rows)();
        writer->commit();
      } catch (const std::exception& error) {
        if (problem().empty()) spdlog::error("The log keeps its rows for now: {}", error.what());
        next_try_ = Clock::now() + std::chrono::seconds(1);
        const std::scoped_lock lock(mutex_);
        problem_ = error.what();
        ++failures_;
        return;
      }
      const std::scoped_lock lock(mutex_);
      problem_.clear();
      written_ += file.rows->num_rows();
      bytes_ -= file.bytes;
    }
  }

  io::Location folder_;
  std::chrono::milliseconds interval_;

  mutable std::mutex mutex_;
  std::vector<Queued> queue_;
  uint64_t bytes_ = 0;
  uint64_t written_ = 0;
  uint64_t dropped_ = 0;
  uint64_t failures_ = 0;
  std::string problem_;

  // The thread's own.
  OpenTables open_;
  std::deque<File> files_;
  uint64_t sealed_ = 0;
  Clock::time_point next_try_;
  uint64_t dropped_when_told_ = 0;
  Clock::time_point next_telling_;
  std::jthread thread_;
};

ScoreLog::ScoreLog(const io::Location& folder, std::chrono::milliseconds interval) {
  const io::Location probe = folder.child(".probe-" + random_suffix());
  io::write_file(probe, "");
  probe.remove();
  writer_ = std::make_unique<Writer>(folder, interval);
}

ScoreLog::~ScoreLog() = default;

void ScoreLog::add(ScoredRows rows) { writer_->add(std::move(rows)); }

void ScoreLog::close() { writer_->close(); }

std::string ScoreLog::problem() const { return writer_->problem(); }

void ScoreLog::add_metrics(net::MetricsText& metrics) const { writer_->add_metrics(metrics); }

}  // namespace tidemill::serve
