#include "base/properties.h"
#include "base/text.h"
#include "base/units.h"
#include "sparse/keyer.h"
#include "sparse/updater.h"
#include "support/fuzzing.h"

void tidemill::fuzz(const std::string& input) {
  may_refuse([&] { parse_size(input); });
  may_refuse([&] {
    for (const auto& [name, value] : parse_properties(input, "input")) {
      require(is_utf8(name + value));
    }
  });
  may_refuse([&] { io::parse_delimiter(input); });
  may_refuse([&] { require(!sparse::parse_column_names(input, "input").back().empty()); });
  may_refuse([&] { const sparse::Keyer keyer({sparse::parse_combine_schema(input, "input")}); });
  const std::string text = sparse::parse_updater(input).to_string();
  require(sparse::parse_updater(text).to_string() == text);
}
