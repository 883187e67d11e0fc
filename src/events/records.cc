#include "events/records.h"

#include <algorithm>

namespace tidemill::events {
namespace {

int64_t wrapping_sum(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

[[noreturn]] void fail_damaged() { fail("stored events are damaged: a record is cut short"); }

}  // namespace

void put_event(std::string& bytes, const Event& event, const Event& before) {
  const size_t start = bytes.size();
  bytes.resize(start + event.bytes() + (4 + kTextFields.size()) * kLongestNumber);
  char* at = write_number(&bytes[start], event.time - before.time);
  at = write_number(at, event.created - before.created);
  at = write_number(at, event.number - before.number);
  at = write_number(at, event.zone);
  for (const TextField& field : kTextFields) {
    const std::string_view text = event.*field.member;
    at = std::ranges::copy(text, write_number(at, static_cast<int64_t>(text.size()))).out;
  }
  bytes.resize(at - bytes.data());
}

int64_t RecordReader::number() {
  uint64_t bits = 0;
  for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(rest_.front());
    rest_.remove_prefix(1);
    bits |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return static_cast<int64_t>(bits >> 1 ^ -(bits & 1));
  }
  fail_damaged();
}

std::string_view RecordReader::text() {
  const auto size = static_cast<size_t>(number());
  if (size > rest_.size()) fail_damaged();
  const std::string_view text(rest_.data(), size);
  rest_.remove_prefix(size);
  return text;
}

Event RecordReader::event(const Event& before) {
  Event event;
  event.time = wrapping_sum(before.time, number());
  event.created = wrapping_sum(before.created, number());
  event.number = wrapping_sum(before.number, number());
  event.zone = static_cast<int16_t>(number());
  for (const TextField& field : kTextFields) event.*field.member = text();
  return event;
}

}  // namespace tidemill::events
