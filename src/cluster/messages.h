#pragma once

#include <chrono>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

// What workers and servers send. They run one version of Tidemill, so this is no stored format.
//
// A request starts with its Op. One for a table goes on with the table's number and groups of keys,
// each a space, a count, the keys, and then what the Op says.
namespace tidemill::cluster {

// NOLINTNEXTLINE(performance-enum-size): every field is of four bytes or more.
enum class Op : uint32_t {
  // Answered for each group with its count of unseen keys, a byte for each key that tells whether
  // it has a row, and those rows.
  kFind,
  // The same, with how often each key occurred.
  kFindOrAdd,
  // With gradients. These three are not answered.
  kStep,
  kStepRepeated,
  // With a factor for each key and then rows: a row becomes itself times that, plus the one given.
  kGiveBack,
  // With floats to add to this server's part of the dense weights. Answered with the sums so far.
  kMoveDense,
  // These are answered with one byte.
  kJoin,
  kLeave,
  // With a byte that is 1 for a candidate. Answered once every worker has sent it: with 1 for the
  // last candidate, or for the first worker if there is none.
  kMeet,
};

constexpr int64_t kMaxMessageBytes = int64_t{1} << 31;
// How long a silent peer is taken to be alive.
constexpr std::chrono::milliseconds kPatience{30'000};

// A worker or a server has gone. The cause is with that process.
class PeerLost : public Error {
 public:
  using Error::Error;
};

class MessageWriter {
 public:
  template <class Value>
  void put(Value value) {
    put_all(&value, 1);
  }
  template <class Value>
  void put_all(const Value* values, size_t count) {
    bytes.append(reinterpret_cast<const char*>(values), count * sizeof(Value));
  }
  template <class Value>
  void put_some(const Value* values, std::span<const uint32_t> places) {
    bytes.resize(bytes.size() + places.size() * sizeof(Value));
    char* next = &bytes[bytes.size() - places.size() * sizeof(Value)];
    for (const uint32_t place : places) {
      std::memcpy(next, values + place, sizeof(Value));
      next += sizeof(Value);
    }
  }

  std::string bytes;
};

class MessageReader {
 public:
  explicit MessageReader(std::string_view bytes) : rest_(bytes) {}

  static void require(bool sensible) {
    if (!sensible) fail("a message between a worker and a server makes no sense");
  }

  bool at_end() const { return rest_.empty(); }
  size_t bytes_left() const { return rest_.size(); }

  template <class Value>
  Value take() {
    Value value{};
    take_into(&value, 1);
    return value;
  }
  template <class Value>
  void take_into(Value* values, size_t count) {
    require(count <= rest_.size() / sizeof(Value));
    if (count > 0) std::memcpy(values, rest_.data(), count * sizeof(Value));
    rest_.remove_prefix(count * sizeof(Value));
  }
  template <class Value>
  void take_all(std::vector<Value>& values, size_t count) {
    require(count <= rest_.size() / sizeof(Value));
    values.resize(count);
    take_into(values.data(), count);
  }

 private:
  std::string_view rest_;
};

}  // namespace tidemill::cluster
