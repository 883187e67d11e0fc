#pragma once

#include <arrow/result.h>
#include <arrow/status.h>

#include <string_view>
#include <utility>

#include "base/error.h"

namespace tidemill {

inline void check(const arrow::Status& status, std::string_view context) {
  if (status.ok()) return;
  if (status.IsIOError() && status.detail()) {
    fail("{}: {} ({})", context, status.message(), status.detail()->ToString());
  }
  fail("{}: {}", context, status.message());
}

template <class T>
T unwrap(arrow::Result<T> result, std::string_view context) {
  check(result.status(), context);
  return std::move(result).ValueUnsafe();
}

}  // namespace tidemill
