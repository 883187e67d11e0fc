#include "io/cell_type.h"

#include <arrow/array/array_binary.h>
#include <arrow/builder.h>
#include <arrow/compute/cast.h>
#include <arrow/util/decimal.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>

#include "base/arrow_status.h"
#include "base/text.h"

namespace tidemill::io {
namespace {

constexpr int64_t kDay = 86'400'000'000;

enum Reading : uint8_t { kInteger = 1, kReal = 2, kBool = 4 };
constexpr int kFirstSpelling = 3;
enum Finding : uint8_t {
  kValue = 1,
  kClock = 2,
  kZone = 4,
  kDecimalPoint = 8,
  kThousands = 16,
  kBareExponent = 32,
  kFraction = 64
};

const std::vector<TimePattern>& spellings() {
  static const auto kSpellings = [] {
    std::vector<TimePattern> patterns(1);
    for (const std::string date :
         {"yyyy/M/d", "yyyy.M.d", "d.M.yyyy", "d/M/yyyy", "M/d/yyyy", "d-M-yyyy", "M-d-yyyy",
          "d/M/yy", "M/d/yy", "d MMM yyyy", "d-MMM-yyyy", "d-MMM-yy", "MMM d[,] yyyy"}) {
      patterns.emplace_back(date + "[[,] H:mm[:ss[.S]][ a][[ ]X]]");
    }
    return patterns;
  }();
  return kSpellings;
}

// Outside a column of text, these stand for no value.
bool is_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 7> kWords = {"na",   "n/a",  "#n/a", "nan",
                                                      "null", "none", "\\n"};
  if (cell.empty()) return true;
  if (cell.size() > 4 || (cell[0] >= '-' && cell[0] <= '9')) return false;
  return std::ranges::any_of(kWords, [&](auto word) { return equal_ignoring_case(cell, word); });
}

template <class Integer>
std::optional<Integer> integer_of(std::string_view cell) {
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  Integer value = 0;
  const char* const end = cell.data() + cell.size();
  const auto parsed = std::from_chars(cell.data(), end, value);
  if (parsed.ec != std::errc()) return std::nullopt;
  // pandas writes 5.0 in a column that has gaps.
  const std::string_view rest(parsed.ptr, end - parsed.ptr);
  return rest.empty() || rest == ".0" ? std::optional(value) : std::nullopt;
}

std::optional<std::string> without_groups(std::string_view cell, bool commas) {
  auto plain = plain_decimal(cell, commas ? ',' : '.');
  return plain || !commas ? plain : plain_decimal(cell, '.');
}

std::optional<double> real_of(std::string_view cell, bool commas) {
  if (const auto number = parse_number(cell)) return number;
  const auto plain = without_groups(cell, commas);
  return plain ? parse_number(*plain) : std::nullopt;
}

std::optional<bool> bool_of(std::string_view cell) {
  if (equal_ignoring_case(cell, "true") || cell == "1") return true;
  return equal_ignoring_case(cell, "false") || cell == "0" ? std::optional(false) : std::nullopt;
}

std::optional<arrow::Decimal128> decimal_of(std::string_view cell, bool commas,
                                            const arrow::Decimal128Type& type) {
  const std::string plain = without_groups(cell, commas).value_or(std::string(cell));
  arrow::Decimal128 number;
  int32_t digits = 0;
  int32_t scale = 0;
  if (plain.size() > 41 || plain.find_first_of("eE") != std::string::npos ||
      !arrow::Decimal128::FromString(plain, &number, &digits, &scale).ok() ||
      std::max(digits, scale) > 38 || digits - scale > type.precision() - type.scale()) {
    return std::nullopt;
  }
  const auto scaled = number.Rescale(scale, type.scale());
  return scaled.ok() ? std::optional(*scaled) : std::nullopt;
}

template <class Builder, class Parse>
std::shared_ptr<arrow::Array> build(const arrow::Array& texts, const CellType& wanted,
                                    Parse parse) {
  const auto& cells = static_cast<const arrow::StringViewArray&>(texts);
  Builder builder(wanted.type, arrow::default_memory_pool());
  check(builder.Reserve(cells.length()), "a column");
  for (int64_t row = 0; row < cells.length(); ++row) {
    const std::string_view cell = cells.IsNull(row) ? "" : trim(cells.GetView(row));
    if (is_missing(cell)) {
      builder.UnsafeAppendNull();
    } else if (const auto value = parse(cell)) {
      builder.UnsafeAppend(*value);
    } else {
      const std::string& format = wanted.pattern.text();
      throw RowError(row, fmt::format("{} is no {}{}{}", quote(cell), wanted.type->ToString(),
                                      format.empty() ? "" : " in the format ", format));
    }
  }
  return unwrap(builder.Finish(), "a column");
}

}  // namespace

std::shared_ptr<arrow::Array> CellType::convert(const arrow::Array& texts, bool commas) const {
  using Cell = std::string_view;
  switch (type->id()) {
    case arrow::Type::BOOL:
      return build<arrow::BooleanBuilder>(texts, *this, bool_of);
    case arrow::Type::INT8:
      return build<arrow::Int8Builder>(texts, *this, integer_of<int8_t>);
    case arrow::Type::INT16:
      return build<arrow::Int16Builder>(texts, *this, integer_of<int16_t>);
    case arrow::Type::INT32:
      return build<arrow::Int32Builder>(texts, *this, integer_of<int32_t>);
    case arrow::Type::INT64:
      return build<arrow::Int64Builder>(texts, *this, integer_of<int64_t>);
    case arrow::Type::FLOAT:
      return build<arrow::FloatBuilder>(texts, *this, [&](Cell cell) -> std::optional<float> {
        const auto real = real_of(cell, commas);
        if (!real || (std::isfinite(*real) && std::abs(*real) > 0x1.fffffefp127)) return {};
        return static_cast<float>(*real);
      });
    case arrow::Type::DOUBLE:
      return build<arrow::DoubleBuilder>(texts, *this, [&](Cell c) { return real_of(c, commas); });
    case arrow::Type::DECIMAL128:
      return build<arrow::Decimal128Builder>(texts, *this, [&](Cell cell) {
        return decimal_of(cell, commas, static_cast<const arrow::Decimal128Type&>(*type));
      });
    case arrow::Type::DATE32:
      return build<arrow::Date32Builder>(texts, *this, [&](Cell cell) -> std::optional<int32_t> {
        const auto time = pattern.read(cell);
        if (!time || (pattern.text().empty() && time->microseconds % kDay != 0)) return {};
        return time->microseconds / kDay - (time->microseconds % kDay < 0 ? 1 : 0);
      });
    case arrow::Type::TIMESTAMP:
      return build<arrow::TimestampBuilder>(texts, *this, [&](Cell cell) {
        const auto time = pattern.read(cell);
        return time ? std::optional(time->microseconds) : std::nullopt;
      });
    default:
      return unwrap(arrow::compute::Cast(texts, type), "a column");
  }
}

TypeGuess TypeGuess::of_strings() {
  TypeGuess guess;
  guess.fits_ = 1 << kFirstSpelling;
  guess.skips_blanks_ = false;
  return guess;
}

void TypeGuess::see(const arrow::Array& texts, bool commas) {
  const auto& cells = static_cast<const arrow::StringViewArray&>(texts);
  fits_ &= (1 << (kFirstSpelling + spellings().size())) - 1;
  for (int64_t row = 0; row < cells.length() && fits_ != 0; ++row) {
    if (cells.IsNull(row)) continue;
    const std::string_view cell = cells.GetView(row);
    if (!skips_blanks_ || !is_missing(trim(cell))) see(skips_blanks_ ? trim(cell) : cell, commas);
  }
}

void TypeGuess::see(std::string_view cell, bool commas) {
  found_ |= kValue;
  if ((fits_ & (kInteger | kReal)) != 0) see_number(cell, commas);
  if ((fits_ & kBool) != 0 && (cell.size() == 1 || !bool_of(cell))) fits_ &= ~kBool;
  for (uint32_t left = fits_ >> kFirstSpelling; left != 0; left &= left - 1) {
    const int spelling = std::countr_zero(left);
    if (const auto time = spellings()[spelling].read(cell)) {
      found_ |= (time->has_clock ? kClock : 0) | (time->has_zone ? kZone : 0);
    } else {
      fits_ &= ~(1 << (kFirstSpelling + spelling));
    }
  }
}

void TypeGuess::see_number(std::string_view cell, bool commas) {
  constexpr size_t kExactDigits = 15;
  const std::string_view digits = cell.substr(cell.starts_with('-') ? 1 : 0);
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const size_t whole = std::ranges::find_if_not(digits, is_digit) - digits.begin();
  if (cell.starts_with('+') || (whole > 1 && digits[0] == '0')) {
    fits_ &= ~(kInteger | kReal);
  } else if (whole > 0 && whole == digits.size()) {
    if (whole > kExactDigits) fits_ &= integer_of<int64_t>(cell) ? ~kReal : 0;
  } else {
    // A short one with nothing but a point need not be read.
    const bool is_plain = whole > 0 && digits.size() < 100 && digits[whole] == '.' &&
                          std::ranges::all_of(digits.substr(whole + 1), is_digit);
    fits_ &= is_plain || real_of(cell, commas) ? ~kInteger : ~(kInteger | kReal);
    const size_t point = digits.find('.');
    const bool is_bare =
        whole > 0 && (digits[whole] | 0x20) == 'e' && all_digits(digits.substr(whole + 1));
    found_ |= is_bare ? kBareExponent : kFraction;
    if (!commas || point == std::string_view::npos || digits.find(',') != std::string_view::npos) {
      return;
    }
    found_ |=
        point <= 3 && digits.size() == point + 4 && digits[0] != '0' ? kThousands : kDecimalPoint;
  }
}

void TypeGuess::merge(const TypeGuess& other) {
  fits_ &= other.fits_;
  found_ |= other.found_;
}

CellType TypeGuess::result() const {
  if (fits_ == 0 || (found_ & kValue) == 0) return {arrow::utf8()};
  if ((fits_ & kInteger) != 0) return {arrow::int64()};
  if ((fits_ & kBool) != 0) return {arrow::boolean()};
  if ((fits_ & kReal) != 0) {
    // Codes such as 1E5.
    if ((found_ & (kBareExponent | kFraction)) == kBareExponent) return {arrow::utf8()};
    if ((found_ & (kThousands | kDecimalPoint)) == kThousands) {
      fail("between semicolons, the point of a number such as 1.200 may mark thousands");
    }
    return {arrow::float64()};
  }
  if (std::popcount(fits_) > 1) fail("its dates may have the day first or the month first");
  const auto time = arrow::timestamp(arrow::TimeUnit::MICRO, (found_ & kZone) != 0 ? "UTC" : "");
  return {(found_ & kClock) != 0 ? time : arrow::date32(),
          spellings()[std::countr_zero(fits_) - kFirstSpelling]};
}

}  // namespace tidemill::io
