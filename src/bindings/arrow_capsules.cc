#include "bindings/arrow_capsules.h"

#include <arrow/c/bridge.h>
#include <arrow/chunked_array.h>
#include <arrow/record_batch.h>

#include "base/arrow_status.h"

namespace tidemill::bindings {
namespace {

template <class Struct>
constexpr const char* kName = std::is_same_v<Struct, ArrowSchema>  ? "arrow_schema"
                              : std::is_same_v<Struct, ArrowArray> ? "arrow_array"
                                                                   : "arrow_array_stream";

template <class Struct>
nb::capsule new_capsule() {
  return nb::capsule(new Struct{}, kName<Struct>, [](void* pointer) noexcept {
    const std::unique_ptr<Struct> exported(static_cast<Struct*>(pointer));
    if (exported->release != nullptr) exported->release(exported.get());
  });
}

template <class Struct>
Struct* inside(nb::handle capsule) {
  return static_cast<Struct*>(nb::cast<nb::capsule>(capsule).data(kName<Struct>));
}

template <class Export>
nb::tuple export_pair(Export fill) {
  const nb::capsule schema = new_capsule<ArrowSchema>();
  const nb::capsule array = new_capsule<ArrowArray>();
  check(fill(inside<ArrowArray>(array), inside<ArrowSchema>(schema)), "the rows");
  return nb::make_tuple(schema, array);
}

}  // namespace

std::shared_ptr<arrow::RecordBatchReader> import_rows(nb::handle table) {
  const nb::object stream = table.attr("__arrow_c_stream__")();
  return unwrap(arrow::ImportRecordBatchReader(inside<ArrowArrayStream>(stream)), "the table");
}

std::shared_ptr<arrow::ChunkedArray> import_column(nb::handle column) {
  if (!nb::hasattr(column, "__arrow_c_array__")) {
    const nb::object stream = column.attr("__arrow_c_stream__")();
    return unwrap(arrow::ImportChunkedArray(inside<ArrowArrayStream>(stream)), "a column");
  }
  const nb::object pair = column.attr("__arrow_c_array__")();
  return std::make_shared<arrow::ChunkedArray>(unwrap(
      arrow::ImportArray(inside<ArrowArray>(pair[1]), inside<ArrowSchema>(pair[0])), "a column"));
}

std::shared_ptr<arrow::Schema> import_schema(nb::handle schema) {
  const nb::object capsule = schema.attr("__arrow_c_schema__")();
  return unwrap(arrow::ImportSchema(inside<ArrowSchema>(capsule)), "the columns");
}

nb::tuple export_rows(const arrow::RecordBatch& rows) {
  return export_pair([&](ArrowArray* array, ArrowSchema* schema) {
    return arrow::ExportRecordBatch(rows, array, schema);
  });
}

nb::tuple export_array(const arrow::Array& values) {
  return export_pair([&](ArrowArray* array, ArrowSchema* schema) {
    return arrow::ExportArray(values, array, schema);
  });
}

nb::capsule export_stream(const std::shared_ptr<arrow::RecordBatchReader>& rows) {
  nb::capsule stream = new_capsule<ArrowArrayStream>();
  check(arrow::ExportRecordBatchReader(rows, inside<ArrowArrayStream>(stream)), "the rows");
  return stream;
}

nb::capsule stream_of(const std::shared_ptr<arrow::RecordBatch>& rows) {
  return export_stream(unwrap(arrow::RecordBatchReader::Make({rows}), "the rows"));
}

nb::capsule export_column(const std::shared_ptr<arrow::ChunkedArray>& column) {
  nb::capsule stream = new_capsule<ArrowArrayStream>();
  check(arrow::ExportChunkedArray(column, inside<ArrowArrayStream>(stream)), "a column");
  return stream;
}

}  // namespace tidemill::bindings
