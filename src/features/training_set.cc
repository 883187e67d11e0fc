#include "features/training_set.h"

#include <arrow/record_batch.h>

#include "base/atomic_file.h"
#include "base/text.h"
#include "base/waves.h"
#include "io/avro_writer.h"
#include "io/output.h"
#include "io/wave_reader.h"

namespace tidemill::features {

void check_destination(const io::Location& folder, std::string_view format) {
  if (format != "parquet" && format != "avro") {
    fail("format must be parquet or avro, not {}", quote(format));
  }
  const io::Location::Kind kind = folder.info().kind;
  if (kind != io::Location::Kind::kMissing &&
      (kind != io::Location::Kind::kFolder || !folder.list().empty())) {
    fail("{} must be a new or empty folder, so that no other rows mix with these", folder.name());
  }
}

std::shared_ptr<arrow::RecordBatchReader> stream_rows(std::shared_ptr<const Retrieval> retrieval) {
  const auto schema = retrieval->schema();
  const size_t pieces = retrieval->pieces();
  return io::read_in_waves(schema, pieces,
                           std::bind_front(&Retrieval::piece, std::move(retrieval)));
}

void write_files(const Retrieval& retrieval, const io::Location& folder, std::string_view prefix,
                 std::string_view format, Progress& progress) {
  constexpr size_t kPiecesInAFile = 2;
  if (folder.is_local()) make_folders(folder.path());
  const size_t files =
      std::max<size_t>((retrieval.pieces() + kPiecesInAFile - 1) / kPiecesInAFile, 1);
  const auto path_of = [&](size_t file) {
    return folder.child(fmt::format("part-{}{:06}.{}", prefix, file, format));
  };
  progress.start("Writing");
  try {
    in_waves(
        files,
        [&](size_t file) {
          const auto writer = (format == "avro" ? io::open_avro : io::TableWriter::open)(
              path_of(file), retrieval.schema());
          const size_t end = std::min((file + 1) * kPiecesInAFile, retrieval.pieces());
          for (size_t piece = file * kPiecesInAFile; piece < end; ++piece) {
            writer->prepare(retrieval.piece(piece))();
          }
          writer->commit();
          return nullptr;
        },
        [&](size_t done) {
          progress.update(retrieval.rows() * done / files, static_cast<double>(done) / files, "");
        });
  } catch (const std::exception&) {
    // Half a training set would be taken for a whole one.
    for (size_t file = 0; file < files; ++file) {
      if (path_of(file).info().kind == io::Location::Kind::kFile) path_of(file).remove();
    }
    throw;
  }
  progress.clear();
}

void write_rows(const Retrieval& retrieval, const io::Location& folder, std::string_view format,
                Progress& progress) {
  check_destination(folder, format);
  write_files(retrieval, folder, "", format, progress);
  io::write_file(folder.child("_SUCCESS"), "");
}

}  // namespace tidemill::features
