#include "cli/arguments.h"

namespace tidemill::cli {
namespace {

void add_data(CLI::App& parser, Common& command, model::DataOptions& options) {
  add(parser, "DATA", command.data, "",
      "Files, folders, globs, s3:// URLs or - for standard input: CSV, TSV, JSON lines or Parquet")
      ->required();
  add_data_options(parser, options);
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

void add_train(CLI::App& app, model::NetworkMaker& maker) {
  const auto [parser, command] = add_command<TrainCommand>(
      app, &maker, "train", "Train a model on labelled rows, or continue one",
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

void add_predict(CLI::App& app, model::NetworkMaker& maker) {
  const auto [parser, command] =
      add_command<PredictCommand>(app, &maker, "predict", "Score rows, in the order of the data",
                                  "tidemill predict model/ new.csv --keep id --out scores.csv");
  add_model(parser, command.model);
  add(parser, "--out", command.out, "FILE",
      "A .csv, .tsv or .parquet file (default: CSV on standard output)");
  add_list(parser, "--keep", command.keep, "Columns to copy beside the score");
  add_data(parser, command, command.options);
}

void add_evaluate(CLI::App& app, model::NetworkMaker& maker) {
  const auto [parser, command] = add_command<EvaluateCommand>(
      app, &maker, "evaluate", "Measure AUC, log loss and calibration on labelled rows",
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

void add_inspect(CLI::App& app) {
  const auto [parser, command] = add_command<InspectCommand>(
      app, nullptr, "inspect", "Verify a model, and show its keys, size and runs",
      "tidemill inspect model/");
  add_model(parser, command.model);
}

}  // namespace

void add_model_commands(CLI::App& app, model::NetworkMaker& maker) {
  add_train(app, maker);
  add_predict(app, maker);
  add_evaluate(app, maker);
  add_inspect(app);
}

}  // namespace tidemill::cli
