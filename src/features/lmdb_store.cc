// The embedded online store: one LMDB file for each set.
#include <fcntl.h>
#include <lmdb.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <map>
#include <mutex>

#include "base/atomic_file.h"
#include "features/online_store.h"

namespace tidemill::features {
namespace {

using std::chrono::seconds;

MDB_val value_of(std::string_view bytes) { return {bytes.size(), const_cast<char*>(bytes.data())}; }

class File {
 public:
  explicit File(std::string path) : path_(std::move(path)) {
    check(mdb_env_create(&environment_));
    // Addresses only. The file grows as it is filled.
    mdb_env_set_mapsize(environment_, size_t{256} << 30);
    mdb_env_set_maxreaders(environment_, 4096);
    // A crash may undo the last transaction, and with it the position that would skip its rows.
    const unsigned flags = MDB_NOSUBDIR | MDB_NOTLS | MDB_NORDAHEAD | MDB_NOMETASYNC;
    if (const int status = mdb_env_open(environment_, path_.c_str(), flags, 0666); status != 0) {
      mdb_env_close(environment_);
      check(status);
    }
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  // In a forked child, closing would drop the locks that it has taken itself.
  ~File() {
    if (process_ == getpid()) mdb_env_close(environment_);
  }

  // LMDB's locks belong to the process, which may therefore open a file only once.
  static std::shared_ptr<File> open(const std::string& path) {
    static std::mutex mutex;
    static std::map<std::string, std::shared_ptr<File>> files;
    const std::scoped_lock lock(mutex);
    // Only here are they closed, so none is opened while it is closing.
    std::erase_if(files, [](const auto& each) { return each.second.use_count() <= 1; });
    std::shared_ptr<File>& file = files[std::filesystem::weakly_canonical(path)];
    if (!file || !file->is_current()) file = std::make_shared<File>(path);
    return file;
  }

  bool is_current() const {
    struct stat state{};
    int descriptor = -1;
    mdb_env_get_fd(environment_, &descriptor);
    return process_ == getpid() && fstat(descriptor, &state) == 0 && state.st_nlink > 0;
  }

  void check(int status) const {
    if (status != 0) {
      throw Unavailable(fmt::format("the online store {}: {}", path_, mdb_strerror(status)));
    }
  }

  MDB_env* environment() const { return environment_; }
  const std::string& path() const { return path_; }

 private:
  std::string path_;
  pid_t process_ = getpid();
  MDB_env* environment_ = nullptr;
};

class LmdbTransaction {
 public:
  explicit LmdbTransaction(std::shared_ptr<File> file) : file_(std::move(file)) {
    begin(MDB_RDONLY);
  }
  // LMDB's own lock for writers has no deadline.
  LmdbTransaction(std::shared_ptr<File> file, seconds patience) : file_(std::move(file)) {
    try {
      lock_.emplace(file_->path() + "-writer", O_WRONLY | O_CREAT).lock(patience);
    } catch (const Error& error) {
      throw Unavailable(error.what());
    }
    // A reader that was killed would keep old pages from being used again.
    mdb_reader_check(file_->environment(), nullptr);
    begin(0);
  }
  LmdbTransaction(const LmdbTransaction&) = delete;
  LmdbTransaction& operator=(const LmdbTransaction&) = delete;
  ~LmdbTransaction() { mdb_txn_abort(transaction_); }

  std::string_view get(std::string_view key) const {
    MDB_val wanted = value_of(key);
    MDB_val found{};
    const int status = mdb_get(transaction_, table_, &wanted, &found);
    if (status == MDB_NOTFOUND) return {};
    file_->check(status);
    return {static_cast<const char*>(found.mv_data), found.mv_size};
  }

  void put(std::string_view key, std::string_view value) const {
    MDB_val under = value_of(key);
    MDB_val bytes = value_of(value);
    file_->check(mdb_put(transaction_, table_, &under, &bytes, 0));
  }

  void clear() const { file_->check(mdb_drop(transaction_, table_, 0)); }
  void commit() { file_->check(mdb_txn_commit(std::exchange(transaction_, nullptr))); }

 private:
  void begin(unsigned flags) {
    file_->check(mdb_txn_begin(file_->environment(), nullptr, flags, &transaction_));
    mdb_dbi_open(transaction_, nullptr, 0, &table_);
  }

  std::shared_ptr<File> file_;
  std::optional<Descriptor> lock_;
  MDB_txn* transaction_ = nullptr;
  MDB_dbi table_ = 0;
};

class LmdbStore final : public OnlineStore {
 public:
  explicit LmdbStore(std::string folder) : folder_(std::move(folder)) {}

  void fetch(std::span<Fetch> fetches) override {
    for (Fetch& fetch : fetches) {
      fetch.values.assign(fetch.keys.size(), {});
      const std::shared_ptr<File> file = file_of(fetch.set, false);
      if (!file) continue;
      const LmdbTransaction reading(file);
      for (size_t i = 0; i < fetch.keys.size(); ++i) fetch.values[i] = reading.get(fetch.keys[i]);
    }
  }

  bool swap(const std::string& set, std::span<const Change> changes) override {
    LmdbTransaction writing(file_of(set, true), seconds(5));
    for (const Change& change : changes) {
      if (writing.get(change.key).substr(0, kSealBytes) != change.seal) return false;
      if (!change.value.empty()) writing.put(change.key, change.value);
    }
    writing.commit();
    return true;
  }

  void replace(const std::string& set, const std::function<void(const Put&)>& fill) override {
    LmdbTransaction writing(file_of(set, true), seconds(60));
    writing.clear();
    fill(std::bind_front(&LmdbTransaction::put, &writing));
    writing.commit();
  }

  // Each transaction writes every page that it touches anew.
  size_t good_batch() const override { return 250'000; }

 private:
  std::shared_ptr<File> file_of(const std::string& set, bool create) {
    const std::scoped_lock lock(mutex_);
    const auto known = files_.find(set);
    if (known != files_.end() && known->second->is_current()) return known->second;
    const std::filesystem::path path = folder_ + "/" + set + ".mdb";
    if (!create && !std::filesystem::exists(path)) return nullptr;
    make_folders(path.parent_path());
    return files_[set] = File::open(path);
  }

  std::string folder_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<File>> files_;
};

}  // namespace

std::shared_ptr<OnlineStore> open_lmdb(const std::string& folder) {
  return std::make_shared<LmdbStore>(folder);
}

}  // namespace tidemill::features
