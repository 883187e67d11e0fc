#pragma once

#include <arrow/type_fwd.h>

#include <memory>
#include <span>

#include "events/apps.h"
#include "events/filter.h"
#include "events/properties.h"

// Events and entities as Arrow rows. Each field of `chosen` names a property and gives the type of
// its column. Without `chosen`, one column has all properties as JSON.
namespace tidemill::events {

using Chosen = std::shared_ptr<arrow::Schema>;

std::shared_ptr<arrow::RecordBatch> event_rows(std::span<const Event> events, const Chosen& chosen);

// In the order of their arrival, as they were when this was called.
std::shared_ptr<arrow::RecordBatchReader> stream_events(Store& store, const LogName& name,
                                                        Filter filter, Chosen chosen);

std::shared_ptr<arrow::RecordBatchReader> stream_entities(std::vector<Entity> entities,
                                                          Chosen chosen);

}  // namespace tidemill::events
