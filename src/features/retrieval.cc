#include "features/retrieval.h"

#include <arrow/array.h>
#include <arrow/table.h>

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

Rows valid_rows(const Validator& validator, const io::Batch& batch) {
  Checked checked = validator.check(batch);
  if (!checked.rejected.empty()) {
    throw RowError(checked.rejected[0].row, checked.rejected[0].problem);
  }
  return checked.rows;
}

// Views would take all of their text along into each part.
Rows without_views(Rows rows, bool empty_is_null) {
  for (int i = 0; i < rows->num_columns(); ++i) {
    const arrow::Type::type id = rows->column(i)->type_id();
    if (!arrow::is_binary_view_like(id)) continue;
    const auto type = id == arrow::Type::STRING_VIEW ? arrow::large_utf8() : arrow::large_binary();
    arrow::Datum values = expr::convert(rows->column(i), type);
    if (empty_is_null) {
      const arrow::Datum is_empty = expr::call("equal", {values, arrow::Datum(std::string())});
      values = expr::call("if_else", {is_empty, arrow::MakeNullScalar(type), values});
    }
    rows = unwrap(rows->SetColumn(i, rows->schema()->field(i)->WithType(type), values.make_array()),
                  "a column");
  }
  return rows;
}

// In the order that answer() takes them, and then the features.
std::vector<Field> history_fields(const Wanted& wanted) {
  std::vector<Field> fields = wanted.set.entities;
  for (Field& key : fields) key.required = false;
  fields.push_back({wanted.set.event_column, kTime});
  fields.push_back({wanted.set.created_column, kTime});
  fields.push_back({kArrival, {ValueType::Item::kInt64}});
  for (const auto& [feature, column] : wanted.columns) {
    const auto found = std::ranges::find(wanted.set.features, feature, &Field::name);
    if (found == wanted.set.features.end()) {
      fail("{} has no feature {}; it has: {}", quote(wanted.set.name), quote(feature),
           list_names(schema_of(wanted.set.features)->field_names()));
    }
    fields.push_back(*found);
  }
  return fields;
}

void read_history(const Wanted& wanted, const io::Dataset& data, Shelf& history,
                  Progress& progress) {
  const Validator validator({history_fields(wanted)});
  const std::vector<std::string> names = validator.schema()->field_names();
  io::ReadOptions options = validator.read_options();
  options.wanted = [&](std::string_view name) { return contains_ignoring_case(names, name); };
  std::atomic<uint64_t> rows = 0;
  io::scan(
      *data.open(options), available_cores(),
      [&](int /*worker*/, const io::Batch& batch, io::Turn& turn) {
        const size_t keys = wanted.set.entities.size();
        for (size_t i = 0; i < names.size() && batch.origin->cells != io::Origin::Cells::kJsonLines;
             ++i) {
          const bool optional = i == keys + 1
                                    ? names[i] == kCreatedTime
                                    : i == keys + 2 || (i > keys && wanted.may_lack_features);
          if (!optional) batch.column(names[i]);
        }
        const Rows valid = valid_rows(validator, batch);
        turn.in_order([&] { history.add(valid); });
        rows += batch.size();
      },
      [&](std::optional<double> fraction) { progress.update(rows, fraction, ""); });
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

Retrieval::Retrieval(const io::Dataset& entities, const std::shared_ptr<arrow::Schema>& if_empty,
                     RetrievalOptions options, Progress& progress)
    : options_(std::move(options)), source_(entities.name) {
  const uint64_t memory = options_.max_memory > 0 ? options_.max_memory : available_memory() / 2;
  if (memory < kLeastMemory) fail("max_memory must be 100MB or more");
  // Entities, results, questions and history are held at once, and each may be copied.
  budget_ =
      static_cast<int64_t>(std::min<uint64_t>((memory - kBufferBytes) / 10, uint64_t{16} << 30));
  piece_rows_ = std::clamp<int64_t>(budget_ / 1024, 8192, 262'144);
  entities_ = std::make_unique<Shelf>(kRowParts, budget_, by_piece());

  const Validator times({{{options_.time, kTime}}});
  std::atomic<uint64_t> shown = 0;
  progress.start("Reading entity rows");
  io::scan(
      *entities.open({.expected = {options_.time}, .open_structs = false}), available_cores(),
      [&](int /*worker*/, const io::Batch& batch, io::Turn& turn) {
        const bool from_text = batch.origin->cells == io::Origin::Cells::kText;
        io::Batch alone = batch;
        alone.rows = arrow::RecordBatch::Make(
            arrow::schema({arrow::field(options_.time, batch.column(options_.time)->type())}),
            batch.size(), {batch.column(options_.time)});
        const expr::Array asked = valid_rows(times, alone)->column(0);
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

void Retrieval::add_questions(const Wanted& wanted, Shelf& questions) const {
  std::vector<Field> keys = wanted.set.entities;
  for (Field& key : keys) key.required = false;
  const Validator validator({keys});
  const auto origin = std::make_shared<io::Origin>(
      io::Origin{.name = source_,
                 .columns = schema_->field_names(),
                 .cells = keys_are_text_ ? io::Origin::Cells::kText : io::Origin::Cells::kTyped});
  origin->columns.resize(entity_columns_);
  in_waves(pieces(), [&](size_t number) {
    const Rows rows = entity_piece(number);
    const io::Batch all{columns_of(*rows, 0, entity_columns_), origin};
    io::Batch own{columns_of(*rows, 0, 0), origin};
    for (const Field& key : keys) own.rows = with_column(own.rows, key.name, all.column(key.name));
    const Checked checked = validator.check(own);
    for (const Rejected& each : checked.rejected) {
      fail("{}, row {}: {}", source_, row_numbers(*rows)[each.row] + 1, each.problem);
    }
    return [&questions,
            asked = with_column(with_column(checked.rows, "", rows->column(entity_columns_)), "",
                                rows->columns().back())] { questions.add(asked); };
  });
}

Json Retrieval::join(const Wanted& wanted, const io::Dataset* data, Progress& progress) {
  const int keys = static_cast<int>(wanted.set.entities.size());
  const std::vector<Field> fields = history_fields(wanted);
  for (size_t i = 0; i < wanted.columns.size(); ++i) {
    const std::string& name = wanted.columns[i].second;
    if (!schema_->GetAllFieldIndices(name).empty()) {
      fail("two columns would be named {}; use full_feature_names, or rename one", quote(name));
    }
    schema_ = unwrap(schema_->AddField(schema_->num_fields(),
                                       arrow::field(name, fields[keys + 3 + i].type.arrow())),
                     name);
  }
  Shelf questions(kKeyParts, budget_, by_key(keys));
  Shelf history(kKeyParts, budget_, by_key(keys));
  add_questions(wanted, questions);
  progress.start("Reading " + wanted.set.name);
  if (data != nullptr && rows_ > 0) read_history(wanted, *data, history, progress);

  Shelf& found = *found_.emplace_back(std::make_unique<Shelf>(
      kRowParts, budget_ / static_cast<int64_t>(options_.feature_sets), by_piece()));
  const bool in_parts = questions.has_spilled() || history.has_spilled();
  if (in_parts) {
    for (Shelf* const shelf : {&questions, &history, &found}) shelf->spill();
  }
  progress.start("Joining " + wanted.set.name);
  Join join(schema_of(fields), keys, wanted.set.max_age, options_.as_known, found);
  for (size_t part = 0; part < (in_parts ? kKeyParts : 1); ++part) {
    join.run(questions, history, part);
    progress.update(join.matched, static_cast<double>(part + 1) / kKeyParts, "");
  }
  if (found.has_spilled()) found.spill();
  progress.clear();
  if (join.matched == 0 && join.hidden > 0) {
    fail(
        "every row of {} that matches was created after its entity row's time; if they should "
        "count anyway, use as_known=False (--no-as-known)",
        quote(wanted.set.name));
  }
  return {{"matched", join.matched}, {"hidden", join.hidden}};
}

Rows Retrieval::piece(size_t number) const {
  const Rows entities = entity_piece(number);
  arrow::ArrayVector columns = entities->columns();
  columns.resize(entity_columns_);
  for (const auto& shelf : found_) {
    const Rows features =
        numbered_rows(*shelf, number, row_numbers(*entities)[0], entities->num_rows());
    columns.insert(columns.end(), features->columns().begin(), features->columns().end() - 1);
  }
  return arrow::RecordBatch::Make(schema_, entities->num_rows(), std::move(columns));
}

}  // namespace tidemill::features
