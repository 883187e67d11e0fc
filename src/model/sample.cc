#include "model/sample.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/random.h"
#include "model/exported_model.h"

namespace tidemill::model {
namespace {

sparse::FeatureKeys sample_feature(std::span<const uint64_t> known, uint32_t space,
                                   std::span<const uint64_t> seeds, uint64_t salt) {
  sparse::FeatureKeys feature{.space = space, .multi_valued = true};
  for (uint32_t row = 0; row < seeds.size(); ++row) {
    const uint64_t seed = random_bits(salt, seeds[row]);
    const double draw = seeds[row] == 0 ? 0 : random_fraction(seed, 0);
    const int values = draw < 0.1 ? 0 : draw < 0.95 ? 1 : 2;
    for (int value = 1; value <= values; ++value) {
      const uint64_t bits = random_bits(seed, value);
      feature.keys.push_back(known.empty() || bits >> 60 == 0 ? bits : known[bits % known.size()]);
      feature.rows.push_back(row);
    }
  }
  return feature;
}

}  // namespace

KeyedRows make_sample_rows(const ExportedModel& model, std::span<const uint64_t> seeds,
                           const KeyedRows& real) {
  const Inputs inputs = model.inputs();
  KeyedRows rows{.size = static_cast<uint32_t>(seeds.size())};
  uint64_t salt = 0;
  for (const sparse::Schema& schema : inputs.schemas) {
    const auto table = std::ranges::find(model.tables, schema, &ExportedModel::Table::schema);
    rows.keys.push_back({rows.size});
    for (const uint32_t space : schema.spaces()) {
      rows.keys.back().features.push_back(
          sample_feature(table->rows->keys(space), space, seeds, ++salt));
    }
  }
  for (size_t c = 0; c < inputs.casts.size(); ++c) {
    const size_t width = inputs.casts[c].columns.size();
    std::vector<double>& numbers = rows.numbers.emplace_back();
    for (const uint64_t seed : seeds) {
      for (size_t column = 0; column < width; ++column) {
        const double draw = random_fraction(random_bits(salt + column + 1, seed), 0);
        const auto real_row = static_cast<size_t>(draw * real.size);
        numbers.push_back(real.size > 0 ? real.numbers[c][real_row * width + column] : 2 * draw);
      }
    }
    salt += width;
  }
  return rows;
}

Json sample_to_json(const Sample& sample) {
  Json schemas = Json::array();
  for (const sparse::KeyBatch& keys : sample.rows.keys) {
    Json& features = schemas.emplace_back(Json::array());
    for (const sparse::FeatureKeys& feature : keys.features) {
      features.push_back({{"rows", feature.rows}, {"keys", feature.keys}});
    }
  }
  return {
      {"scores", sample.scores}, {"keys", std::move(schemas)}, {"numbers", sample.rows.numbers}};
}

Sample sample_from_json(const Json& json, const Inputs& inputs) {
  Sample sample{.scores = json.at("scores")};
  KeyedRows& rows = sample.rows;
  rows.size = in_range("the number of rows", std::ssize(sample.scores), 1, 4096);
  for (const sparse::Schema& schema : inputs.schemas) {
    const Json& features = json.at("keys").at(rows.keys.size());
    sparse::KeyBatch& keys = rows.keys.emplace_back(sparse::KeyBatch{rows.size});
    for (const uint32_t space : schema.spaces()) {
      const Json& stored = features.at(keys.features.size());
      sparse::FeatureKeys feature{.keys = stored.at("keys"),
                                  .rows = stored.at("rows"),
                                  .space = space,
                                  .multi_valued = true};
      if (feature.rows.size() != feature.size() || !std::ranges::is_sorted(feature.rows) ||
          (feature.size() > 0 && feature.rows.back() >= rows.size)) {
        fail("its keys do not fit its rows");
      }
      keys.features.push_back(std::move(feature));
    }
  }
  for (const Cast& cast : inputs.casts) {
    rows.numbers.push_back(json.at("numbers").at(rows.numbers.size()));
    if (rows.numbers.back().size() != rows.size * cast.columns.size()) {
      fail("its numbers do not fit its rows");
    }
  }
  return sample;
}

double largest_difference(std::span<const float> a, std::span<const float> b) {
  double largest = 0;
  for (size_t i = 0; i < a.size(); ++i) largest = std::max<double>(largest, std::abs(a[i] - b[i]));
  return largest;
}

}  // namespace tidemill::model
