#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "model/predictor.h"
#include "serve/feature_source.h"
#include "serve/request_reader.h"

namespace tidemill::serve {

// Looks up the columns of a model that came from the feature store, where a request leaves them
// out. Thread-safe.
class FeatureFiller {
 public:
  // Owns the text of one request's columns.
  struct Filled {
    struct Column {
      std::vector<ShortText> views;
      std::string long_texts;
    };

    std::deque<Column> own;
    std::vector<TextCells> columns;
  };

  explicit FeatureFiller(const model::Predictor& model);

  // The model's columns, and then the others that look-ups need.
  const std::vector<std::string>& columns() const { return columns_; }
  bool has_features() const { return !features_.empty(); }

  // Places among its features. Throws Error if the request cannot be answered.
  std::vector<size_t> missing(const RequestReader& reader) const;
  void fill(const std::vector<size_t>& missing, std::span<const TextCells> given, size_t rows,
            FeatureSource& source, Filled& filled) const;

 private:
  struct Feature {
    size_t column;
    std::string project;
    std::string reference;
    uint32_t meaning;
    std::vector<size_t> needs;
  };

  std::vector<std::string> columns_;
  std::vector<Feature> features_;
};

}  // namespace tidemill::serve
