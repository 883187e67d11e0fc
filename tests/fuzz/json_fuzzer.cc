#include "io/json_source.h"
#include "support/fuzzing.h"

void tidemill::fuzz(const std::string& input) {
  require_valid_batches(io::open_json_lines(blocks_of(input), "input", {}));
}
