#pragma once

#include <vector>

#include "cluster/messages.h"
#include "sparse/embedding.h"

namespace tidemill::cluster {

struct HeldTable {
  sparse::Table* table;
  // Null for a learner's table, whose rows are lent whole.
  sparse::Embedding* embedding = nullptr;
  // Of a learner's row, the parts and their rules.
  std::vector<std::pair<sparse::Segment, sparse::Updater>> segments;

  uint32_t lent_floats() const {
    return embedding != nullptr ? embedding->spec().width : table->row_floats();
  }
};

// One server's part of a model, and what requests do to it. Not thread-safe.
class Holdings {
 public:
  explicit Holdings(std::vector<HeldTable> tables) : tables_(std::move(tables)) {}

  // Leaves `answer` empty for an Op that has none.
  void handle(Op op, MessageReader request, MessageWriter& answer);

 private:
  void read_groups(Op op, const HeldTable& held, MessageReader& request);
  void lend(const HeldTable& held, bool adding, MessageWriter& answer);
  void take_back(const HeldTable& held);
  void move_dense(MessageReader& request, MessageWriter& answer);

  std::vector<HeldTable> tables_;
  std::vector<float> dense_moves_;
  // Of the request in hand.
  sparse::KeyBatch keys_;
  std::vector<std::vector<float>> floats_;
  sparse::RowBatch found_;
};

}  // namespace tidemill::cluster
