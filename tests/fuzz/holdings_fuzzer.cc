#include "cluster/holdings.h"
#include "support/fuzzing.h"

void tidemill::fuzz(const std::string& input) {
  if (input.size() < 3) return;
  sparse::Embedding embedding({{{{{"a", "a"}}}, {{{"b", "b"}}}}}, {.width = 2});
  sparse::Table table(2, 1);
  cluster::Holdings holdings({{&embedding.table(), &embedding}, {&table}});
  // Two requests, so that the second meets the keys of the first.
  const std::string_view rest = std::string_view(input).substr(3);
  const size_t cut = std::min<size_t>(static_cast<uint8_t>(input[2]), rest.size());
  for (const size_t at : {0, 1}) {
    cluster::MessageWriter answer;
    holdings.handle(static_cast<cluster::Op>(static_cast<uint8_t>(input[at]) % 8),
                    cluster::MessageReader(at == 0 ? rest.substr(0, cut) : rest.substr(cut)),
                    answer);
    require(answer.bytes.size() <= 2 * input.size());
  }
}
