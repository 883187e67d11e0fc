#include "io/csv_source.h"
#include "support/csv_oracle.h"
#include "support/fuzzing.h"

void tidemill::fuzz(const std::string& input) {
  const std::optional<io::Records> records = io::our_records(input, ',');
  require(!records || *records == io::arrow_records(input, ','));
  const io::ReadOptions options{.header = input.size() % 4 != 0,
                                .quote = input.size() % 5 != 0 ? '"' : '\'',
                                .exact_cells = input.size() % 3 == 0,
                                .expected = {"click"},
                                .never_empty = "click"};
  require_valid_batches(io::open_csv(blocks_of(input), "input", options));
}
