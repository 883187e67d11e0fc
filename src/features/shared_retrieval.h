#pragma once

#include "features/join.h"
#include "features/retrieval.h"

// A retrieval that many processes share. Each has a share of the entity rows, of a set's history,
// or of its keys. The caller carries parcels of rows between them, and keeps them in order.
namespace tidemill::features {

// Both send rows to the process that has their key.
void send_questions(const Retrieval& entities, int64_t share, size_t part, uint32_t key_shares,
                    const Shelf::Send& send);
void send_history(const Plan& plan, size_t part, const io::Dataset& data, bool is_delta,
                  uint32_t key_shares, const Shelf::Send& send);

// Joins one share of the keys. Not thread-safe.
class KeyShare {
 public:
  KeyShare(const Plan& plan, size_t part, const RetrievalOptions& options);

  void add(std::string_view parcel, bool is_history);
  // Sends each answer to the share of the entity rows that asked.
  Matches answer(size_t entity_shares, const Shelf::Send& send);

 private:
  Plan::Part part_;
  bool as_known_;
  Shelf questions_;
  Shelf history_;
};

// `next` gives each parcel of answers for this part, and then an empty one.
void take_answers(Retrieval& entities, size_t part, const std::function<std::string()>& next);

}  // namespace tidemill::features
