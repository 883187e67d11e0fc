#include "model/open_feed.h"

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"

namespace tidemill::model {

std::unique_ptr<Feed> open_feed(const io::Dataset& data, Inputs inputs,
                                const TrainOptions& options) {
  BatchSettings settings{
      .batch_size = options.batch_size
                        ? in_range("batch_size", *options.batch_size, 1, kMaxBatchSize)
                        : UINT32_MAX,
      .label = options.label.value_or(""),
      .weight = options.weight.value_or(""),
      .shuffle = options.shuffle.value_or(false),
      .seed = static_cast<uint64_t>(options.seed.value_or(0))};
  if (settings.label.empty() && !settings.weight.empty()) fail("weight needs label");
  const std::vector<std::string> columns = inputs.columns();
  std::vector<std::string> expected = columns;
  for (const std::string& column : {settings.label, settings.weight}) {
    if (!column.empty()) expected.push_back(column);
  }
  io::ReadOptions read = read_options({.label = settings.label}, options, expected);
  if (!read.header) read.wanted = {};
  Progress silent;
  auto source = open_with_columns(data, read, columns, silent);
  const io::Origin origin = origin_with_rows(*source, data);
  for (std::string* const column : {&settings.label, &settings.weight}) {
    if (!column->empty()) *column = resolve_column(origin, *column, read.header);
  }
  if (contains_ignoring_case(columns, settings.label)) {
    fail("the label {} cannot also be a feature", quote(settings.label));
  }
  return std::make_unique<Feed>(std::move(source), std::move(inputs), settings,
                                thread_count(options.threads));
}

}  // namespace tidemill::model
