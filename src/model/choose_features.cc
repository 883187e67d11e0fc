#include "model/choose_features.h"

#include <arrow/array/array_base.h>

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "model/log_columns.h"
#include "sparse/cells.h"
#include "sparse/column_kind.h"

namespace tidemill::model {
namespace {

using Names = std::vector<std::string>;
using sparse::ColumnKind;

ColumnKind survey_column(const io::Lookahead& data, const std::string& column) {
  sparse::ColumnSurvey survey(column);
  int64_t left = kSurveyRows;
  for (const io::Batch& batch : data.batches()) {
    // The same rows in every format, however it is cut into batches.
    if (const auto array = batch.find(column); array && left > 0) {
      survey.add(sparse::Cells(array->Slice(0, left), column));
    }
    left -= batch.size();
  }
  return survey.kind();
}

Names resolve_all(const io::Origin& origin, const Names& names, bool header) {
  Names resolved;
  for (const std::string& name : names) resolved.push_back(resolve_column(origin, name, header));
  return resolved;
}

bool has(const Names& names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

void note_list(Progress& progress, std::string_view heading, const Names& names) {
  if (!names.empty()) progress.note(fmt::format("{}: {}", heading, list_names(names, SIZE_MAX)));
}

void check_schema(const sparse::Schema& schema, const DataLayout& layout,
                  const std::string& source) {
  if (schema.features.empty()) fail("{} has no column to learn from besides the label", source);
  if (schema.features.size() > sparse::kMaxFeatures) {
    fail("{} gives {} features; the limit is {}", source, schema.features.size(),
         sparse::kMaxFeatures);
  }
  const Names columns = schema.columns();
  if (contains_ignoring_case(columns, layout.label)) {
    fail("the label {} cannot also be a feature", quote(layout.label));
  }
  for (const std::string& column : schema.numeric) {
    if (!contains_ignoring_case(columns, column)) {
      fail("numeric names {}, which is not a feature", quote(column));
    }
  }
}

}  // namespace

std::vector<sparse::Feature> given_features(const TrainOptions& options) {
  if (!options.combine_schema.given()) return {};
  return sparse::parse_combine_schema(options.combine_schema.read(),
                                      options.combine_schema.name("combine_schema"));
}

sparse::Schema choose_features(std::vector<sparse::Feature> given, const io::Lookahead& data,
                               const DataLayout& layout, const TrainOptions& options,
                               Progress& progress) {
  const io::Origin origin = data.origin();
  sparse::Schema schema{std::move(given), resolve_all(origin, options.numeric, layout.header)};
  const Names categorical = resolve_all(origin, options.categorical, layout.header);
  const Names ignored = resolve_all(origin, options.ignore, layout.header);
  Names logged;
  for (const std::string& column : categorical) {
    if (has(schema.numeric, column)) fail("{} is both numeric and categorical", quote(column));
  }

  Names times;
  if (schema.features.empty()) {
    Names columns = origin.columns;
    logged = log_columns_among(columns);
    std::erase_if(logged, [&](const std::string& column) {
      return has(schema.numeric, column) || has(categorical, column);
    });
    std::erase_if(columns, [&](const std::string& column) {
      // pandas writes its row numbers without a name, or under this one.
      const bool unnamed = column.empty() || column.starts_with("__index_level_");
      return unnamed || column == layout.label || column == layout.weight || has(ignored, column) ||
             has(logged, column);
    });
    std::vector<ColumnKind> kinds(columns.size(), ColumnKind::kIds);
    parallel_for(columns.size(), thread_count(options.threads), [&](size_t i) {
      const bool declared = has(schema.numeric, columns[i]) || has(categorical, columns[i]);
      if (!declared) kinds[i] = survey_column(data, columns[i]);
    });
    for (auto kind_of = kinds.begin(); const std::string& column : columns) {
      const ColumnKind kind = *kind_of++;
      if (kind == ColumnKind::kTimes) {
        times.push_back(column);
        continue;
      }
      if (kind == ColumnKind::kFractions) schema.numeric.push_back(column);
      schema.features.push_back({{{column, column}}});
    }
  } else {
    if (!ignored.empty()) {
      fail("ignore has no effect with a combine schema: leave the columns out of it");
    }
    require_columns(origin, schema.columns(), progress);
  }
  check_schema(schema, layout, origin.name);

  Names features;
  for (const sparse::Feature& feature : schema.features) features.push_back(feature.name());
  progress.note(fmt::format("Features ({}): {}", features.size(), list_names(features)));
  note_list(progress, "Bucketed as numbers", schema.numeric);
  note_list(progress, "Left out as a server's own", logged);
  note_list(progress, "Left out as timestamps", times);
  return schema;
}

void require_same_features(const sparse::Schema& schema, const TrainOptions& options) {
  const auto refuse = [](std::string_view option, std::string_view detail) {
    fail("a continued model keeps its features, and {} would change them: {}", option, detail);
  };
  if (options.combine_schema.given() &&
      !std::ranges::is_permutation(given_features(options), schema.features)) {
    refuse("combine_schema", "it differs from the model's");
  }
  for (const std::string& column : options.numeric) {
    if (!contains_ignoring_case(schema.numeric, column)) refuse("numeric", quote(column));
  }
  for (const std::string& column : options.categorical) {
    if (contains_ignoring_case(schema.numeric, column)) refuse("categorical", quote(column));
  }
  for (const std::string& column : options.ignore) {
    if (contains_ignoring_case(schema.columns(), column)) refuse("ignore", quote(column));
  }
}

}  // namespace tidemill::model
