#include "expr/kernels.h"

#include <arrow/array/array_dict.h>
#include <arrow/array/array_primitive.h>
#include <arrow/compute/initialize.h>
#include <arrow/scalar.h>
#include <arrow/util/bitmap_ops.h>

#include "base/arrow_status.h"
#include "expr/arrays.h"
#include "expr/take.h"

namespace tidemill::expr {
namespace {

const uint64_t* words_of(const Datum& values) {
  if (values.is_array()) return values.array()->GetValues<uint64_t>(1);
  return static_cast<const uint64_t*>(
      values.scalar_as<arrow::internal::PrimitiveScalarBase>().data());
}

constexpr uint64_t kSign = uint64_t{1} << 63;

// `mark` gives a number's bits the sign bit if it is to be null. In that form, the compiler
// vectorises the search, and the copying is left for the blocks that need it, which are few.
template <class Mark>
Datum to_null(const Datum& values, Mark mark) {
  const std::span<const uint64_t> words(words_of(values), values.length());
  uint64_t marks = 0;
#pragma GCC unroll 4
  for (const uint64_t word : words) marks |= mark(word);
  if (marks < kSign) return values;
  if (values.is_scalar()) return arrow::MakeNullScalar(values.type());
  const Array array = values.make_array();
  const Presence presence(*array);
  const Validity validity(words.size());
  for (size_t row = 0; row < words.size(); ++row) {
    validity.data()[row / 8] ^= (mark(words[row]) >= kSign || !presence.has(row) ? 1 : 0)
                                << row % 8;
  }
  return validity.finish(array->type(), words.size(),
                         {arrow::SliceBuffer(array->data()->buffers[1], array->offset() * 8)});
}

}  // namespace

Datum call(const std::string& kernel, const std::vector<Datum>& args,
           const arrow::compute::FunctionOptions* options) {
  static const arrow::Status started = arrow::compute::Initialize();
  check(started, "Arrow's kernels");
  arrow::Result<Datum> result = arrow::compute::CallFunction(kernel, args, options);
  if (!result.ok()) {
    const std::string& message = result.status().message();
    fail("{}", message == "overflow" ? "an integer overflows 64 bits; use floats" : message);
  }
  return std::move(result).ValueUnsafe();
}

Datum convert(const Datum& values, const Type& type) {
  if (values.type()->Equals(type)) return values;
  if (values.is_array() && values.type()->id() == arrow::Type::DICTIONARY) {
    // Arrow cannot take from a dictionary of string views, which Polars has.
    const arrow::DictionaryArray coded(values.array());
    if (coded.dictionary()->type_id() == arrow::Type::STRING_VIEW) {
      return convert(
          take_rows(coded.dictionary(), convert(coded.indices(), arrow::uint32()).make_array()),
          type);
    }
  }
  arrow::compute::CastOptions options = arrow::compute::CastOptions::Safe(type);
  options.allow_float_truncate = type->id() == arrow::Type::DOUBLE;
  return call("cast", {values}, &options);
}

// Arrow's kernel branches on each row.
Datum if_else(const Datum& condition, const Datum& yes, const Datum& no) {
  if (!condition.is_array() || !in_words(yes.type())) return call("if_else", {condition, yes, no});
  const uint64_t* const yes_words = words_of(yes);
  const uint64_t* const no_words = words_of(no);
  const size_t yes_step = yes.is_array() ? 1 : 0;
  const size_t no_step = no.is_array() ? 1 : 0;
  const arrow::BooleanArray flags(condition.array());
  const Values<uint64_t> chosen(flags.length());
  const uint8_t* const bits = flags.values()->data();
  uint64_t* const out = chosen.data();
  for (size_t row = 0, at = flags.offset(), end = chosen.size(); row < end; ++row, ++at) {
    const uint64_t other = no_words[row * no_step];
    out[row] =
        other ^ ((yes_words[row * yes_step] ^ other) & -uint64_t{bits[at / 8] >> at % 8 & 1U});
  }
  std::shared_ptr<arrow::Buffer> present;
  if (yes.null_count() + no.null_count() > 0) {
    const Array valid =
        call("if_else", {condition, call("is_valid", {yes}), call("is_valid", {no})}).make_array();
    present = unwrap(
        arrow::internal::CopyBitmap(arrow::default_memory_pool(), valid->data()->buffers[1]->data(),
                                    valid->offset(), valid->length()),
        "a column");
  }
  return arrow::ArrayData::Make(yes.type(), chosen.size(), {present, chosen.buffer()});
}

Datum nan_to_null(const Datum& values) {
  if (values.type()->id() != arrow::Type::DOUBLE) return values;
  constexpr auto kInfinity = std::bit_cast<uint64_t>(double{INFINITY});
  return to_null(values, [](uint64_t word) { return kInfinity - (word & ~kSign); });
}

Datum zero_to_null(const Datum& values) {
  const int shift = values.type()->id() == arrow::Type::DOUBLE ? 1 : 0;
  return to_null(values,
                 [shift](uint64_t word) { return ((word << shift) - 1) & ~(word << shift); });
}

Array as_integers(const Array& values) {
  const bool is_date = values->type_id() == arrow::Type::DATE32;
  return convert(is_date ? convert(values, arrow::int32()) : values, arrow::int64()).make_array();
}

Array from_integers(const Array& integers, const Type& type) {
  const bool is_date = type->id() == arrow::Type::DATE32;
  return convert(is_date ? convert(integers, arrow::int32()) : integers, type).make_array();
}

}  // namespace tidemill::expr
