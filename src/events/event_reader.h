#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "events/event.h"

namespace tidemill::events {

// Turns JSON into checked events. Not thread-safe.
class EventReader {
 public:
  enum class From : uint8_t {
    kClient,
    // Keeps creationTime and propertyTimes, and takes a field's name in any letter case.
    kFile,
  };

  // `now` is the time of events that give none.
  EventReader(From from, int64_t now);
  EventReader(const EventReader&) = delete;
  EventReader& operator=(const EventReader&) = delete;
  ~EventReader();

  // These throw Refusal, after which the reader is spent.
  // Adds the one object that `text` must be.
  void read_one(std::string_view text);
  // Adds an event for each item of an array. One that is not valid gets an entry in `problems`.
  void read_array(std::string_view text, size_t most);

  Events events;
  // By place in `events`.
  std::map<size_t, std::string> problems;
  // The first few fields of a file that events do not have.
  std::set<std::string> ignored_fields;

 private:
  class Handler;
  std::unique_ptr<Handler> handler_;
};

// Adds the event as a JSON object.
void append_json(std::string& text, const Event& event);

}  // namespace tidemill::events
