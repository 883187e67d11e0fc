#pragma once

#include <span>
#include <string_view>

#include "base/short_text.h"

namespace tidemill {

// A column of text, laid out as Arrow's string views with one buffer, but owning nothing. For a few
// rows, an Arrow array costs more to make than to key.
struct TextCells {
  std::span<const ShortText> views;
  std::string_view long_texts;

  size_t size() const { return views.size(); }
  std::string_view operator[](size_t row) const {
    const ShortText& view = views[row];
    const auto size = static_cast<uint32_t>(view.head);
    if (size > ShortText::kMaxSize) return {long_texts.data() + (view.tail >> 32), size};
    return {reinterpret_cast<const char*>(&view) + sizeof size, size};
  }
};

}  // namespace tidemill
