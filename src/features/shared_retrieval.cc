#include "features/shared_retrieval.h"

#include <arrow/record_batch.h>

#include "expr/kernels.h"

namespace tidemill::features {
namespace {

// A question's number has its share above these bits.
constexpr int kRowBits = 40;
constexpr int64_t kSendBytes = 64 << 20;

int keys_of(const Plan::Part& part) { return static_cast<int>(part.set->entities.size()); }

// The deal must not be the one by which each share then spills.
Shelf shelf_for(const Plan::Part& part, uint32_t shares, const Shelf::Send& send) {
  const uint32_t count = shares == kKeyParts ? shares - 1 : shares;
  return {count, kSendBytes, by_key(keys_of(part), count), send};
}

Rows renumbered(const Rows& rows, const char* operation, int64_t operand) {
  const arrow::Datum numbers =
      expr::call(operation, {rows->columns().back(), arrow::Datum(operand)});
  return with_column(columns_of(*rows, 0, rows->num_columns() - 1), "", numbers.make_array());
}

}  // namespace

void send_questions(const Retrieval& entities, int64_t share, size_t part, uint32_t key_shares,
                    const Shelf::Send& send) {
  Shelf shelf = shelf_for(entities.plan().parts.at(part), key_shares, send);
  entities.ask(part,
               [&](const Rows& rows) { shelf.add(renumbered(rows, "add", share << kRowBits)); });
  shelf.spill();
}

void send_history(const Plan& plan, size_t part, const io::Dataset& data, bool is_delta,
                  uint32_t key_shares, const Shelf::Send& send) {
  const Plan::Part& wanted = plan.parts.at(part);
  Shelf shelf = shelf_for(wanted, key_shares, send);
  Progress progress;
  History(*wanted.set, wanted.features)
      .scan(data, is_delta, progress,
            [&](const Rows& rows, io::Turn& turn) { turn.in_order([&] { shelf.add(rows); }); });
  shelf.spill();
}

KeyShare::KeyShare(const Plan& plan, size_t part, const RetrievalOptions& options)
    : part_(plan.parts.at(part)),
      as_known_(options.as_known),
      questions_(kKeyParts, options.shelf_bytes(), by_key(keys_of(part_))),
      history_(kKeyParts, options.shelf_bytes(), by_key(keys_of(part_))) {}

void KeyShare::add(std::string_view parcel, bool is_history) {
  (is_history ? history_ : questions_).add(unpacked(parcel));
}

Matches KeyShare::answer(size_t entity_shares, const Shelf::Send& send) {
  const auto by_share = [](const arrow::RecordBatch& rows, std::span<uint32_t> shares) {
    const int64_t* const numbers = rows.columns().back()->data()->GetValues<int64_t>(1);
    for (size_t row = 0; row < shares.size(); ++row) shares[row] = numbers[row] >> kRowBits;
  };
  Shelf found(entity_shares, kSendBytes, by_share, send);
  const History stored(*part_.set, part_.features);
  Join join(*part_.set, stored, as_known_, found);
  Progress progress;
  join.run(questions_, history_, progress);
  found.spill();
  return join.matches;
}

void take_answers(Retrieval& entities, size_t part, const std::function<std::string()>& next) {
  Shelf& found = entities.new_answers(part);
  for (std::string parcel = next(); !parcel.empty(); parcel = next()) {
    found.add(renumbered(unpacked(parcel), "bit_wise_and", (int64_t{1} << kRowBits) - 1));
  }
  // Only from the disk do they come in the order of their rows.
  found.spill();
}

}  // namespace tidemill::features
