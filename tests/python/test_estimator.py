"""PyTorchEstimator and PyTorchModel."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tidemill as ma
import torch
from clicks import make_clicks
from modules import fit, small
from sklearn.metrics import log_loss, roc_auc_score


def test_every_kind_of_input_gives_the_same_model(clicks):
    clicks.to_parquet("clicks.parquet", row_group_size=777)
    clicks.to_json("clicks.jsonl", orient="records", lines=True)
    Path("parts").mkdir()
    for number, first in enumerate(range(0, 6000, 1234)):
        clicks[first : first + 1234].to_csv(f"parts/{number}.csv", index=False, sep=";")
    table = pa.Table.from_pandas(clicks)
    expected = fit("clicks.csv").predict(clicks)
    assert roc_auc_score(clicks.click, expected) > 0.75
    tables = clicks, table, table.to_reader(500), pl.from_arrow(table).lazy()
    for data in ("clicks.parquet", "clicks.jsonl", "parts", *tables):
        assert np.array_equal(fit(data).predict(clicks), expected)


def test_transform_keeps_the_kind_of_table_and_adds_two_columns(clicks):
    model = fit(clicks)
    scores = model.predict(clicks).astype(np.float64)
    table = pa.Table.from_pandas(clicks)
    indexed = clicks.set_axis(clicks.index[::-1])
    cases = [
        (indexed, pd.DataFrame),
        (table, pa.Table),
        (table.to_reader(), pa.Table),
        ("clicks.csv", pa.Table),
        (pl.from_arrow(table), pl.DataFrame),
        (pl.from_arrow(table).lazy(), pl.DataFrame),
    ]
    for data, kind in cases:
        result = model.transform(data)
        assert isinstance(result, kind)
        frame = result if kind is pd.DataFrame else result.to_pandas()
        assert list(frame) == [*clicks, "label", "rawPrediction"]
        assert frame.label.dtype == frame.rawPrediction.dtype == np.float64
        assert frame.label.tolist() == clicks.click.tolist()
        assert frame.user.tolist() == clicks.user.tolist()
        np.testing.assert_allclose(frame.rawPrediction, scores, atol=1e-6)
    assert model.transform(indexed).index.equals(indexed.index)
    assert len(model.transform(clicks[:0])) == 0
    for taken in ("label", "rawPrediction"):
        with pytest.raises(ma.Error, match=f"has a column '{taken}'"):
            model.transform(clicks.assign(**{taken: "mine"}))


def test_settings_read_back_from_the_estimator_and_its_model(clicks):
    module = small()
    defaults = ma.PyTorchEstimator(module=module)
    assert defaults.updater == ma.AdamTensorUpdater(1e-5)
    assert (defaults.input_label_column_index, defaults.max_sparse_feature_age) == (1, None)
    settings = {
        "module": module,
        "worker_count": 10,
        "server_count": 3,
        "model_out_path": "model",
        "model_version": "202701010000",
        "experiment_name": "ads",
        "consul_port": 8500,
        "input_label_column_index": 0,
        "output_label_column_name": "y",
        "output_prediction_column_name": "p",
    }
    estimator = ma.PyTorchEstimator(**settings)
    model = estimator.fit(clicks)
    assert isinstance(model, ma.PyTorchModel)
    for holder in (estimator, model):
        assert {name: getattr(holder, name) for name in settings} == settings
    assert list(model.transform(clicks))[-2:] == ["y", "p"]
    loaded = ma.PyTorchModel(module=small(1), model_in_path="model")
    assert np.array_equal(loaded.predict(clicks), model.predict(clicks))


def test_each_fit_starts_anew_and_leaves_earlier_models_alone(clicks):
    module, later = small(), make_clicks(2000, 1)
    with pytest.raises(ma.Error, match="row 6001"):
        fit(clicks.reindex(range(6001)), module)
    first = fit(clicks, module, model_out_path="model")
    scores = fit(clicks).predict(clicks)
    second = fit(later, module)
    assert np.array_equal(second.predict(clicks), fit(later).predict(clicks))
    continued = fit(later, module, model_in_path="model")
    loaded = ma.load("model", module)
    assert loaded.module is module
    for model in (first, loaded):
        assert np.array_equal(model.predict(clicks), scores)
    assert np.array_equal(second.predict(clicks), fit(later).predict(clicks))
    assert [len(model.inspect()["runs"]) for model in (first, second, continued)] == [1, 1, 2]

    earlier = fit(clicks)
    warm = fit(later, earlier.module, warm_start=True)
    assert np.array_equal(earlier.predict(clicks), scores)
    assert np.array_equal(warm.predict(clicks), continued.predict(clicks))
    from_loaded = fit(later, ma.load("model", small()).module)
    assert np.array_equal(from_loaded.predict(clicks), continued.predict(clicks))
    with pytest.raises(ma.Error, match="warm_start=True"):
        fit(later, from_loaded.module)


@pytest.mark.parametrize("change", ["load", "loop", "freeze"])
def test_a_fit_does_not_discard_changes_since_the_last(clicks, change):
    module = fit(clicks).module
    if change == "load":
        module.load_state_dict(fit(clicks[:500]).module.state_dict())
    elif change == "loop":
        module.sparse(clicks).sum().backward()
    else:
        module.sparse.requires_grad_(False)
    with pytest.raises(ma.Error, match=r"changed after a fit.*warm_start=True"):
        fit(clicks, module)
    assert fit(clicks, module, warm_start=True).report["run"] == 2


def test_a_continued_run_does_not_change_its_targets_by_default(clicks):
    rows = clicks.assign(w=2).reindex(
        columns=["click", "flag", *clicks.columns[1:], "w"], fill_value=1
    )
    fit(rows, input_weight_column_name="w", model_out_path="model")
    with pytest.raises(ma.Error, match="were weighted by 'w'"):
        fit(rows, model_in_path="model")
    unweighted = {"model_in_path": "model", "input_weight_column_name": ""}
    with pytest.raises(ma.Error, match=r"label is 'click', but .* gives 'flag'"):
        fit(rows, input_label_column_name=None, **unweighted)
    assert fit(rows, **unweighted).inspect()["weight"] == ""


def test_calling_a_fitted_or_loaded_module_adds_no_keys(clicks):
    for model in (fit(clicks, model_out_path="model"), ma.load("model", small())):
        keys = model.inspect()["keys"]
        model.module(clicks.assign(user="new"))
        assert model.inspect()["keys"] == keys


def test_settings_that_cannot_learn_are_refused(clicks):
    for kind, first in ((ma.EmbeddingSumConcat, [4]), (ma.nn.FMModule, [])):
        with pytest.raises(ma.Error, match="'prize', which is in no feature"):
            kind(*first, features=["price"], numeric=["prize"])
    with pytest.raises(ma.Error, match="not logits"):
        fit(clicks, loss_function=torch.nn.BCEWithLogitsLoss())
    module = small()
    module.wide.requires_grad_(False)
    with pytest.raises(ma.Error, match="'wide' is frozen, but has no keys"):
        fit(clicks, module)


@pytest.mark.slow
def test_a_compiled_module_learns_the_same(clicks):
    compiled = torch.compile(small(dropout=0), backend="aot_eager")
    expected = fit(clicks, small(dropout=0)).predict(clicks)
    np.testing.assert_allclose(fit(clicks, compiled).predict(clicks), expected, atol=1e-3)


def test_the_default_label_index_does_not_train_on_a_feature(clicks):
    with pytest.raises(ma.Error, match=r"label .user. cannot also be a feature.*default is 1"):
        ma.PyTorchEstimator(module=small()).fit(clicks)


def test_metrics_equal_scikit_learns_and_are_reported_at_intervals(clicks, capfd):
    seen = []

    def loss(predictions, labels):
        seen.append(predictions.detach())
        return torch.nn.functional.binary_cross_entropy(predictions, labels)

    model = fit(clicks, loss_function=loss, metric_update_interval=25, quiet=False)
    for report, scores in (
        (model.report["progressive"], torch.cat(seen)),
        (model.evaluate(clicks, quiet=True), model.predict(clicks, quiet=True)),
    ):
        assert report["auc"] == pytest.approx(roc_auc_score(clicks.click, scores), abs=1e-5)
        assert report["log_loss"] == pytest.approx(log_loss(clicks.click, scores), abs=1e-5)
    assert model.report["steps"] == 60
    lines = [line.partition(":")[0] for line in capfd.readouterr().err.splitlines()]
    assert lines == ["Step 25, the last 2,500 rows", "Step 50, the last 2,500 rows"]
    user = model.report["features"][0]
    assert (user["embedding"], user["unseen"]) == ("sparse", pytest.approx(200 / 6000))


def test_weights_scale_the_loss_and_a_weight_of_zero_drops_the_row(clicks):
    kept = clicks.user != "u7"
    weighted = fit(clicks.assign(w=kept.astype(int)), input_weight_column_name="w")
    assert np.array_equal(weighted.predict(clicks), fit(clicks[kept]).predict(clicks))
    favoured = fit(clicks.assign(w=1 + 4 * clicks.click), input_weight_column_name="w")
    assert favoured.predict(clicks).mean() > 1.5 * clicks.click.mean()


def test_down_sampling_keeps_the_true_scale():
    rows, later = make_clicks(40_000), make_clicks(10_000, 1)
    sampled = rows[(rows.click == 1) | (np.random.default_rng(0).random(len(rows)) < 0.25)]
    here = fit(rows, negative_rate=0.25)
    before = fit(sampled, sampled_at=0.25, model_out_path="model")
    assert here.report["steps"] == pytest.approx(len(sampled) / 100, rel=0.05)
    for model in (here, before):
        assert model.evaluate(later)["calibration"] == pytest.approx(1, abs=0.12)
    with pytest.raises(ma.Error, match="give sampled_at"):
        fit(sampled, model_in_path="model")


def test_shuffling_cures_sorted_rows_and_follows_the_seed(clicks):
    ordered = clicks.sort_values("click")
    runs = [fit(ordered, shuffle_training_dataset=True, seed=seed) for seed in (1, 1, 2)]
    first, again, other = (run.predict(clicks) for run in runs)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert runs[0].evaluate(clicks)["log_loss"] < 0.55 < fit(ordered).evaluate(clicks)["log_loss"]


@pytest.mark.parametrize("metric", ["log_loss", "auc"])
def test_early_stopping_gives_the_model_of_the_best_epoch(metric, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    rows, later = make_clicks(2000), make_clicks(3000, 1)
    stopping = {"validation_data": later, "validation_metric": metric, "training_epoches": 30}
    model = fit(rows, patience=2, model_out_path="model", **stopping)
    figures = [quality[metric] for quality in model.report["validation"]]
    best = 1 + figures.index((min if metric == "log_loss" else max)(figures))
    assert (model.report["kept_epoch"], model.report["epochs"]) == (best, best + 2)
    assert model.evaluate(later, threads=1)[metric] == figures[best - 1]
    expected = fit(rows, training_epoches=best, model_out_path="plain")
    assert np.array_equal(ma.load("model", small()).predict(later), expected.predict(later))
    continued = [fit(later, model_in_path=path).predict(rows) for path in ("model", "plain")]
    assert np.array_equal(*continued)
    assert sorted(os.listdir()) == ["model", "plain"]


def test_feature_age_counts_runs_and_spares_a_frozen_table():
    def run(user, first=False, frozen=False):
        module = small(features=["user"])
        module.wide.requires_grad_(not frozen)
        rows = make_clicks(10).assign(user=user, price=1)
        paths = {"model_in_path": None if first else "model", "model_out_path": "model"}
        fit(rows, module, max_sparse_feature_age=2, **paths)
        probe = rows[:1].assign(user="first", price=None)
        return [bool(part.eval()(probe).any()) for part in (module.sparse, module.wide)]

    assert run("first", first=True) == run("second") == run("third") == [True, True]
    assert run("fourth", frozen=True) == [False, True]
    assert run("fifth") == [False, False]


def test_layers_take_their_own_updater_and_initializer(clicks):
    module = small()
    module.dense[1].updater = ma.SGDTensorUpdater(1e-30)
    module.dense[1].initializer = ma.OneTensorInitializer()
    module.dense[1].bias.initializer = ma.NormalTensorInitializer(3, 0)
    last = module.dense[-1].weight.detach().clone()
    fit(clicks, module)
    assert module.dense[1].weight.unique().tolist() == [1]
    assert module.dense[1].bias.unique().tolist() == [3]
    assert not torch.equal(module.dense[-1].weight, last)


def test_lazy_layers_and_tied_weights_are_saved(clicks):
    def build():
        tied = torch.nn.Linear(3, 3)
        layers = torch.nn.LazyLinear(3), tied, tied, torch.nn.Linear(3, 1), torch.nn.Sigmoid()
        return torch.nn.Sequential(ma.EmbeddingSumConcat(2, features=["user"]), *layers)

    expected = fit(clicks, build(), model_out_path="model").predict(clicks)
    assert np.array_equal(ma.load("model", build()).predict(clicks), expected)


def test_a_module_that_does_not_fit_the_model_is_refused_and_left_alone(clicks, cli):
    fit(clicks, model_out_path="model")
    ma.train(clicks, label="click", out="lr")
    other_rule = small()
    other_rule.sparse.updater = ma.SGDTensorUpdater(0.1)
    cases = [
        (small(width=9), {}, r"'dense\.1\.weight' has the shape \[9, 17\] here and \[8, 17\]"),
        (small(features=["item", "user", "slot", "price"]), {}, "feature .item. here and .user."),
        (ma.nn.FMModule(["user"]), {}, r"embeddings are \[deep_sparse, wide\] here"),
        (small(), {"model_in_path": "lr"}, "is an lr model"),
        (small(), {"model_in_path": "nowhere"}, "no such model"),
    ]
    for module, settings, message in cases:
        before = [parameter.clone() for parameter in module.parameters()]
        with pytest.raises(ma.Error, match=message):
            fit(clicks, module, **{"model_in_path": "model"} | settings)
        assert all(map(torch.equal, before, module.parameters()))
        assert module.wide.key_count == 0
    with pytest.raises(ma.Error, match="'sparse': it was trained by adagrad"):
        fit(clicks, other_rule, model_in_path="model")
    with pytest.raises(ma.Error, match="trained by adam"):
        fit(clicks, model_in_path="model", updater=ma.SGDTensorUpdater(0.1))
    with pytest.raises(ma.Error, match=r"class Small.*module="):
        ma.load("model")
    assert cli.json("inspect", "model")["module"] == "Small"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: p.logit() * 10, "must return a probability"),
        (lambda p: p.repeat(1, 2), "200 values for 100 rows"),
        (lambda p: (p, p), "returned a tuple"),
    ],
)
def test_an_output_that_is_not_probabilities_is_named(clicks, change, message):
    module = small()
    module.register_forward_hook(lambda module, inputs, output: change(output))
    with pytest.raises(ma.Error, match=message):
        fit(clicks, module)


def test_a_run_leaves_the_process_as_it_was_also_when_interrupted(clicks):
    module = small().eval()
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        fit(clicks, module, training_epoches=10_000, model_out_path="model")
    assert torch.equal(torch.get_rng_state(), state)
    assert (torch.get_num_threads(), module.training) == (threads, False)
    assert not Path("model").exists()


def test_threads_may_score_at_once(clicks):
    model = fit(clicks)
    model.module.train()
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(model.predict, [clicks] * 8)
    assert all(np.array_equal(first, other) for other in others)
    assert model.module.training


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_an_error(clicks):
    with pytest.raises(ma.Error, match="finds no CUDA GPU"):
        fit(clicks, device="cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_cuda_trains_the_same_model(clicks):
    sgd = {"updater": ma.SGDTensorUpdater(0.05)}
    model = fit(clicks, small(dropout=0), device="cuda", model_out_path="model", **sgd)
    assert model.module.dense[1].weight.is_cuda
    expected = fit(clicks, small(dropout=0), **sgd).predict(clicks)
    np.testing.assert_allclose(model.predict(clicks), expected, atol=1e-2)
    loaded = ma.load("model", small()).predict(clicks)
    np.testing.assert_allclose(loaded, model.predict(clicks), atol=1e-5)
