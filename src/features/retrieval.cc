#include "features/retrieval.h"

#include <arrow/array.h>
#include <arrow/table.h>
#include <arrow/util/key_value_metadata.h>

#include <atomic>
#include <nlohmann/json.hpp>

#include "base/arrow_status.h"
#include "base/parallel.h"
#include "base/text.h"
#include "base/waves.h"
#include "expr/arrays.h"
#include "expr/kernels.h"
#include "features/join.h"
#include "features/validator.h"
#include "io/scan.h"

namespace tidemill::features {
namespace {

constexpr size_t kRowParts = 8192;
constexpr uint64_t kLeastMemory = 100'000'000;
// For reading and writing files.
constexpr uint64_t kBufferBytes = 50'000'000;

std::span<const int64_t> row_numbers(const arrow::RecordBatch& rows) {
  return {rows.columns().back()->data()->GetValues<int64_t>(1),
          static_cast<size_t>(rows.num_rows())};
}

// The rows with the numbers from `first` on, in order.
Rows numbered_rows(const Shelf& shelf, size_t piece, int64_t first, int64_t count) {
  if (!shelf.has_spilled()) return one_batch(shelf.held()->Slice(first, count));
  std::vector<Rows> kept;
  shelf.read(piece % kRowParts, [&](const Table& table) {
    const Rows rows = one_batch(table);
    std::vector<uint32_t> places;
    for (uint32_t place = 0; const int64_t number : row_numbers(*rows)) {
      if (number >= first && number < first + count) places.push_back(place);
      ++place;
    }
    kept.push_back(std::ssize(places) == rows->num_rows() ? rows : take(*rows, places));
  });
  Rows rows = one_batch(table_of(kept));
  if (std::ranges::is_sorted(row_numbers(*rows))) return rows;
  std::vector<uint32_t> places(rows->num_rows());
  for (uint32_t place = 0; const int64_t number : row_numbers(*rows)) {
    places[number - first] = place++;
  }
  return take(*rows, places);
}

}  // namespace

int64_t RetrievalOptions::shelf_bytes() const {
  const uint64_t memory = max_memory > 0 ? max_memory : available_memory() / 2;
  if (memory < kLeastMemory) fail("max_memory must be 100MB or more");
  // Entities, results, questions and history are held at once, and each may be copied.
  return static_cast<int64_t>(std::min<uint64_t>((memory - kBufferBytes) / 10, uint64_t{16} << 30));
}

void require_a_match(const std::string& set, int64_t matched, int64_t hidden) {
  if (matched > 0 || hidden == 0) return;
  fail(
      "every row of {} that matches was created after its entity row's time; if they should "
      "count anyway, use as_known=False (--no-as-known)",
      quote(set));
}

Retrieval::Retrieval(const io::Dataset& entities, const std::shared_ptr<arrow::Schema>& if_empty,
                     Plan plan, RetrievalOptions options, Progress& progress)
    : plan_(std::move(plan)),
      options_(std::move(options)),
      budget_(options_.shelf_bytes()),
      source_(entities.name),
      found_(plan_.parts.size()) {
  piece_rows_ = std::clamp<int64_t>(budget_ / 1024, 8192, 262'144);
  entities_ = std::make_unique<Shelf>(kRowParts, budget_, by_piece());

  const Validator times({{{options_.time, kTime}}});
  std::atomic<uint64_t> shown = 0;
  io::ReadOptions reading{
      .expected = {options_.time}, .never_empty = options_.time, .open_structs = false};
  for (const Plan::Part& part : plan_.parts) {
    for (const Field& key : part.set->entities) reading.verbatim.push_back(key.name);
  }
  progress.start("Reading entity rows");
  io::scan(
      *entities.open(reading), available_cores(),
      [&](int /*worker*/, const io::Batch& batch, io::Turn& turn) {
        const bool from_text = batch.origin->cells == io::Origin::Cells::kText;
        io::Batch alone = batch;
        alone.rows = arrow::RecordBatch::Make(
            arrow::schema({arrow::field(options_.time, batch.column(options_.time)->type())}),
            batch.size(), {batch.column(options_.time)});
        const expr::Array asked = times.all(alone)->column(0);
        const Rows rows = without_views(batch.rows, from_text);
        turn.in_order([&] {
          if (!schema_) schema_ = rows->schema()->RemoveMetadata();
          if (!schema_->Equals(*rows->schema())) {
            fail("{}: the entity rows' columns differ from those before", batch.where(0));
          }
          keys_are_text_ = from_text;
          const expr::Numbers<int64_t> moments(*asked);
          const expr::Values<int64_t> numbers(batch.size());
          for (int64_t row = 0; row < batch.size(); ++row) {
            numbers[row] = rows_++;
            if (!moments.has(row)) continue;
            earliest_ = std::min(earliest_, moments.values[row]);
            latest_ = std::max(latest_, moments.values[row]);
          }
          entities_->add(
              with_column(with_column(rows, "", asked), "",
                          std::make_shared<arrow::Int64Array>(batch.size(), numbers.buffer())));
          shown = rows_;
        });
      },
      [&](std::optional<double> fraction) { progress.update(shown, fraction, ""); });
  if (entities_->has_spilled()) entities_->spill();
  if (!schema_ && !if_empty) fail("{} has no rows", source_);
  if (!schema_) schema_ = if_empty->RemoveMetadata();
  entity_columns_ = schema_->num_fields();
  add_outputs();
  for (size_t part = 0; rows_ > 0 && part < plan_.parts.size(); ++part) {
    needed(plan_.parts[part], entity_piece(0)->Slice(0, 1));
  }
}

void Retrieval::add_outputs() {
  arrow::FieldVector fields = schema_->fields();
  for (const Plan::Output& output : plan_.outputs) {
    if (!schema_->GetAllFieldIndices(output.name).empty()) {
      fail("two columns would be named {}; use full_feature_names, or rename one",
           quote(output.name));
    }
    fields.push_back(
        arrow::field(output.name, plan_.field(output.place).type.arrow(),
                     arrow::key_value_metadata({io::kFeatureNote}, {plan_.note_of(output)})));
  }
  schema_ = arrow::schema(std::move(fields));
}

Shelf::Deal Retrieval::by_piece() const {
  return [size = piece_rows_](const arrow::RecordBatch& rows, std::span<uint32_t> parts) {
    std::ranges::transform(row_numbers(rows), parts.begin(),
                           [size](int64_t number) { return number / size % kRowParts; });
  };
}

std::optional<std::pair<int64_t, int64_t>> Retrieval::time_range() const {
  return earliest_ <= latest_ ? std::optional(std::pair(earliest_, latest_)) : std::nullopt;
}

Rows Retrieval::entity_piece(size_t number) const {
  return numbered_rows(*entities_, number, static_cast<int64_t>(number) * piece_rows_, piece_rows_);
}

Rows Retrieval::needed(const Plan::Part& part, const Rows& entities) const {
  const auto origin = std::make_shared<io::Origin>(
      io::Origin{.name = source_,
                 .columns = schema_->field_names(),
                 .cells = keys_are_text_ ? io::Origin::Cells::kText : io::Origin::Cells::kTyped});
  origin->columns.resize(entity_columns_);
  const io::Batch all{columns_of(*entities, 0, entity_columns_), origin};
  io::Batch own{columns_of(*entities, 0, 0), origin};
  if (part.needs.empty()) return own.rows;
  for (const Field& field : part.needs) {
    own.rows = with_column(own.rows, field.name, all.column(field.name));
  }
  const Checked checked = Validator({part.needs}).check(own);
  for (const Rejected& each : checked.rejected) {
    fail("{}, row {}: {}", source_, row_numbers(*entities)[each.row] + 1, each.problem);
  }
  return checked.rows;
}

void Retrieval::ask(size_t part, const std::function<void(const Rows&)>& each) const {
  // Batches in memory serve as they are, where pieces would be copies of them.
  const std::vector<Rows>& held = entities_->held_batches();
  in_waves(entities_->has_spilled() ? pieces() : held.size(), [&](size_t number) {
    const Rows rows = entities_->has_spilled() ? entity_piece(number) : held[number];
    const Rows timed =
        with_column(needed(plan_.parts.at(part), rows), "", rows->column(entity_columns_));
    return [&each, asked = with_column(timed, "", rows->columns().back())] { each(asked); };
  });
}

Shelf& Retrieval::new_answers(size_t part) {
  found_.at(part) = std::make_unique<Shelf>(kRowParts, budget_ / std::ssize(found_), by_piece());
  return *found_[part];
}

Json Retrieval::join(size_t part, const io::Dataset* data, bool is_delta, Progress& progress) {
  const Plan::Part& wanted = plan_.parts.at(part);
  const FeatureSet& set = *wanted.set;
  Shelf questions(kKeyParts, budget_, by_key(static_cast<int>(set.entities.size())));
  Shelf history(kKeyParts, budget_, by_key(static_cast<int>(set.entities.size())));
  ask(part, [&](const Rows& rows) { questions.add(rows); });
  progress.start("Reading " + set.name);
  const History stored(set, wanted.features);
  if (data != nullptr && rows_ > 0) {
    stored.scan(*data, is_delta, progress, [&](const Rows& rows, io::Turn& turn) {
      turn.in_order([&] { history.add(rows); });
    });
  }

  progress.start("Joining " + set.name);
  Join join(set, stored, options_.as_known, new_answers(part));
  join.run(questions, history, progress);
  progress.clear();
  return {{"matched", join.matches.matched}, {"hidden", join.matches.hidden}};
}

Rows Retrieval::piece(size_t number) const {
  const Rows entities = entity_piece(number);
  std::vector<arrow::ArrayVector> features(found_.size());
  for (size_t part = 0; part < found_.size(); ++part) {
    if (!found_[part]) continue;
    features[part] =
        numbered_rows(*found_[part], number, row_numbers(*entities)[0], entities->num_rows())
            ->columns();
  }
  for (size_t part = 0; part < found_.size(); ++part) {
    const Plan::Part& wanted = plan_.parts[part];
    if (wanted.set->kind != FeatureSet::Kind::kDerived) continue;
    Rows known =
        with_column(needed(wanted, entities), kEventTime, entities->column(entity_columns_));
    for (const auto& [field, place] : wanted.inputs) {
      known = with_column(known, field.name, features[place.part].at(place.slot));
    }
    for (const size_t feature : wanted.features) {
      features[part].push_back(wanted.set->derived[feature].evaluate(known));
    }
  }
  arrow::ArrayVector columns = entities->columns();
  columns.resize(entity_columns_);
  for (const Plan::Output& output : plan_.outputs) {
    columns.push_back(features[output.place.part].at(output.place.slot));
  }
  return arrow::RecordBatch::Make(schema_, entities->num_rows(), std::move(columns));
}

}  // namespace tidemill::features
