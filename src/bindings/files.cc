#include <arrow/record_batch.h>
#include <nanobind/stl/string_view.h>

#include "base/arrow_status.h"
#include "base/properties.h"
#include "bindings/arrow_capsules.h"
#include "io/output.h"
#include "io/table_digest.h"
#include "io/table_reader.h"
#include "io/table_writer.h"

namespace tidemill::bindings {
namespace {

using namespace io;
using Format = WriteOptions::Format;
using OptionalText = std::optional<std::string>;

std::optional<char> delimiter_of(const OptionalText& text) {
  return text ? std::optional(parse_delimiter(*text)) : std::nullopt;
}

std::string_view text_in(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::capsule read(const TableFiles& files, Format format, const SchemaFile& schema,
                 const std::vector<std::string>& columns) {
  std::shared_ptr<arrow::RecordBatchReader> rows;
  {
    const nb::gil_scoped_release released;
    rows = read_table(files,
                      format == Format::kCsv       ? csv_format(schema, files.stored(columns))
                      : format == Format::kParquet ? parquet_format(columns)
                                                   : json_format(),
                      columns);
  }
  return export_stream(rows);
}

// The cells of delimited text as training reads them, without types.
struct CellReader {
  CellReader(const std::string& url, const std::string& delimiter, bool header)
      : next(joined_rows(
            file_dataset({url}).open({.header = header, .delimiter = parse_delimiter(delimiter)}),
            [](const Batch& batch) { return batch.rows; })) {}

  NextRows next;
};

std::optional<nb::capsule> next_cells(const CellReader& reader) {
  Rows rows;
  {
    const nb::gil_scoped_release released;
    rows = reader.next();
  }
  return rows ? std::optional(stream_of(rows)) : std::nullopt;
}

void bind_tables(nb::module_& module) {
  nb::enum_<Format>(module, "Format")
      .value("CSV", Format::kCsv)
      .value("JSON_LINES", Format::kJsonLines)
      .value("PARQUET", Format::kParquet)
      .value("ARROW", Format::kArrow);
  nb::class_<SchemaFile>(module, "SchemaFile")
      .def(
          "__init__",
          [](SchemaFile* self, const nb::bytes& text, const std::string& source,
             const OptionalText& delimiter, std::optional<bool> header) {
            SchemaFile schema = parse_schema_file(text_in(text), source);
            if (delimiter) schema.delimiter = delimiter_of(delimiter);
            if (header) schema.header = header;
            new (self) SchemaFile(std::move(schema));
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none());
  nb::class_<TableFiles>(module, "TableFiles")
      .def(nb::init<std::string>(), WithoutGil())
      .def("listed",
           [](const TableFiles& self) {
             std::vector<std::pair<std::string, std::string>> listed;
             listed.reserve(self.files.size());
             for (const InputFile& file : self.files) {
               listed.emplace_back(file.location.name(), self.partition(file));
             }
             return listed;
           })
      .def("stamps", &TableFiles::stamps, WithoutGil())
      .def("read", &read);
  module.def(
      "write_table",
      [](nb::handle table, const std::string& url, Format format, const OptionalText& delimiter,
         bool header) {
        const auto rows = import_rows(table);
        const nb::gil_scoped_release released;
        TableDigest digest(*rows->schema());
        const int64_t count =
            write_table(*rows, Location(url), {format, delimiter_of(delimiter), header, true},
                        [&](const arrow::RecordBatch& batch) {
                          if (format == Format::kArrow) digest.add(batch);
                        });
        return std::pair(count, digest.text());
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  nb::class_<CellReader>(module, "CellReader")
      .def(nb::init<std::string, std::string, bool>(), WithoutGil())
      .def("next", &next_cells);
  module.def("table_digest", [](nb::handle table) {
    const auto rows = import_rows(table);
    const nb::gil_scoped_release released;
    TableDigest digest(*rows->schema());
    while (const auto batch = unwrap(rows->Next(), "the table")) digest.add(*batch);
    return digest.text();
  });
}

}  // namespace

void bind_files(nb::module_& module) {
  bind_tables(module);
  module.def(
      "list_folder",
      [](const std::string& url) {
        std::vector<std::string> names;
        for (const Location::Entry& entry : Location(url).list()) names.push_back(entry.name);
        return names;
      },
      WithoutGil());
  module.def(
      "kind_of_file",
      [](const std::string& url) {
        constexpr std::array kNames = {"missing", "file", "folder", "stream"};
        return kNames.at(static_cast<size_t>(Location(url).info().kind));
      },
      WithoutGil());
  module.def("read_file", [](const std::string& url, int64_t most_bytes) {
    std::string bytes;
    {
      const nb::gil_scoped_release released;
      bytes = Location(url).read(most_bytes);
    }
    return nb::bytes(bytes.data(), bytes.size());
  });
  module.def(
      "remove_files",
      [](const std::string& url) {
        const Location location(url);
        if (location.info().kind != Location::Kind::kMissing) location.remove();
      },
      WithoutGil());
  module.def("write_file", [](const std::string& url, const nb::bytes& bytes) {
    const std::string_view text = text_in(bytes);
    const nb::gil_scoped_release released;
    write_file(Location(url), text);
  });
  module.def(
      "file_checksum", [](const std::string& url) { return file_checksum(Location(url)); },
      WithoutGil());
  module.def("parse_properties", [](const nb::bytes& text, std::string_view source) {
    return parse_properties(text_in(text), source);
  });
}

}  // namespace tidemill::bindings
