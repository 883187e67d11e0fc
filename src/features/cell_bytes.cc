#include "features/cell_bytes.h"

#include <arrow/array.h>
#include <openssl/sha.h>

#include <bit>

namespace tidemill::features {
namespace {

using Item = ValueType::Item;

enum Tag : uint8_t { kValue, kNull, kAbsent };

// The sign and the exponent go last, so round numbers are short.
void put_real(std::string& bytes, double real) {
  put_number(bytes, static_cast<int64_t>(__builtin_bswap64(std::bit_cast<uint64_t>(real))));
}

}  // namespace

void put_value(std::string& bytes, const arrow::Array& values, int64_t row, ValueType type) {
  if (values.IsNull(row)) return put_number(bytes, kNull);
  bytes += static_cast<char>(kValue);
  if (type.is_list) {
    const auto& lists = static_cast<const arrow::ListArray&>(values);
    put_number(bytes, lists.value_length(row));
    for (int64_t at = lists.value_offset(row); at < lists.value_offset(row + 1); ++at) {
      put_value(bytes, *lists.values(), at, {type.item});
    }
    return;
  }
  const arrow::ArrayData& data = *values.data();
  switch (type.item) {
    case Item::kBytes:
    case Item::kString:
      return put_text(bytes, static_cast<const arrow::LargeBinaryArray&>(values).GetView(row));
    case Item::kInt32:
      return put_number(bytes, data.GetValues<int32_t>(1)[row]);
    case Item::kDouble:
      return put_real(bytes, data.GetValues<double>(1)[row]);
    case Item::kFloat:
      return put_real(bytes, data.GetValues<float>(1)[row]);
    case Item::kBool:
      return put_number(bytes, static_cast<const arrow::BooleanArray&>(values).Value(row) ? 1 : 0);
    default:
      return put_number(bytes, data.GetValues<int64_t>(1)[row]);
  }
}

void put_absent(std::string& bytes) { put_number(bytes, kAbsent); }

void read_value(events::RecordReader& reader, ValueType type, Cell& into) {
  const int64_t tag = reader.number();
  into.kind = tag == kValue  ? Cell::Kind::kTyped
              : tag == kNull ? Cell::Kind::kNull
                             : Cell::Kind::kAbsent;
  into.type = type;
  if (tag != kValue) return;
  if (type.is_list) {
    into.items.clear();
    for (int64_t left = reader.number(); left > 0; --left) {
      read_value(reader, {type.item}, into.items.emplace_back());
    }
  } else if (type.item <= Item::kString) {
    into.text = reader.text();
  } else if (type.is_real()) {
    into.real = std::bit_cast<double>(__builtin_bswap64(reader.number()));
  } else {
    into.integer = reader.number();
  }
}

Cell cell_at(const arrow::Array& values, int64_t row, ValueType type) {
  std::string bytes;
  put_value(bytes, values, row, type);
  events::RecordReader reader(bytes);
  Cell cell;
  read_value(reader, type, cell);
  return cell;
}

// Keys start with a zero, or else with a one, so they are none of the set's own.
void put_key(std::string& key, const Cell& value, ValueType type) {
  put_number(key, kValue);
  if (type.item <= Item::kString) return put_text(key, value.text);
  if (!type.is_real()) return put_number(key, value.integer);
  // Adding zero turns -0 into 0.
  put_real(key, (type.item == Item::kFloat ? static_cast<float>(value.real) : value.real) + 0.0);
}

void finish_key(std::string& key) {
  // LMDB takes 511.
  constexpr size_t kLongest = 256;
  if (key.size() <= kLongest) return;
  std::array<unsigned char, 1 + SHA256_DIGEST_LENGTH> digest = {1};
  SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(), &digest[1]);
  key.assign(digest.begin(), digest.end());
}

}  // namespace tidemill::features
