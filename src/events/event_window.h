#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tidemill::events {

struct EventWindow {
  enum class Duplicates : uint8_t { kKeep, kExact, kAll };

  std::optional<int64_t> duration;
  Duplicates duplicates = Duplicates::kKeep;
  bool compress_properties = false;

  bool changes_nothing() const {
    return !duration && duplicates == Duplicates::kKeep && !compress_properties;
  }
};

// What the cleaner takes from a PredictionIO engine.json.
struct Engine {
  std::string app;
  EventWindow window;
  // All of datasource.params, as JSON.
  std::string params;
};

// Errors start with `source`.
Engine parse_engine(std::string_view text, std::string_view source);
Engine read_engine(const std::string& path);

}  // namespace tidemill::events
