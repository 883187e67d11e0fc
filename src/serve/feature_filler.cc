#include "serve/feature_filler.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/text.h"

namespace tidemill::serve {
namespace {

using features::Cell;
using Item = features::ValueType::Item;

// As the keyer reads a table's value of that type.
void append_text(std::string& text, const Cell& cell, features::ValueType type) {
  if (cell.is_null()) return;
  if (type.is_list) {
    for (const Cell& each : cell.items) {
      if (!text.empty() && !each.is_null()) text += '\001';
      append_text(text, each, {type.item});
    }
  } else if (type.item <= Item::kString) {
    text += cell.text;
  } else if (type.is_real()) {
    text += type.item == Item::kFloat ? number_text(static_cast<float>(cell.real))
                                      : number_text(cell.real);
  } else if (type.item == Item::kBool) {
    text += cell.integer != 0 ? "true" : "false";
  } else {
    text += std::to_string(cell.integer);
  }
}

void write_column(const features::OnlineColumn& found, FeatureFiller::Filled::Column& column) {
  std::string text;
  for (const features::Found& each : found.cells) {
    text.clear();
    append_text(text, each.value, found.field.type);
    if (text.size() <= ShortText::kMaxSize) {
      column.views.push_back(ShortText::copy(text));
      continue;
    }
    column.views.push_back(ShortText::refer(text.data(), text.size(), 0, column.long_texts.size()));
    column.long_texts += text;
    if (column.long_texts.size() > INT32_MAX) {
      throw TooLarge(fmt::format("{} is too long for so many rows", found.field.name));
    }
  }
}

}  // namespace

FeatureFiller::FeatureFiller(const model::Predictor& model) : columns_(model.columns()) {
  const auto column_named = [&](const std::string& name) {
    const size_t place = std::ranges::find(columns_, name) - columns_.begin();
    if (place == columns_.size()) columns_.push_back(name);
    return place;
  };
  for (size_t column = 0, own = columns_.size(); column < own; ++column) {
    const auto note = model.layout.feature_notes.find(columns_[column]);
    if (note == model.layout.feature_notes.end()) continue;
    const model::Json json = model::Json::parse(note->second);
    Feature feature{column, json.at("project"), json.at("feature"), json.at("meaning")};
    for (const model::Json& need : json.at("needs")) feature.needs.push_back(column_named(need));
    features_.push_back(std::move(feature));
  }
}

std::vector<size_t> FeatureFiller::missing(const RequestReader& reader) const {
  std::vector<size_t> places;
  for (size_t i = 0; i < features_.size() && reader.size() > 0; ++i) {
    const Feature& feature = features_[i];
    if (reader.all_have(feature.column)) continue;
    if (reader.has(feature.column)) {
      fail("{} must be in every row, or in none so that it is looked up",
           quote(columns_[feature.column]));
    }
    for (const size_t need : feature.needs) {
      if (!reader.has(need)) {
        fail("{} is needed, to look up {}", quote(columns_[need]), feature.reference);
      }
    }
    places.push_back(i);
  }
  return places;
}

void FeatureFiller::fill(const std::vector<size_t>& missing, std::span<const TextCells> given,
                         size_t rows, FeatureSource& source, Filled& filled) const {
  filled.columns.assign(given.begin(), given.end());
  std::map<std::string, std::vector<const Feature*>> by_project;
  for (const size_t place : missing) {
    by_project[features_[place].project].push_back(&features_[place]);
  }
  for (const auto& [project, wanted] : by_project) {
    features::OnlineRequest request{.full_names = true, .for_model = true, .rows = rows};
    std::set<size_t> needs;
    for (const Feature* const feature : wanted) {
      (request.features += feature->reference) += '\n';
      needs.insert(feature->needs.begin(), feature->needs.end());
    }
    for (const size_t need : needs) {
      std::vector<Cell> cells(given[need].size());
      for (size_t row = 0; row < cells.size(); ++row) {
        const std::string_view text = given[need][row];
        if (!text.empty()) cells[row] = {Cell::Kind::kText, std::string(text)};
      }
      request.columns.emplace_back(columns_[need], std::move(cells));
    }
    const features::OnlineAnswer answer = source.read(project, request);
    auto next = answer.columns.begin();
    for (const Feature* const feature : wanted) {
      std::string name = feature->reference;
      name.replace(name.find(':'), 1, "__");
      const auto is_it = [&](const features::OnlineColumn& each) {
        return each.field.name == name;
      };
      // They come in order, unless the model has one feature under two names.
      next = std::find_if(next, answer.columns.end(), is_it);
      if (next == answer.columns.end()) next = std::ranges::find_if(answer.columns, is_it);
      if (next == answer.columns.end()) fail("the model's feature {} is unusable", quote(name));
      if (next->meaning != feature->meaning) {
        throw features::Unavailable(
            fmt::format("{} has been redefined since the model was trained", feature->reference));
      }
      Filled::Column& column = filled.own.emplace_back();
      write_column(*next, column);
      filled.columns[feature->column] = {column.views, column.long_texts};
    }
  }
}

}  // namespace tidemill::serve
