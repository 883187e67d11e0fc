#include "cli/arguments.h"

namespace tidemill::cli {

void add_model(CLI::App& parser, std::string& path) {
  add(parser, "MODEL", path, "", "A model's folder or URL")->required();
}

void add_list(CLI::App& parser, const std::string& name, std::vector<std::string>& names,
              const std::string& help) {
  add(parser, name, names, "A,B", help)->delimiter(',')->allow_extra_args(false);
}

void add_server_options(CLI::App& parser, net::ServerOptions& options) {
  add(parser, "--host", options.host, "ADDRESS", "Where to listen (default: 127.0.0.1)");
  add(parser, "--port", options.port, "N",
      fmt::format("0 for any that is free (default: {})", options.port));
  add(parser, "--threads", options.threads, "N", "Threads for connections (default: every core)");
}

void add_data_options(CLI::App& parser, model::DataOptions& options) {
  parser.add_flag_callback(
      "--no-header", [&options] { options.header = false; },
      "The first line is a row; columns are _c0, _c1, ... or as in training");
  parser.add_flag_callback(
      "--header", [&options] { options.header = true; },
      "The first line names the columns, though the model's data had none");
  add(parser, "--column-names", options.column_names.path, "FILE",
      "Names for data without a header: INDEX NAME or NAME on each line");
  add(parser, "--delimiter", options.delimiter, "CHAR",
      "The separator, if it is not found by itself");
  parser.add_flag_callback(
      "--no-quoting", [&options] { options.quoting = false; },
      "Quotes in delimited text are plain characters");
  parser.add_flag_callback(
      "--quoting", [&options] { options.quoting = true; },
      "Cells may be quoted, though they were not in the model's data");
  add(parser, "--threads", options.threads, "N", "Threads to use (default: every core)");
}

}  // namespace tidemill::cli
