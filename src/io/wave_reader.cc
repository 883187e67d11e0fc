#include "io/wave_reader.h"

#include <arrow/record_batch.h>

#include <deque>

#include "base/waves.h"

namespace tidemill::io {
namespace {

using ArrowBatch = std::shared_ptr<arrow::RecordBatch>;

class WaveReader final : public arrow::RecordBatchReader {
 public:
  WaveReader(std::shared_ptr<arrow::Schema> schema, size_t pieces,
             std::function<ArrowBatch(size_t)> make)
      : schema_(std::move(schema)), pieces_(pieces), make_(std::move(make)) {}

  std::shared_ptr<arrow::Schema> schema() const override { return schema_; }

  arrow::Status ReadNext(ArrowBatch* batch) override {
    try {
      while (ready_.empty() && next_ < pieces_) make_wave();
    } catch (const std::exception& error) {
      return arrow::Status::Invalid(error.what());
    }
    *batch = ready_.empty() ? nullptr : ready_.front();
    ready_.empty() ? void(make_ = nullptr) : ready_.pop_front();
    return arrow::Status::OK();
  }

 private:
  void make_wave() {
    const size_t count = std::min(wave_size(), pieces_ - next_);
    std::deque<ArrowBatch> made;
    in_waves(count, [&](size_t piece) {
      return [&made, batch = make_(next_ + piece)] {
        if (batch->num_rows() > 0) made.push_back(batch);
      };
    });
    ready_ = std::move(made);
    next_ += count;
  }

  std::shared_ptr<arrow::Schema> schema_;
  size_t pieces_;
  // What it holds is given up at the end.
  std::function<ArrowBatch(size_t)> make_;
  size_t next_ = 0;
  std::deque<ArrowBatch> ready_;
};

}  // namespace

std::shared_ptr<arrow::RecordBatchReader> read_in_waves(
    std::shared_ptr<arrow::Schema> schema, size_t pieces,
    std::function<std::shared_ptr<arrow::RecordBatch>(size_t)> make) {
  return std::make_shared<WaveReader>(std::move(schema), pieces, std::move(make));
}

}  // namespace tidemill::io
