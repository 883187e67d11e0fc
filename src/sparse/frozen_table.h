#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "sparse/row_coding.h"
#include "sparse/row_source.h"
#include "sparse/space.h"

namespace tidemill::sparse {

// A read-only table that is used as it is stored, so that a file of it can be mapped.
//
// A space is its keys in order, their rows in that order, and a directory of where each range of
// hashes starts. That is 9 bytes a key beside the row. docs/formats.md has the layout.
class FrozenTable final : public RowSource {
 public:
  static constexpr size_t kAlignment = 64;

  static uint64_t stored_bytes(uint64_t keys, RowCoding coding);
  // Of each row, keeps the floats of `kept`, which are given by their positions.
  static void store(const Space& space, std::span<const uint32_t> kept, RowCoding coding,
                    const std::function<void(std::span<const std::byte>)>& write);

  FrozenTable(size_t spaces, RowCoding coding) : coding_(coding), spaces_(spaces) {}

  // `stored` is aligned, and has stored_bytes() bytes of any content. Different threads may attach
  // different spaces.
  void attach(size_t space, uint32_t keys, std::shared_ptr<const std::byte> stored);

  // The rows must not be written to.
  [[nodiscard]] Lease find(const KeyBatch& keys, RowBatch& rows,
                           const Team& team = Team()) const override;
  size_t space_count() const override { return spaces_.size(); }
  SpaceSize size_of(size_t space) const override;

  RowCoding coding() const { return coding_; }
  std::span<const uint64_t> keys(size_t space) const {
    return {spaces_[space].keys, spaces_[space].count};
  }

 private:
  struct FrozenSpace {
    std::shared_ptr<const std::byte> stored;
    uint32_t count = 0;
    uint32_t slots = 0;
    const uint64_t* keys = nullptr;
    const uint32_t* directory = nullptr;
    const std::byte* rows = nullptr;

    // Of `key`, which is at `start` or after it. `count` if it is absent.
    uint32_t position(uint64_t key, uint32_t start) const;
  };

  void find_features(std::span<const FeatureKeys> features, FoundRows* found, size_t count) const;
  void decode(const FrozenSpace& space, const uint32_t* positions, FoundRows& found) const;

  RowCoding coding_;
  std::vector<FrozenSpace> spaces_;
};

}  // namespace tidemill::sparse
