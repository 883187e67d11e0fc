#pragma once

#include <arrow/compute/api.h>

#include <vector>

#include "expr/types.h"

// Arrow's row-wise kernels, on arrays and on scalars.
namespace tidemill::expr {

using arrow::Datum;

Datum call(const std::string& kernel, const std::vector<Datum>& args,
           const arrow::compute::FunctionOptions* options = nullptr);

// Fails where a value would change, other than by rounding to a float.
Datum convert(const Datum& values, const Type& type);

// `condition` has no nulls.
Datum if_else(const Datum& condition, const Datum& yes, const Datum& no);

// For floats. Anything else is returned as it is.
Datum nan_to_null(const Datum& values);
// For numbers.
Datum zero_to_null(const Datum& values);

// A bool, date, time or duration as int64, and back.
Array as_integers(const Array& values);
Array from_integers(const Array& integers, const Type& type);

}  // namespace tidemill::expr
