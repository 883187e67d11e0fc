#pragma once

// The templates of cells.h.

#include <cstring>

#include "base/text.h"
#include "sparse/cells.h"

namespace tidemill::sparse {

constexpr RawText kNoText = {"\0\0\0\0\0\0\0\0\0\0\0", 0, true};

template <class Get, class Visit>
void Cells::each(Get get, Visit& visit) const {
  const uint8_t* const validity = values_->MayHaveNulls() ? values_->buffers[0]->data() : nullptr;
  const int64_t offset = values_->offset;
  const auto one = [&](uint32_t row, int64_t index) {
    const bool valid = validity == nullptr || arrow::bit_util::GetBit(validity, offset + index);
    if (valid) {
      visit(row, get(index));
    } else {
      visit(row, kNoText);
    }
  };
  const auto count = static_cast<int64_t>(size());
  if (direct_) {
    for (int64_t i = 0; i < count; ++i) one(static_cast<uint32_t>(i), i);
  } else {
    for (int64_t i = 0; i < count; ++i) one(rows_[i], picks_[i]);
  }
}

template <class Stored, class Visited, class Visit>
void Cells::each_number(Visit& visit) const {
  const auto* const numbers = values_->GetValues<Stored>(1);
  each([numbers](int64_t index) { return static_cast<Visited>(numbers[index]); }, visit);
}

template <class Offset, class Visit>
void Cells::each_string(Visit& visit) const {
  const auto* const starts = values_->GetValues<Offset>(1);
  const auto& bytes = values_->buffers[2];
  const char* const text = bytes ? bytes->data_as<char>() : "";
  const int64_t last_padded = (bytes ? bytes->size() : 0) - ShortText::kMaxSize;
  each(
      [=](int64_t index) {
        const Offset start = starts[index];
        return RawText{text + start, static_cast<uint32_t>(starts[index + 1] - start),
                       start <= last_padded};
      },
      visit);
}

template <class Visit>
void Cells::each_view(Visit& visit) const {
  const auto* const views = values_->GetValues<ShortText>(1);
  const auto* const buffers = values_->buffers.data() + 2;
  each(
      [=](int64_t index) {
        const ShortText& view = views[index];
        const auto size = static_cast<uint32_t>(view.head);
        if (size <= ShortText::kMaxSize) {
          return RawText{reinterpret_cast<const char*>(&view) + sizeof size, size, true};
        }
        const auto& buffer = buffers[static_cast<uint32_t>(view.tail)];
        return RawText{buffer->data_as<char>() + (view.tail >> 32), size, true};
      },
      visit);
}

template <class Visit>
void Cells::for_each(Visit&& visit) const {
  if (!values_) {
    for (uint32_t row = 0; row < texts_.size(); ++row) {
      const std::string_view text = texts_[row];
      visit(row, RawText{text.data(), static_cast<uint32_t>(text.size()), true});
    }
    return;
  }
  switch (type()) {
    case arrow::Type::STRING_VIEW:
    case arrow::Type::BINARY_VIEW:
      return each_view(visit);
    case arrow::Type::STRING:
    case arrow::Type::BINARY:
      return each_string<int32_t>(visit);
    case arrow::Type::LARGE_STRING:
    case arrow::Type::LARGE_BINARY:
      return each_string<int64_t>(visit);
    case arrow::Type::INT32:
      return each_number<int32_t, int64_t>(visit);
    case arrow::Type::INT64:
      return each_number<int64_t, int64_t>(visit);
    case arrow::Type::UINT64:
      return each_number<uint64_t, uint64_t>(visit);
    case arrow::Type::FLOAT:
      return each_number<float, float>(visit);
    case arrow::Type::DOUBLE:
      return each_number<double, double>(visit);
    default:  // All null: convert() leaves no other type.
      return each([](int64_t) { return kNoText; }, visit);
  }
}

// Calls `visit` with the canonical text of each value in a cell.
template <class Visit>
void split_cell(std::string_view cell, Visit&& visit) {
  for (;;) {
    const size_t end = cell.find(kValueSeparator);
    const std::string_view value = canonical(cell.substr(0, end));
    if (!value.empty()) visit(value);
    if (end == std::string_view::npos) return;
    cell.remove_prefix(end + 1);
  }
}

template <class Visit>
void Cells::for_each_text(Visit&& visit) const {
  for_each([&]<class Value>(uint32_t row, Value value) {
    const auto visit_row = [&](std::string_view text) { visit(row, text); };
    if constexpr (std::is_same_v<Value, RawText>) {
      split_cell(value.view(), visit_row);
    } else if constexpr (std::is_integral_v<Value>) {
      visit_row(std::to_string(value));
    } else {
      split_cell(number_text(value), visit_row);
    }
  });
}

}  // namespace tidemill::sparse
