#include "cli/command_line.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>
#include <new>

#include "cli/commands.h"

namespace tidemill::cli {
namespace {

template <class Command>
CLI::App& add_command(CLI::App& app, Command& command, const std::string& name,
                      const std::string& summary, const std::string& example) {
  CLI::App& parser = *app.add_subcommand(name, summary);
  parser.footer("Example:\n  " + example);
  parser.add_flag("--json", command.json, "Print the result as one JSON object");
  parser.add_flag("-q,--quiet", command.quiet, "Print no progress and no notes");
  parser.callback([&command] { command.run(); });
  return parser;
}

template <class Value>
CLI::Option* add(CLI::App& parser, const std::string& name, Value& value, const std::string& kind,
                 const std::string& help) {
  return parser.add_option(name, value, help)->type_name(kind);
}

void add_list(CLI::App& parser, const std::string& name, std::vector<std::string>& names,
              const std::string& help) {
  add(parser, name, names, "A,B", help)->delimiter(',')->allow_extra_args(false);
}

void add_data(CLI::App& parser, Common& command, model::DataOptions& options) {
  add(parser, "DATA", command.data, "",
      "Files, folders, globs, s3:// URLs or - for standard input: CSV, TSV, JSON lines or Parquet")
      ->required();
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

void add_network_options(CLI::App& parser, TrainCommand& command) {
  model::TrainOptions& o = command.options;
  parser.option_defaults()->group("For networks");
  add(parser, "--batch-size", o.batch_size, "N", "Rows in a step (default: 256)");
  add(parser, "--hidden-units", o.hidden_units, "N,N",
      "Widths of the dense layers (default: 256,128)")
      ->delimiter(',')
      ->allow_extra_args(false);
  add_list(parser, "--user-features", o.user_features,
           "For two_tower: the user's features; the others are the item's");
  add(parser, "--dense-updater", o.dense_updater, "RULE",
      "For the dense layers, as in adam:learning_rate=0.001");
  parser.add_flag_callback(
      "--shuffle", [&o] { o.shuffle = true; }, "Shuffle the rows within a window");
  add(parser, "--validation", command.validation, "DATA",
      "Measure on this after each epoch, and keep the best epoch")
      ->allow_extra_args(false);
  add(parser, "--patience", o.patience, "N",
      "Stop after N epochs without a gain; 0 for never (default: 1)");
  add(parser, "--validation-metric", o.validation_metric, "NAME", "log_loss (the default) or auc");
  add(parser, "--device", o.device, "NAME",
      "Where the dense layers run: cpu (the default) or cuda");
}

void add_train(CLI::App& app, TrainCommand& command) {
  CLI::App& parser =
      add_command(app, command, "train", "Train a model on labelled rows, or continue one",
                  "tidemill train clicks.csv --label click --out model/ --test tomorrow.csv");
  model::TrainOptions& o = command.options;
  add(parser, "--label", o.label, "COL", "The column of 0/1, -1/1 or true/false to predict");
  add(parser, "--out", o.out, "DIR", "Where to save the model")->required();
  add(parser, "--model", o.model, "NAME",
      "lr (the default), fm or ffm; or a network: wide_and_deep, deepfm, dcn or two_tower");
  add(parser, "--from", o.from, "DIR", "Continue this model, with its features and settings");
  add(parser, "--test", command.test, "DATA", "Evaluate on this data afterwards")
      ->allow_extra_args(false);
  add_data(parser, command, o);
  add(parser, "--combine-schema", o.combine_schema.path, "FILE",
      "The features, one on each line: col, a#b or col@alias (default: every column)");
  add_list(parser, "--numeric", o.numeric, "Columns to key by log-scale bucket");
  add_list(parser, "--categorical", o.categorical,
           "Columns to key by value, even with fractions or dates");
  add_list(parser, "--ignore", o.ignore, "Columns to leave out");
  add(parser, "--weight", o.weight, "COL", "The column of row weights");
  add(parser, "--negative-rate", o.negative_rate, "R", "Train on this share of the negatives");
  add(parser, "--sampled-at", o.sampled_at, "R", "The data holds only this share of the negatives");
  add(parser, "--min-count", o.min_count, "N",
      "Learn a key from its Nth occurrence on (default: 1)");
  add(parser, "--max-feature-age", o.max_feature_age, "N",
      "Drop keys not met in this run or the N before");
  add(parser, "--max-memory", o.max_memory, "SIZE",
      "Cap the table, as in 8GB, by evicting the stalest keys");
  add(parser, "--epochs", o.epochs, "N", "Passes over the data (default: 1)");
  add(parser, "--factors", o.factors, "N",
      "Length of the factor vectors (default: 8 for fm, 4 for ffm, 16 for networks)");
  add(parser, "--updater", o.updater, "RULE",
      "For the linear weights: ftrl, adagrad, adam or sgd, as in ftrl:alpha=0.1,l1=1");
  add(parser, "--factor-updater", o.factor_updater, "RULE",
      "For the factors, as in adagrad:learning_rate=0.1");
  add(parser, "--seed", o.seed, "N", "For down-sampling and the first weights (default: 0)");
  add_network_options(parser, command);
}

void add_model(CLI::App& parser, std::string& path) {
  add(parser, "MODEL", path, "", "A model's folder or URL")->required();
}

void add_predict(CLI::App& app, PredictCommand& command) {
  CLI::App& parser = add_command(app, command, "predict", "Score rows, in the order of the data",
                                 "tidemill predict model/ new.csv --keep id --out scores.csv");
  add_model(parser, command.model);
  add(parser, "--out", command.out, "FILE",
      "A .csv, .tsv or .parquet file (default: CSV on standard output)");
  add_list(parser, "--keep", command.keep, "Columns to copy beside the score");
  add_data(parser, command, command.options);
}

void add_evaluate(CLI::App& app, EvaluateCommand& command) {
  CLI::App& parser = add_command(
      app, command, "evaluate", "Measure AUC, log loss and calibration on labelled rows",
      "tidemill evaluate model/ test.csv --by country --group user --baseline old/");
  model::EvaluateOptions& o = command.options;
  add_model(parser, command.model);
  add(parser, "--by", o.by, "COL", "Also measure the rows of each value of this column");
  add(parser, "--group", o.group, "COL", "Also measure AUC and NDCG within each user or request");
  add(parser, "--baseline", command.baseline, "MODEL", "Compare with this model on the same rows");
  add(parser, "--label", o.label, "COL", "The label column (default: the model's)");
  add(parser, "--weight", o.weight, "COL",
      "The weight column (default: the model's, if the data has it)");
  add(parser, "--sampled-at", o.sampled_at, "R", "The data holds only this share of the negatives");
  add_data(parser, command, o);
}

int run(std::vector<std::string> arguments, model::NetworkMaker& maker) {
  CLI::App app("Tidemill trains and scores click-through and ranking models.", "tidemill");
  app.set_version_flag("--version", "tidemill " TIDEMILL_VERSION);
  app.footer("Example:\n  tidemill train clicks.csv --label click --out model/");
  app.require_subcommand(0, 1);
  app.failure_message([](const CLI::App*, const CLI::Error& error) {
    return fmt::format("tidemill: {} (see --help)\n", error.what());
  });
  TrainCommand train{{&maker}};
  PredictCommand predict{{&maker}};
  EvaluateCommand evaluate{{&maker}};
  InspectCommand inspect{{&maker}};
  add_train(app, train);
  add_predict(app, predict);
  add_evaluate(app, evaluate);
  add_model(add_command(app, inspect, "inspect", "Verify a model, and show its keys, size and runs",
                        "tidemill inspect model/"),
            inspect.model);
  try {
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (!app.get_subcommands().empty()) return 0;
  std::cerr << app.help();
  return 2;
}

}  // namespace

int run_command_line(std::vector<std::string> arguments, model::NetworkMaker& maker) {
  // A file size limit then fails the write, and is reported like a full disk.
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  // Python chooses to ignore this, but `| head` should end us quietly.
  std::ignore = std::signal(SIGPIPE, SIG_DFL);
  try {
    return run(std::move(arguments), maker);
  } catch (const std::bad_alloc&) {
    std::cerr << "tidemill: out of memory; --max-memory or --min-count keeps the table smaller\n";
  } catch (const std::exception& error) {
    std::cerr << "tidemill: " << error.what() << '\n';
  }
  return 1;
}

}  // namespace tidemill::cli
