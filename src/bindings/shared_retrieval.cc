#include "features/shared_retrieval.h"

#include <nanobind/stl/string_view.h>

#include "bindings/bindings.h"
#include "features/training_set.h"

namespace tidemill::bindings {
namespace {

using namespace features;

// `send` must outlive the result.
Shelf::Send sender(nb::handle send) {
  return [send](size_t share, std::string_view parcel) {
    const nb::gil_scoped_acquire gil;
    send(share, nb::bytes(parcel.data(), parcel.size()));
  };
}

}  // namespace

void bind_shared_retrieval(nb::module_& module) {
  module.def(
      "send_questions",
      [](const Retrieval& entities, int64_t share, size_t part, uint32_t shares, nb::handle send) {
        send_questions(entities, share, part, shares, sender(send));
      },
      WithoutGil());
  module.def(
      "send_history",
      [](const Plan& plan, size_t part, const io::Dataset& data, bool is_delta, uint32_t shares,
         nb::handle send) { send_history(plan, part, data, is_delta, shares, sender(send)); },
      WithoutGil());
  nb::class_<KeyShare>(module, "KeyShare")
      .def(nb::init<const Plan&, size_t, const RetrievalOptions&>())
      .def("add",
           [](KeyShare& self, const nb::bytes& parcel, bool is_history) {
             const std::string_view bytes(parcel.c_str(), parcel.size());
             const nb::gil_scoped_release released;
             self.add(bytes, is_history);
           })
      .def(
          "answer",
          [](KeyShare& self, size_t shares, nb::handle send) {
            const Matches matches = self.answer(shares, sender(send));
            return std::pair<int64_t, int64_t>(matches.matched, matches.hidden);
          },
          WithoutGil());
  module.def(
      "take_answers",
      [](Retrieval& entities, size_t part, nb::handle next) {
        take_answers(entities, part, [&] {
          const nb::gil_scoped_acquire gil;
          const auto parcel = nb::cast<nb::bytes>(next());
          return std::string(parcel.c_str(), parcel.size());
        });
      },
      WithoutGil());
  module.def("require_a_match", &require_a_match);
  module.def(
      "check_destination",
      [](const std::string& folder, std::string_view format) {
        check_destination(io::Location(folder), format);
      },
      WithoutGil());
  module.def(
      "write_files",
      [](const Retrieval& rows, const std::string& folder, std::string_view prefix,
         std::string_view format) {
        Progress progress;
        write_files(rows, io::Location(folder), prefix, format, progress);
      },
      WithoutGil());
}

}  // namespace tidemill::bindings
