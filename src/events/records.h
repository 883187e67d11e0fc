#pragma once

#include <string>
#include <string_view>

#include "base/varint.h"
#include "events/event.h"

// The bytes of events, in segments and in temporary files. docs/formats.md has the layout.
namespace tidemill::events {

// Its number and times are written as differences from those of `before`.
void put_event(std::string& bytes, const Event& event, const Event& before = {});

// What it gives points into `bytes`. Fails if they end too soon.
class RecordReader {
 public:
  explicit RecordReader(std::string_view bytes) : rest_(bytes) {}

  bool done() const { return rest_.empty(); }
  int64_t number();
  std::string_view text();
  Event event(const Event& before = {});

 private:
  std::string_view rest_;
};

}  // namespace tidemill::events
