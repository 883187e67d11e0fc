#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "model/exported_model.h"
#include "model/network_scorer.h"
#include "sparse/pooling.h"

namespace tidemill::model {
namespace {

using Layout = sparse::PoolingSpec::Layout;

// The runtime takes milliseconds to prepare for a number of rows that it has not met. So batches
// are cut and padded to a few sizes.
constexpr uint32_t kMostRows = 200;

uint32_t padded_size(uint32_t rows) {
  return rows <= 2 ? rows : sparse::round_up(rows, rows <= 20 ? 4 : 10);
}

class GraphScorer final : public NetworkScorer {
 public:
  GraphScorer(const ExportedModel& model, std::vector<ScoredTable> tables)
      : NetworkScorer(model.inputs()),
        model_(model),
        graph_(model.compile(model.onnx)),
        coverage_(model.features().size()) {
    size_t features = 0;
    for (size_t t = 0; t < tables.size(); ++t) {
      const ExportedModel::Table& table = model.tables[t];
      embeddings_.push_back(
          {table.pooling, tables[t].rows, place_of(inputs()->schemas, table.schema), features});
      features += table.schema.features.size();
      feed_.push_back({"vectors:" + table.name});
      if (table.pooling.layout == Layout::kLookup) feed_.push_back({"offsets:" + table.name, true});
    }
    for (const auto& [name, cast] : model.casts) {
      const bool wide = graph_->has_input("wide_numbers:" + name);
      casts_.push_back({place_of(inputs()->casts, cast), cast.columns, wide});
      feed_.push_back({(wide ? "wide_numbers:" : "numbers:") + name});
    }
  }

  void add_coverage_to(Coverage& coverage) const override {
    coverage.resize(coverage_.size());
    for (size_t f = 0; f < coverage.size(); ++f) coverage[f] += coverage_[f];
  }

  void warm_up() override {
    for (uint32_t rows = kMostRows; rows > 0; --rows) {
      if (padded_size(rows) == rows) run(model_.sample.rows.slice(0, 1), rows);
    }
  }

 private:
  struct EmbeddingInput {
    sparse::PoolingSpec spec;
    const sparse::RowSource* table;
    size_t schema;
    size_t first_feature;
    sparse::RowBatch found;
    std::vector<float> vectors;
    std::vector<int64_t> offsets;
  };
  struct CastInput {
    size_t place;
    std::vector<std::string> columns;
    // The module has them as integers or doubles.
    bool wide;
    std::vector<float> numbers;
  };

  template <class Input>
  static size_t place_of(const std::vector<Input>& inputs, const Input& input) {
    return std::ranges::find(inputs, input) - inputs.begin();
  }

  // OpenVINO computes with float32, even on integers.
  static void require_exact(const CastInput& cast, std::span<const double> numbers) {
    const auto bad = std::ranges::find_if(numbers, [](double n) { return std::abs(n) > 0x1p24; });
    if (bad == numbers.end()) return;
    const size_t at = bad - numbers.begin();
    throw RowError(at / cast.columns.size(),
                   fmt::format("column {} has {}, and an export's 32 bits are exact up to 16777216",
                               quote(cast.columns[at % cast.columns.size()]), number_text(*bad)));
  }

  void score(const KeyedRows& rows, std::span<float> probabilities) override {
    std::ranges::fill(coverage_, FeatureCoverage());
    for (const CastInput& cast : casts_) {
      if (cast.wide) require_exact(cast, rows.numbers[cast.place]);
    }
    for (uint32_t first = 0; first < rows.size; first += kMostRows) {
      const uint32_t count = std::min(kMostRows, rows.size - first);
      std::ranges::copy(run(rows.slice(first, count), padded_size(count)).first(count),
                        probabilities.begin() + first);
      for (uint32_t row = first; probabilities[first] == kBadIndex && row < first + count; ++row) {
        if (run(rows.slice(row, 1), 1).front() != kBadIndex) continue;
        throw RowError(row, "an index is out of range for one of the module's torch.nn.Embedding");
      }
    }
  }

  std::span<const float> run(KeyedRows rows, size_t padded) {
    std::vector<std::shared_ptr<const sparse::Bags>> bags;
    for (sparse::KeyBatch& keys : rows.keys) {
      keys.rows = padded;
      bags.push_back(std::make_shared<sparse::Bags>(std::move(keys)));
    }
    GraphInput* next = feed_.data();
    for (EmbeddingInput& embedding : embeddings_) {
      next = pool(embedding, bags[embedding.schema], rows.size, next);
    }
    for (CastInput& cast : casts_) {
      const std::vector<double>& numbers = rows.numbers[cast.place];
      cast.numbers.assign(numbers.begin(), numbers.end());
      // A module may use a number as an index, so the padding repeats real ones.
      while (cast.numbers.size() < padded * cast.columns.size()) {
        cast.numbers.push_back(cast.numbers[cast.numbers.size() - cast.columns.size()]);
      }
      next->shape = {padded, cast.columns.size()};
      next++->data = cast.numbers.data();
    }
    std::span<const float> scores;
    try {
      scores = graph_->run(feed_);
    } catch (const std::exception& error) {
      fail("the dense layers failed: {}", last_line(error.what()));
    }
    if (scores.size() != padded) {
      fail("the dense layers returned {} values for {} rows", scores.size(), padded);
    }
    return scores;
  }

  GraphInput* pool(EmbeddingInput& embedding, const std::shared_ptr<const sparse::Bags>& bags,
                   size_t real_rows, GraphInput* next) {
    sparse::Pooling pooling(embedding.spec, bags);
    const size_t floats = pooling.output_vectors() * embedding.spec.width;
    // One more, so that no vectors at all still have an address.
    if (embedding.vectors.size() <= floats) embedding.vectors.resize(floats + 1);
    const sparse::RowSource::Lease lease = embedding.table->find(bags->distinct, embedding.found);
    const std::vector<uint32_t> unseen =
        pooling.forward_found(embedding.found, embedding.vectors.data(), Team());
    for (size_t f = 0; f < unseen.size(); ++f) {
      coverage_[embedding.first_feature + f].add(bags->keys.features[f], real_rows, unseen[f]);
    }
    next->data = embedding.vectors.data();
    if (embedding.spec.layout != Layout::kLookup) {
      next->shape = {bags->keys.rows, floats / bags->keys.rows};
      return next + 1;
    }
    next++->shape = {pooling.output_vectors(), embedding.spec.width};
    embedding.offsets.assign(pooling.offsets().begin(), pooling.offsets().end() - 1);
    next->shape = {bags->keys.rows, unseen.size()};
    next->data = embedding.offsets.data();
    return next + 1;
  }

  const ExportedModel& model_;
  std::unique_ptr<DenseGraph> graph_;
  std::vector<EmbeddingInput> embeddings_;
  std::vector<CastInput> casts_;
  std::vector<GraphInput> feed_;
  Coverage coverage_;
};

}  // namespace

std::unique_ptr<Scorer> make_graph_scorer(const ExportedModel& model,
                                          std::vector<ScoredTable> tables) {
  return std::make_unique<GraphScorer>(model, std::move(tables));
}

}  // namespace tidemill::model
