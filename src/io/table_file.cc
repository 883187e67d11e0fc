#include "io/table_file.h"

#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/arrow_status.h"
#include "base/waves.h"

namespace tidemill::io {

bool decode_some(Source& source,
                 const std::function<std::function<void()>(const Batch&)>& prepare) {
  constexpr size_t kPieces = 32;
  std::vector<Piece> pieces;
  while (pieces.size() < kPieces) {
    Piece piece = source.next();
    if (!piece) break;
    pieces.push_back(std::move(piece));
  }
  in_waves(pieces.size(), [&](size_t piece) { return prepare(pieces[piece]()); });
  return !pieces.empty();
}

NextRows joined_rows(std::shared_ptr<Source> source, std::function<Rows(const Batch&)> convert) {
  return [source = std::move(source), convert = std::move(convert)]() -> Rows {
    arrow::RecordBatchVector batches;
    decode_some(*source, [&](const Batch& batch) {
      return [&batches, rows = convert(batch)] { batches.push_back(rows); };
    });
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
