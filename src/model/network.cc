#include "model/network.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/text.h"

namespace tidemill::model {
namespace {

template <class Named>
std::vector<std::string> sorted_names(const Named& operators) {
  std::vector<std::string> names;
  names.reserve(operators.size());
  for (const auto& [name, value] : operators) names.push_back(name);
  std::ranges::sort(names);
  return names;
}

template <class Named>
const auto& operator_named(const Named& operators, const std::string& name) {
  return std::ranges::find(operators, name, &Named::value_type::first)->second;
}

void require_same(const std::string& name, const sparse::Embedding& ours,
                  const sparse::Embedding& stored) {
  const auto same = [&](std::string_view what, const auto& here, const auto& there) {
    if (here != there) fail("{} has {} {} here and {} there", quote(name), what, here, there);
  };
  same("embedding_size", ours.spec().width, stored.spec().width);
  same("layout", ours.spec().layout_name(), stored.spec().layout_name());
  same("embedding_bag_mode", ours.spec().mode_name(), stored.spec().mode_name());
  same("feature_count", ours.schema().features.size(), stored.schema().features.size());
  for (size_t f = 0; f < ours.schema().features.size(); ++f) {
    same("the feature", quote(ours.schema().features[f].name()),
         quote(stored.schema().features[f].name()));
  }
  same("the numeric columns", quote(list_names(ours.schema().numeric, SIZE_MAX)),
       quote(list_names(stored.schema().numeric, SIZE_MAX)));
  same("the delimiter", quote(ours.schema().separator), quote(stored.schema().separator));
  if (ours.schema() != stored.schema()) fail("{} has other features there", quote(name));
}

void require_same_operators(const Network& ours, const Network& stored) {
  const auto same_names = [](std::string_view what, const auto& here, const auto& there) {
    if (sorted_names(here) == sorted_names(there)) return;
    fail("the {} are [{}] here and [{}] there", what, list_names(sorted_names(here)),
         list_names(sorted_names(there)));
  };
  same_names("embeddings", ours.embeddings, stored.embeddings);
  same_names("casts", ours.casts, stored.casts);
  for (const auto& [name, embedding] : ours.embeddings) {
    require_same(name, *embedding, *operator_named(stored.embeddings, name));
  }
  for (const auto& [name, cast] : ours.casts) {
    if (cast == operator_named(stored.casts, name)) continue;
    fail("{} has other columns or another value for missing cells there", quote(name));
  }
}

// Infinity may be meant, as in a mask.
bool has_nan(const DenseTensor& tensor) {
  bool found = false;
  for (size_t at = 0; tensor.type == "float32" && at + sizeof(float) <= tensor.bytes.size();
       at += sizeof(float)) {
    float value = 0;
    std::memcpy(&value, &tensor.bytes[at], sizeof value);
    found |= std::isnan(value);
  }
  return found;
}

}  // namespace

std::vector<NamedTable> Network::tables() const {
  std::vector<NamedTable> all;
  all.reserve(embeddings.size());
  for (const auto& [table, embedding] : embeddings) {
    all.push_back({table, &embedding->schema(), &embedding->table()});
  }
  return all;
}

void Network::set_operators(Embeddings new_embeddings, Casts new_casts) {
  casts = std::move(new_casts);
  if (std::ranges::is_permutation(embeddings, new_embeddings)) return;
  embeddings = std::move(new_embeddings);
  static_cast<History&>(*this) = {};
}

Inputs Network::inputs() const {
  Inputs all;
  for (const auto& [ignored, embedding] : embeddings) all.add(embedding->schema());
  for (const auto& [ignored, cast] : casts) all.add(cast);
  return all;
}

void Network::add_coverage(const Minibatch& batch, Coverage& coverage) const {
  size_t first = 0;
  for (const auto& [ignored, embedding] : embeddings) {
    const size_t features = embedding->schema().features.size();
    coverage.resize(std::max(coverage.size(), first + features));
    batch.add_coverage(*embedding, std::span(coverage).subspan(first, features));
    first += features;
  }
}

void Network::require_fit(const Network& stored, const std::string& source) const {
  try {
    require_same_operators(*this, stored);
    dense->require_fit(stored.stored_tensors);
  } catch (const Error& error) {
    fail("the module does not fit the model in {}: {}", source, error.what());
  }
}

void Network::restore(Network& stored) {
  dense->set_tensors(stored.stored_tensors);
  copy_history(stored);
  for (size_t i = 0; i < embeddings.size(); ++i) {
    embeddings[i].second->take_table(*stored.embeddings[i].second);
  }
}

void Network::copy_history(const Network& other) {
  // Coverage is in the order of the embeddings.
  Embeddings ordered;
  for (const auto& [table, ignored] : other.embeddings) {
    ordered.emplace_back(table, operator_named(embeddings, table));
  }
  embeddings = std::move(ordered);
  static_cast<History&>(*this) = other;
  seed = other.seed;
  steps = other.steps;
  batch_size = other.batch_size;
}

void refuse_nan(const std::vector<DenseTensor>& tensors) {
  const auto bad = std::ranges::find_if(tensors, has_nan);
  if (bad != tensors.end()) fail("training diverged: {} has NaN in it", quote(bad->name));
}

std::optional<std::pair<size_t, std::string>> find_improbable(std::span<const float> values) {
  const auto bad = std::ranges::find_if(values, [](float p) { return !(p >= 0 && p <= 1); });
  if (bad == values.end()) return std::nullopt;
  return std::pair(bad - values.begin(),
                   std::isnan(*bad) ? "the module's output is NaN"
                                    : fmt::format("the module returned {}, but must return a "
                                                  "probability: end it with torch.sigmoid",
                                                  *bad));
}

}  // namespace tidemill::model
