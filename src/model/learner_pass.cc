#include <algorithm>
#include <deque>
#include <mutex>
#include <set>
#include <utility>

#include "base/text.h"
#include "io/scan.h"
#include "model/learner_model.h"
#include "sparse/keyer.h"

namespace tidemill::model {
namespace {

struct Workspace {
  explicit Workspace(const LearnerSpec& spec) : learner(spec) {}

  std::shared_ptr<const io::Origin> origin;
  Learner learner;
  Targets targets;
  sparse::KeyBatch keys;
  sparse::RowBatch found;
  // For a remote table.
  sparse::BorrowedRows borrowed;
  std::vector<float> as_borrowed;
  Examples examples;
  std::vector<float> logits;
  // The batch's rows that become probes, their numbers, and their logits after their update.
  std::vector<uint32_t> probe_rows;
  std::vector<uint64_t> probe_numbers;
  std::vector<float> probe_logits;
  // Shared with the thread that shows progress.
  std::mutex metrics_mutex;
  Metrics metrics;
};

// Early steps are large, so their order shows in the result.
constexpr uint64_t kRowsInStrictOrder = 50'000;

// How many neighbouring batches may be learned from at once. Cores that learn together fight over
// the rows of common keys, which pays only where the factors are most of the work.
int learning_window(const LearnerSpec& spec, int threads) {
  constexpr uint64_t kFloatsInTurn = 32;
  return uint64_t{spec.factor_segment().width} * threads <= kFloatsInTurn ? 1 : threads + 1;
}

class LearnerPass {
 public:
  LearnerPass(LearnerModel& model, int threads, Run& run)
      : model_(model),
        run_(run),
        keyer_(model.schema),
        targets_(model.layout.label, model.layout.weight),
        window_(learning_window(model.spec, threads)),
        first_epoch_(run.rows == 0),
        next_row_(model.rows_read() + run.rows) {
    for (int i = 0; i < threads; ++i) workspaces_.emplace_back(model.spec);
  }

  void learn(int worker, const io::Batch& batch, io::Turn& turn) {
    Workspace& w = workspaces_[worker];
    if (batch.origin != w.origin) note_columns(w.origin = batch.origin);
    targets_.read(batch, w.targets);
    uint64_t kept = 0;
    int window = 1;
    turn.in_order([&] {
      if (model_.leveller.rows >= kRowsInStrictOrder) window = window_;
      kept = choose_rows(w);
    });
    keyer_.key(
        batch.size(),
        [&](const std::string& name) { return sparse::Cells(batch.column(name), name); }, w.keys);
    if (std::cmp_less(kept, batch.size())) sparse::drop_weightless_rows(w.targets.weights, w.keys);

    w.logits.resize(batch.size());
    if (sparse::RemoteTable* const remote = model_.table->remote()) {
      learn_borrowed(w, *remote, turn);
    } else {
      learn_in_place(w, turn, window);
    }
    record(w, kept);
  }

  void show(Progress& progress, std::optional<double> fraction) {
    progress.update(rows_, fraction, metrics().quality().to_string());
  }

  void finish(Progress& progress) {
    if (first_epoch_) note_new_columns(progress);
    const Metrics all = metrics();
    const Quality seen = all.quality();
    run_.rows += rows_;
    model_.leveller.positives += seen.positives;
    if (!first_epoch_) return;
    run_.progressive = seen;
    run_.bands = all.bands();
  }

 private:
  void learn_examples(Workspace& w) {
    w.learner.learn(w.examples, w.targets, kept_share(), model_.bias, w.logits, w.probe_rows,
                    w.probe_logits);
  }

  void learn_in_place(Workspace& w, io::Turn& turn, int window) {
    sparse::Table::Lease lease;
    const auto look_up = [&] {
      lease = model_.table->find_or_add(w.keys, w.found);
      w.examples.assign(w.keys, w.found, w.learner.needs_features());
    };
    // Admission and eviction depend on order. Eviction also waits for all leases, so none may be
    // held by a batch that is waiting for its turn.
    const sparse::Table::Limits& limits = model_.retention.limits;
    if (limits.min_count == 1 && limits.max_bytes == 0) look_up();
    turn.in_order(
        [&] {
          if (!lease) look_up();
          learn_examples(w);
          lease.unlock();
        },
        window);
  }

  // A batch moves its common keys far, so the next must see that. Others are keyed meanwhile.
  void learn_borrowed(Workspace& w, sparse::RemoteTable& remote, io::Turn& turn) {
    const sparse::Bags bags(w.keys);
    turn.in_order([&] {
      remote.pull(bags, true, w.borrowed);
      w.as_borrowed = w.borrowed.floats;
      w.borrowed.spread(bags, w.found);
      w.examples.assign(w.keys, w.found, w.learner.needs_features());
      learn_examples(w);
      remote.give_back(bags, w.as_borrowed, w.borrowed.floats);
    });
  }

  void note_columns(const std::shared_ptr<const io::Origin>& origin) {
    const std::scoped_lock lock(record_mutex_);
    for (const std::string& column : origin->columns) {
      if (columns_met_.size() < io::kMaxColumns) columns_met_.insert(lower(column));
    }
  }

  void note_new_columns(Progress& progress) {
    for (const std::string& column : model_.layout.columns) {
      columns_met_.erase(lower(column));
      columns_met_.erase(lower(column.substr(0, column.rfind('.'))));
    }
    for (const std::string& other : {model_.layout.label, model_.layout.weight}) {
      columns_met_.erase(lower(other));
    }
    if (columns_met_.empty()) return;
    progress.note("New columns, which this model does not use: " +
                  list_names(std::vector(columns_met_.begin(), columns_met_.end())));
  }

  Metrics metrics() {
    Metrics all;
    for (Workspace& w : workspaces_) {
      const std::scoped_lock lock(w.metrics_mutex);
      all.merge(w.metrics);
    }
    return all;
  }

  double kept_share() const { return run_.negative_rate * run_.sampled_at; }

  // Returns how many rows are kept.
  uint64_t choose_rows(Workspace& w) {
    down_sample(w.targets, run_.negative_rate, model_.spec.seed, next_row_);
    const uint64_t first = model_.leveller.rows;
    uint64_t number = first;
    uint64_t probe = Leveller::next_probe(number);
    w.probe_rows.clear();
    w.probe_numbers.clear();
    for (uint32_t row = 0; row < w.targets.labels.size(); ++row) {
      if (w.targets.weights[row] == 0 || number++ != probe) continue;
      w.probe_rows.push_back(row);
      w.probe_numbers.push_back(std::exchange(probe, Leveller::next_probe(number)));
    }
    w.probe_logits.resize(w.probe_rows.size());
    next_row_ += w.targets.labels.size();
    model_.leveller.rows = number;
    return number - first;
  }

  void record(Workspace& w, uint64_t kept_rows) {
    const auto true_weight = [&, share = kept_share()](size_t row) {
      return w.targets.true_weight(row, share);
    };
    std::vector<Probe> probes;
    probes.reserve(w.probe_rows.size());
    for (size_t i = 0; i < w.probe_rows.size(); ++i) {
      probes.push_back({w.probe_logits[i], true_weight(w.probe_rows[i])});
    }
    copy_keys(w.keys, w.probe_rows, probes);

    rows_ += w.logits.size();
    {
      const std::scoped_lock lock(w.metrics_mutex);
      for (size_t row = 0; row < w.logits.size(); ++row) {
        if (w.targets.weights[row] > 0) {
          w.metrics.add({w.logits[row], w.targets.labels[row], true_weight(row)});
        }
      }
    }
    const std::scoped_lock lock(record_mutex_);
    for (size_t i = 0; i < probes.size(); ++i) {
      model_.leveller.add(w.probe_numbers[i], std::move(probes[i]));
    }
    if (first_epoch_) add_coverage(w.keys, w.found, kept_rows, run_.coverage);
  }

  LearnerModel& model_;
  Run& run_;
  sparse::Keyer keyer_;
  TargetReader targets_;
  int window_;
  bool first_epoch_;
  uint64_t next_row_;
  std::deque<Workspace> workspaces_;
  std::mutex record_mutex_;
  std::set<std::string> columns_met_;
  std::atomic<uint64_t> rows_ = 0;
};

}  // namespace

void LearnerModel::start_run(const Run& run, int /*threads*/) {
  if (runs.empty()) bias.offset = static_cast<float>(std::log(run.negative_rate * run.sampled_at));
}

void LearnerModel::learn(std::unique_ptr<io::Source> source, int threads, Run& run,
                         Progress& progress) {
  LearnerPass pass(*this, threads, run);
  io::scan(*source, threads, std::bind_front(&LearnerPass::learn, &pass),
           [&](std::optional<double> fraction) { pass.show(progress, fraction); });
  pass.finish(progress);
}

void LearnerModel::finish_run() {
  bias.correction = leveller.correction(table->rows(), schema.spaces(), spec, bias);
}

}  // namespace tidemill::model
