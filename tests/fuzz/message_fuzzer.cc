#include <arrow/array/builder_binary.h>

#include "features/validator.h"
#include "support/fuzzing.h"

void tidemill::fuzz(const std::string& input) {
  using features::ValueType;
  for (const char* const type : {"bytes", "string", "int32", "float", "bool", "list<int64>"}) {
    const features::Validator validator(
        {{{"a", ValueType::named(type)}, {"t", features::kTime}}, "project", "set"});
    arrow::BinaryBuilder messages;
    require(
        messages.AppendValues({input, R"({"a":)" + input + "}", R"({"t":")" + input + "\"}"}).ok());
    const features::Checked checked =
        validator.check_messages(*messages.Finish().ValueOrDie(), input.size() % 2 == 0);
    require(checked.rows->ValidateFull().ok());
    require(checked.rows->num_rows() + checked.rejected.size() == 3);
  }
  ValueType::named(input);
}
