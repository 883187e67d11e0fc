#include <arrow/record_batch.h>

#include "features/feast_json.h"
#include "features/validator.h"
#include "support/fuzzing.h"

void tidemill::fuzz(const std::string& input) {
  using features::ValueType;
  const std::string field = "\n\001a\x12" + std::string(1, static_cast<char>(input.size())) + input;
  const std::vector<std::string> messages = {
      input, R"({"a":)" + input + "}", R"({"t":")" + input + "\"}",
      "\x12" + std::string(1, static_cast<char>(field.size())) + field};
  for (const char* const type : {"bytes", "string", "int32", "float", "bool", "list<int64>"}) {
    const features::Validator validator(
        {{{"a", ValueType::named(type)}, {"t", features::kTime}}, "project", "set"});
    const features::Checked checked = validator.check_messages(
        std::vector<std::string_view>(messages.begin(), messages.end()), input.size() % 2 == 0);
    require(checked.rows->ValidateFull().ok());
    require(checked.rows->num_rows() + checked.rejected.size() == messages.size());
  }
  switch (input.size() % 4) {
    case 0:
      ValueType::named(input);
      break;
    case 1:
      features::read_online_request(input);
      break;
    case 2:
      features::read_online_request(R"({"entities":{"a":[)" + input + "]}}");
      break;
    default:
      features::read_push(R"({"push_source_name":"s","df":{"a":[)" + input + "]}}");
  }
}
