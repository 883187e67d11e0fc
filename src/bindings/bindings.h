#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <vector>

#include "base/team.h"
#include "model/model.h"
#include "model/network_maker.h"
#include "sparse/schema.h"

namespace tidemill::bindings {

namespace nb = nanobind;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

template <class Value>
using Array = nb::ndarray<Value, nb::c_contig, nb::device::cpu>;
template <class Value>
using NumpyArray = nb::ndarray<nb::numpy, Value, nb::ndim<1>>;

template <class Value>
NumpyArray<Value> to_numpy(std::vector<Value> values) {
  auto owned = std::make_unique<std::vector<Value>>(std::move(values));
  const nb::capsule owner(
      owned.get(), [](void* vector) noexcept { delete static_cast<std::vector<Value>*>(vector); });
  std::vector<Value>& kept = *owned.release();
  return NumpyArray<Value>(kept.data(), {kept.size()}, owner);
}

// For each feature, its (column, alias) pairs.
using FeatureList = std::vector<std::vector<std::pair<std::string, std::string>>>;
FeatureList to_list(const std::vector<sparse::Feature>& features);

// `hooks` is a tidemill.training.maker.Maker, which must outlive the result.
std::unique_ptr<model::NetworkMaker> python_maker(nb::handle hooks);

// PyTorch's threads, once tidemill.networks has been imported.
const Team& borrowed_team();

// Throws the KeyboardInterrupt of a Ctrl-C. Takes the GIL.
void check_interrupt();

// Fails for an export.
const model::Model& trained(const model::Predictor& predictor);

void bind_options(nb::module_& module);
void bind_models(nb::module_& module);
void bind_operators(nb::module_& module);
void bind_networks(nb::module_& module);
void bind_cluster(nb::module_& module);
void bind_publishing(nb::module_& module);
void bind_expressions(nb::module_& module);
void bind_files(nb::module_& module);
void bind_events(nb::module_& module);
void bind_features(nb::module_& module);
void bind_live_features(nb::module_& module);
void bind_shared_retrieval(nb::module_& module);

}  // namespace tidemill::bindings
