#include <arrow/io/buffered.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "io/csv_source.h"
#include "io/find_files.h"
#include "io/json_source.h"
#include "io/parquet_source.h"
#include "io/source.h"
#include "io/text_file.h"

namespace tidemill::io {
namespace {

// Null if the file is empty.
std::unique_ptr<Source> open_file(const InputFile& file,
                                  const std::shared_ptr<arrow::io::BufferedInputStream>& stored,
                                  const ReadOptions& options) {
  const std::string& name = file.location.name();
  std::optional<TextBlocks> blocks = open_text(stored, name);
  if (!blocks) {
    if (file.info.kind == Location::Kind::kStream) {
      fail("{}: Parquet cannot be read from a pipe; give the file's path", name);
    }
    return open_parquet(file.location, options);
  }
  const std::string_view text = trim(blocks->peek(1024));
  if (text.starts_with('{') && trim(text.substr(1)).find_first_of("\"}") == 0) {
    return open_json_lines(std::move(*blocks), name, options);
  }
  return open_csv(std::move(*blocks), name, options);
}

class FileSource final : public Source {
 public:
  FileSource(std::vector<InputFile> files, ReadOptions options)
      : files_(std::move(files)), options_(std::move(options)) {
    for (const InputFile& file : files_) total_bytes_ += static_cast<double>(file.info.size);
  }

  Piece next() override {
    for (; index_ < files_.size(); ++index_) {
      const InputFile& file = files_[index_];
      if (!current_) {
        stored_ = file.location.open_stream();
        current_ = open_file(file, stored_, options_);
        if (!current_ && !file.discovered) fail("{} is empty", file.location.name());
      }
      if (Piece piece = current_ ? current_->next() : Piece()) {
        return [piece = std::move(piece), input = file.input] {
          Batch batch = piece();
          batch.input = input;
          return batch;
        };
      }
      current_.reset();
      finished_bytes_ += static_cast<double>(file.info.size);
    }
    return {};
  }

  std::optional<double> fraction() const override {
    if (total_bytes_ == 0) return std::nullopt;
    if (!current_) return finished_bytes_ / total_bytes_;
    const std::optional<double> part = current_->fraction();
    const double bytes = part ? *part * static_cast<double>(files_[index_].info.size)
                              : static_cast<double>(stored_->raw()->Tell().ValueOr(0));
    return (finished_bytes_ + bytes) / total_bytes_;
  }

  bool may_wait() const override {
    return std::ranges::any_of(files_, [](const InputFile& file) {
      return !file.location.is_local() || file.info.kind == Location::Kind::kStream;
    });
  }

 private:
  std::vector<InputFile> files_;
  ReadOptions options_;
  size_t index_ = 0;
  std::shared_ptr<arrow::io::BufferedInputStream> stored_;
  std::unique_ptr<Source> current_;
  double total_bytes_ = 0;
  double finished_bytes_ = 0;
};

Dataset dataset_of_files(std::vector<InputFile> files) {
  Dataset dataset;
  for (const InputFile& file : files) {
    dataset.files.push_back(file.location.identity());
    dataset.repeatable &= file.info.kind != Location::Kind::kStream;
  }
  dataset.name = files.size() == 1 ? files.front().location.name()
                                   : fmt::format("{} and {} more", files.front().location.name(),
                                                 files.size() - 1);
  dataset.open = [files = std::move(files)](const ReadOptions& options) {
    return std::make_unique<FileSource>(files, options);
  };
  return dataset;
}

}  // namespace

Dataset file_dataset(const std::vector<std::string>& patterns) {
  return dataset_of_files(find_files(patterns));
}

Dataset dataset_of(const InputFile& file) { return dataset_of_files(std::vector{file}); }

}  // namespace tidemill::io
