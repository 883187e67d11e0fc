#include <bit>

#include "base/error.h"
#include "bindings/bindings.h"
#include "model/normalization.h"
#include "model/open_feed.h"
#include "sparse/table_bytes.h"

namespace tidemill::bindings {
namespace {

using model::Cast;
using model::Minibatch;
using sparse::Embedding;
using sparse::Pooling;
using sparse::Updater;
using In = Array<const float>;
using Out = Array<float>;

Team team;

// Memory that Python has sized wrongly must not be written past its end.
template <class Value>
Value* checked(const Array<Value>& array, size_t size) {
  if (array.size() != size) fail("a tensor has {} values where {} are needed", array.size(), size);
  return array.data();
}

size_t output_floats(const Pooling& pooling) {
  return pooling.output_vectors() * pooling.spec().width;
}

sparse::Schema to_schema(const FeatureList& features, std::vector<std::string> numeric,
                         std::string separator) {
  sparse::Schema schema{{}, std::move(numeric), std::move(separator)};
  in_range("the number of features", std::ssize(features), 1, sparse::kMaxFeatures);
  for (const auto& fields : features) {
    in_range("the number of columns in a feature", std::ssize(fields), 1, sparse::kMaxCrossColumns);
    sparse::Feature& feature = schema.features.emplace_back();
    for (const auto& [column, alias] : fields) feature.fields.push_back({column, alias});
  }
  return schema;
}

void load_table(Embedding& self, const Array<const uint8_t>& bytes, const Updater& updater,
                uint64_t seed, bool learned) {
  Embedding loaded(self.schema(), self.spec());
  loaded.set_updater(updater);
  loaded.set_initializer({.seed = seed});
  sparse::table_from_bytes(std::as_bytes(std::span(bytes.data(), bytes.size())), loaded.table());
  if (learned) loaded.mark_learned();
  self.take_table(loaded);
}

void bind_embedding(nb::module_& module) {
  nb::class_<Updater>(module, "Updater")
      .def(nb::new_([](const std::string& text, const std::vector<Updater>& defaults) {
        return sparse::parse_updater(text, defaults);
      }))
      .def_prop_ro("rule", [](const Updater& self) { return std::string(self.name()); })
      .def_prop_ro("state_size", &Updater::state_size)
      .def("__str__", &Updater::to_string);
  nb::class_<Pooling>(module, "Pooling")
      .def(nb::new_([](const Embedding& embedding, const Minibatch& batch) {
        return Pooling(embedding.spec(), batch.bags(embedding.schema()));
      }))
      .def_prop_ro("vectors", &Pooling::output_vectors)
      .def("offsets", [](const Pooling& self) {
        return to_numpy(std::vector(self.offsets().begin(), self.offsets().end()));
      });
  const nb::class_<sparse::Gradient> gradient(module, "Gradient");
  nb::class_<Embedding>(module, "Embedding")
      .def("__init__",
           [](Embedding* self, const FeatureList& features, std::vector<std::string> numeric,
              std::string separator, int64_t size, const std::string& layout,
              const std::string& mode, uint64_t seed) {
             new (self) Embedding(to_schema(features, std::move(numeric), std::move(separator)),
                                  sparse::PoolingSpec::named(size, layout, mode));
             self->set_initializer({.seed = seed});
           })
      .def_prop_ro("keys", [](const Embedding& self) { return self.table().counts().keys; })
      .def_prop_ro("seed", [](const Embedding& self) { return self.initializer().seed; })
      .def_prop_ro("hollow", [](const Embedding& self) { return self.table().is_hollow(); })
      .def_prop_ro("learned", &Embedding::learned)
      .def_prop_rw(
          "updater", [](const Embedding& self) { return self.updater(); }, &Embedding::set_updater)
      .def("set_initializer",
           [](Embedding& self, float mean, float deviation) {
             self.set_initializer({mean, deviation, self.initializer().seed});
           })
      .def(
          "forward",
          [](Embedding& self, Minibatch& batch, Pooling& pooling, bool adding, const Out& out) {
            batch.pool(self, pooling, adding, checked(out, output_floats(pooling)), team);
          },
          WithoutGil())
      .def(
          "backward",
          [](const Embedding& self, const Pooling& pooling, const In& gradient) {
            return self.backward(pooling, checked(gradient, output_floats(pooling)), team);
          },
          WithoutGil())
      .def(
          "step",
          [](Embedding& self, const std::vector<const sparse::Gradient*>& gradients) {
            self.step(gradients, team);
          },
          WithoutGil())
      .def("table_bytes",
           [](const Embedding& self) { return to_numpy(sparse::table_to_bytes(self.table())); })
      .def("load_table", &load_table, WithoutGil());
}

// Closing waits for threads that may need the GIL to read a stream.
struct PythonFeed {
  explicit PythonFeed(std::unique_ptr<model::Feed> opened) : feed(std::move(opened)) {}
  ~PythonFeed() {
    const nb::gil_scoped_release released;
    feed.reset();
  }
  std::unique_ptr<model::Feed> feed;
};

void bind_batches(nb::module_& module) {
  nb::class_<Cast>(module, "Cast").def(nb::init<std::vector<std::string>, double>());
  nb::class_<Minibatch>(module, "Minibatch")
      .def("__len__", &Minibatch::size)
      .def("labels", [](const Minibatch& self) { return to_numpy(self.targets().labels); })
      .def("weights", [](const Minibatch& self) { return to_numpy(self.targets().weights); })
      .def("numbers", [](const Minibatch& self, const Cast& cast) {
        return to_numpy(std::vector(self.numbers(cast).begin(), self.numbers(cast).end()));
      });
  nb::class_<PythonFeed>(module, "Feed")
      .def(
          "__init__",
          [](PythonFeed* self, const io::Dataset& data,
             const std::vector<const Embedding*>& embeddings, const std::vector<Cast>& casts,
             const model::TrainOptions& options) {
            model::Inputs inputs;
            for (const Embedding* const embedding : embeddings) inputs.add(embedding->schema());
            for (const Cast& cast : casts) inputs.add(cast);
            new (self) PythonFeed(model::open_feed(data, std::move(inputs), options));
          },
          WithoutGil(), nb::keep_alive<1, 2>())
      .def("next", [](PythonFeed& self) { return self.feed->next(check_interrupt); }, WithoutGil());
}

void update_dense(const std::vector<std::tuple<Updater, Out, In, Out>>& tensors) {
  std::vector<sparse::DenseUpdate> updates;
  updates.reserve(tensors.size());
  for (const auto& [updater, weights, gradient, state] : tensors) {
    updates.push_back({updater,
                       {weights.data(), weights.size()},
                       checked(gradient, weights.size()),
                       checked(state, weights.size() * updater.state_size())});
  }
  sparse::update_dense(updates, team);
}

model::Normalization normalization(const In& x, const In& mean, const In& scale) {
  const size_t rows = x.ndim() == 2 ? x.shape(0) : 0;
  return {rows, mean.size(), checked(x, rows * mean.size()), mean.data(),
          checked(scale, mean.size())};
}

void bind_dense(nb::module_& module) {
  module.def("update_dense", &update_dense, nb::arg().noconvert(), WithoutGil());
  module.def(
      "normalize",
      [](const In& x, const In& mean, const In& scale, const In& shift, const Out& out) {
        normalization(x, mean, scale)
            .forward(checked(shift, mean.size()), checked(out, x.size()), team);
      },
      WithoutGil());
  module.def(
      "distance_sums",
      [](const In& x, const In& mean, const Out& sums) {
        normalization(x, mean, mean).distance_sums(checked(sums, 2 * mean.size()), team);
      },
      WithoutGil());
  module.def(
      "normalize_backward",
      [](const In& x, const In& mean, const In& scale, const In& gradient, const Out& x_gradient,
         const Out& sums) {
        normalization(x, mean, scale)
            .backward(checked(gradient, x.size()), checked(x_gradient, x.size()),
                      checked(sums, 2 * mean.size()), team);
      },
      WithoutGil());
}

}  // namespace

const Team& borrowed_team() { return team; }

FeatureList to_list(const std::vector<sparse::Feature>& features) {
  FeatureList list;
  for (const sparse::Feature& feature : features) {
    auto& fields = list.emplace_back();
    for (const sparse::Field& field : feature.fields) {
      fields.emplace_back(field.column, field.alias);
    }
  }
  return list;
}

void bind_operators(nb::module_& module) {
  bind_embedding(module);
  bind_batches(module);
  bind_dense(module);
  module.def("borrow_threads",
             [](uintptr_t address) { team = Team(std::bit_cast<Team::ParallelFor>(address)); });
  module.def(
      "parse_features",
      [](const model::SchemaText& text) {
        return to_list(sparse::parse_combine_schema(text.read(), text.name("features")));
      },
      WithoutGil());
  module.def(
      "parse_column_names",
      [](const model::SchemaText& text) {
        return sparse::parse_column_names(text.read(), text.name("column_names"));
      },
      WithoutGil());
}

}  // namespace tidemill::bindings
