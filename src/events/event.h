#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace tidemill::events {

using Json = nlohmann::ordered_json;

constexpr std::string_view kSet = "$set";
constexpr std::string_view kUnset = "$unset";
constexpr std::string_view kDelete = "$delete";

constexpr size_t kMaxEventBytes = 1 << 20;
constexpr int kMaxEventDepth = 64;

// The fault is in what was asked, and not in the store.
class Refusal : public Error {
 public:
  using Error::Error;
};

// It owns no text. A text that is absent is empty.
struct Event {
  // Its place in the order of arrival, which it keeps for life.
  int64_t number = 0;
  int64_t time = 0;
  int64_t created = 0;
  int16_t zone = 0;
  // The client chose the id, so the log may have it already. This is not stored.
  bool own_id = false;

  std::string_view id;
  std::string_view name;
  std::string_view entity_type;
  std::string_view entity_id;
  std::string_view target_type;
  std::string_view target_id;
  std::string_view pr_id;
  // A compact JSON object, unless there are none.
  std::string_view properties;
  // A compact JSON object, on an event that stands for several. See entity_state.h.
  std::string_view property_times;

  bool changes_properties() const { return name.starts_with('$'); }
  size_t bytes() const;
};

struct TextField {
  std::string_view name;
  std::string_view Event::* member;
  bool is_object = false;
};

// In their stored order.
constexpr std::array<TextField, 9> kTextFields = {{
    {"eventId", &Event::id},
    {"event", &Event::name},
    {"entityType", &Event::entity_type},
    {"entityId", &Event::entity_id},
    {"targetEntityType", &Event::target_type},
    {"targetEntityId", &Event::target_id},
    {"prId", &Event::pr_id},
    {"properties", &Event::properties, true},
    {"propertyTimes", &Event::property_times, true},
}};

// Events, and the memory that their text is in.
class Events {
 public:
  std::vector<Event> list;

  char* allocate(size_t bytes) { return static_cast<char*>(memory_->allocate(bytes, 1)); }
  std::string_view keep(std::string_view text);

 private:
  std::unique_ptr<std::pmr::monotonic_buffer_resource> memory_ =
      std::make_unique<std::pmr::monotonic_buffer_resource>();
};

// From the system's generator for secrets.
std::string random_bytes(size_t count);
std::string hexadecimal(std::string_view bytes);

// Ids of 32 hexadecimal digits. Those of one maker differ only at the end, so they compress well.
class IdMaker {
 public:
  // Valid until the next call.
  std::string_view next();

 private:
  std::string id_;
  uint32_t made_ = 0;
};

}  // namespace tidemill::events
