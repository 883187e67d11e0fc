#include "io/table_file.h"

#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/byte_size.h>

#include "base/arrow_status.h"
#include "base/waves.h"

namespace tidemill::io {

bool decode_some(Source& source,
                 const std::function<std::function<void()>(const Batch&)>& prepare) {
  std::vector<Piece> pieces;
  while (pieces.size() < 2 * wave_size()) {
    Piece piece = source.next();
    if (!piece) break;
    pieces.push_back(std::move(piece));
  }
  in_waves(pieces.size(), [&](size_t piece) { return prepare(pieces[piece]()); });
  return !pieces.empty();
}

NextRows joined_rows(std::shared_ptr<Source> source, std::function<Rows(const Batch&)> convert) {
  return [source = std::move(source), convert = std::move(convert)]() -> Rows {
    constexpr int64_t kBatchBytes = 16 << 20;
    arrow::RecordBatchVector batches;
    int64_t bytes = 0;
    const auto prepare = [&](const Batch& batch) {
      return [&, rows = convert(batch)] {
        bytes += arrow::util::TotalBufferSize(*batches.emplace_back(rows));
      };
    };
    while (bytes < kBatchBytes && decode_some(*source, prepare)) {
    }
    return batches.empty() ? nullptr : unwrap(arrow::ConcatenateRecordBatches(batches), "rows");
  };
}

std::shared_ptr<arrow::Schema> widened(const std::shared_ptr<arrow::Schema>& before,
                                       const std::shared_ptr<arrow::Schema>& next,
                                       const std::string& source) {
  if (!before || before->Equals(*next)) return before ? before : next;
  return unwrap(arrow::UnifySchemas({before, next}, arrow::Field::MergeOptions::Permissive()),
                source + " does not fit the rows before");
}

}  // namespace tidemill::io
