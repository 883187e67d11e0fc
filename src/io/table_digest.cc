#include "io/table_digest.h"

#include <arrow/array.h>
#include <arrow/buffer.h>
#include <arrow/compute/api_vector.h>
#include <arrow/extension_type.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/util/bit_run_reader.h>

#include "base/arrow_status.h"
#include "base/checksum.h"

namespace tidemill::io {
namespace {

constexpr const char* kContext = "a column";

std::string serialized(const std::shared_ptr<arrow::Array>& values) {
  const auto rows = arrow::RecordBatch::Make(arrow::schema({arrow::field("", values->type())}),
                                             values->length(), {values});
  return unwrap(arrow::ipc::SerializeRecordBatch(*rows, arrow::ipc::IpcWriteOptions::Defaults()),
                kContext)
      ->ToString();
}

template <class Values>
void add_to(Checksum& checksum, const Values& values) {
  checksum.add(std::as_bytes(std::span(values)));
}

}  // namespace

// Nulls, lengths and values are three streams, so that no batch's end shows in any.
class TableDigest::Column {
 public:
  void add(std::shared_ptr<arrow::Array> values) {
    if (values->type_id() == arrow::Type::EXTENSION) {
      values = static_cast<const arrow::ExtensionArray&>(*values).storage();
    }
    if (values->type_id() == arrow::Type::DICTIONARY) {
      const auto& coded = static_cast<const arrow::DictionaryArray&>(*values);
      if (!dictionary_ ||
          (dictionary_ != coded.dictionary() && !dictionary_->Equals(coded.dictionary()))) {
        add_to(values_, std::array{rows_, coded.dictionary()->length()});
        child(0).add(dictionary_ = coded.dictionary());
      }
      values = coded.indices();
    }
    if (values->null_count() > 0) {
      std::vector<int64_t> nulls;
      for (int64_t row = 0; row < values->length(); ++row) {
        if (values->IsNull(row)) nulls.push_back(rows_ + row);
      }
      add_to(nulls_, nulls);
    }
    rows_ += values->length();
    if (values->null_count() == values->length()) return;
    arrow::internal::VisitSetBitRunsVoid(
        values->null_bitmap_data(), values->offset(), values->length(),
        [&](int64_t first, int64_t count) { add_present(*values, first, first + count); });
  }

  std::string text() const {
    std::string text =
        fmt::format("{} {}{}{}(", rows_, nulls_.text(), sizes_.text(), values_.text());
    for (const Column& each : children_) text += each.text();
    return text + ")";
  }

 private:
  void add_present(const arrow::Array& values, int64_t first, int64_t end) {
    switch (values.type_id()) {
      case arrow::Type::BOOL: {
        std::string flags;
        for (int64_t row = first; row < end; ++row) {
          flags += static_cast<const arrow::BooleanArray&>(values).Value(row) ? '1' : '0';
        }
        return add_to(values_, flags);
      }
      case arrow::Type::STRING:
      case arrow::Type::BINARY:
        return add_texts<arrow::BinaryArray>(values, first, end);
      case arrow::Type::LARGE_STRING:
      case arrow::Type::LARGE_BINARY:
        return add_texts<arrow::LargeBinaryArray>(values, first, end);
      case arrow::Type::STRING_VIEW:
      case arrow::Type::BINARY_VIEW:
        return add_texts<arrow::BinaryViewArray>(values, first, end);
      case arrow::Type::LIST:
      case arrow::Type::MAP:
        return add_lists<arrow::ListArray>(values, first, end);
      case arrow::Type::LARGE_LIST:
        return add_lists<arrow::LargeListArray>(values, first, end);
      case arrow::Type::FIXED_SIZE_LIST:
        return add_lists<arrow::FixedSizeListArray>(values, first, end);
      case arrow::Type::STRUCT:
        for (size_t i = 0;
             const auto& field : static_cast<const arrow::StructArray&>(values).fields()) {
          child(i++).add(field->Slice(first, end - first));
        }
        return;
      default:
        break;
    }
    const int64_t width = values.type()->byte_width();
    // For rare types such as unions, equal columns may count as different.
    if (width < 0) return add_to(values_, serialized(values.Slice(first, end - first)));
    const auto* const bytes = values.data()->GetValues<std::byte>(1, 0);
    values_.add(
        {bytes + (values.offset() + first) * width, static_cast<size_t>((end - first) * width)});
  }

  template <class Texts>
  void add_texts(const arrow::Array& values, int64_t first, int64_t end) {
    const auto& texts = static_cast<const Texts&>(values);
    lengths_.clear();
    for (int64_t row = first; row < end; ++row) lengths_.push_back(texts.GetView(row).size());
    add_to(sizes_, lengths_);
    if constexpr (std::is_same_v<Texts, arrow::BinaryViewArray>) {
      for (int64_t row = first; row < end; ++row) add_to(values_, texts.GetView(row));
    } else {
      add_to(values_, std::string_view(texts.GetView(first).data(),
                                       texts.value_offset(end) - texts.value_offset(first)));
    }
  }

  template <class Lists>
  void add_lists(const arrow::Array& values, int64_t first, int64_t end) {
    const auto& lists = static_cast<const Lists&>(values);
    lengths_.clear();
    for (int64_t row = first; row < end; ++row) lengths_.push_back(lists.value_length(row));
    add_to(sizes_, lengths_);
    const int64_t start = lists.value_offset(first);
    child(0).add(lists.values()->Slice(start, lists.value_offset(end) - start));
  }

  Column& child(size_t number) {
    if (number >= children_.size()) children_.resize(number + 1);
    return children_[number];
  }

  Checksum nulls_;
  Checksum sizes_;
  Checksum values_;
  int64_t rows_ = 0;
  std::vector<uint32_t> lengths_;
  std::shared_ptr<arrow::Array> dictionary_;
  std::vector<Column> children_;
};

TableDigest::TableDigest(const arrow::Schema& schema)
    : schema_(unwrap(arrow::ipc::SerializeSchema(schema), "the columns")->ToString()),
      columns_(schema.num_fields()) {}

TableDigest::~TableDigest() = default;

void TableDigest::add(const arrow::RecordBatch& rows) {
  rows_ += rows.num_rows();
  for (int c = 0; c < rows.num_columns() && rows.num_rows() > 0; ++c) {
    columns_[c].add(rows.column(c));
  }
}

std::string TableDigest::text() const {
  std::string all = schema_ + std::to_string(rows_);
  for (const Column& column : columns_) all += column.text();
  const XXH128_hash_t hash = XXH3_128bits(all.data(), all.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace tidemill::io
