"""Faults that other systems have, and that networks here must not."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import tidemill as ma
import torch
from clicks import make_clicks
from modules import fit, small
from services import find_program

IN_PLACE = {"model_in_path": "model", "model_out_path": "model"}


@pytest.fixture
def old_scores(clicks):
    return fit(clicks, model_out_path="model").predict(clicks)


def saved_scores(rows):
    return ma.load("model", small(9)).predict(rows)


def run_python(code, *before):
    prelude = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
    command = [*before, sys.executable, "-c", prelude + "from modules import *\n" + code]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def test_the_old_model_survives_until_the_new_one_is_complete(clicks, old_scores):
    steps = []

    def loss(predictions, labels):
        steps.append(len(steps))
        if len(steps) == 30:
            assert np.array_equal(saved_scores(clicks), old_scores)
            raise ZeroDivisionError
        return (predictions - labels).square().mean()

    with pytest.raises(ZeroDivisionError):
        fit(clicks, loss_function=loss, **IN_PLACE)
    with pytest.raises(ma.Error, match="row 6001: the label"):
        fit(clicks.reindex(range(6001)), **IN_PLACE)
    assert np.array_equal(saved_scores(clicks), old_scores)

    new_scores = fit(clicks, **IN_PLACE).predict(clicks)
    assert not np.array_equal(new_scores, old_scores)
    assert np.array_equal(saved_scores(clicks), new_scores)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
def test_the_old_model_survives_a_save_that_fails(clicks, old_scores, fault):
    strace = [find_program("strace", "strace"), "-f", "-o", "/dev/null", "-e", "trace=fsync"]
    result = run_python(
        f"fit('clicks.csv', **{IN_PLACE})", *strace, "-e", f"inject=fsync:{fault}:when=2"
    )
    assert result.returncode == -9 if "KILL" in fault else "No space left" in result.stderr
    assert np.array_equal(saved_scores(clicks), old_scores)


def test_a_run_does_not_undo_another_that_replaced_its_model(clicks, old_scores):
    others = []

    def loss(predictions, labels):
        others[:] = others or [fit(clicks[:500], **IN_PLACE)]
        return (predictions - labels).square().mean()

    with pytest.raises(ma.Error, match="another run has replaced"):
        fit(clicks, loss_function=loss, **IN_PLACE)
    assert np.array_equal(saved_scores(clicks), others[0].predict(clicks))


def test_a_nan_loss_stops_the_run_names_the_step_and_saves_nothing(clicks, old_scores):
    poisoned = clicks.assign(price=clicks.price.mask(clicks.index == 1234, -5))
    with pytest.raises(ma.Error, match=r"step 13 .*the loss is NaN"):
        fit(poisoned, **IN_PLACE)
    factors = iter([1, 1, torch.nan])
    with pytest.raises(ma.Error, match=r"step 3 .*the loss is NaN"):
        fit(clicks, loss_function=lambda p, y: p.mean() * next(factors), model_out_path="new")
    # A finite loss with a NaN gradient, in the last step.
    with pytest.raises(ma.Error, match="NaN"):
        fit(clicks[:100], loss_function=lambda p, y: (p * 0).sqrt().mean(), **IN_PLACE)
    with pytest.raises(ma.Error, match="NaN"):
        fit(clicks[:100], loss_function=lambda p, y: (p * 0).sqrt().mean())
    assert np.array_equal(saved_scores(clicks), old_scores)
    assert not Path("new").exists()


@pytest.mark.parametrize(
    "misspelt",
    [
        lambda: ma.PyTorchEstimator(module=small(), training_epoch=2),
        lambda: ma.PyTorchModel(module=small(), model_in_pth="model"),
        lambda: setattr(ma.PyTorchEstimator(module=small()), "model_out_pth", "model"),
        lambda: ma.EmbeddingSumConcat(4, features=["a"], updator=None),
        lambda: ma.Cast(["a"], mising=1),
        lambda: ma.nn.Normalization(4, momentom=0.5),
        lambda: ma.nn.DeepFMModule(["a"], deep_embedding_size=8),
        lambda: ma.nn.WideAndDeepModule(["a"], cross_sparse_embedding_size=8),
        lambda: ma.FTRLTensorUpdater(lambda1=1),
        lambda: ma.NormalTensorInitializer(std=1),
        lambda: ma.read_batches("clicks.csv", small(), batchsize=4),
        lambda: ma.train("clicks.csv", label="click", model="deepfm", hidden_unit=[4]),
    ],
)
def test_a_misspelt_keyword_is_an_error(misspelt):
    with pytest.raises((TypeError, AttributeError), match=r"unexpected keyword|no setting"):
        misspelt()


def test_data_without_labels_is_scored(clicks):
    clicks.to_csv("bare.tsv", sep="\t", header=False, index=False)
    clicks.drop(columns="click").to_csv("new.tsv", sep="\t", header=False, index=False)
    model = fit("bare.tsv", column_names=list(clicks))
    expected = model.predict(clicks)
    for data in ("new.tsv", pa.Table.from_pandas(clicks.drop(columns="click"))):
        result = model.transform(data)
        assert result.column_names == [*clicks.columns[1:], "rawPrediction"]
        np.testing.assert_allclose(result["rawPrediction"], expected, atol=1e-6)
    assert model.transform(clicks.assign(click=None)).label.isna().all()


@pytest.mark.parametrize(
    "settings",
    [{}, {"negative_rate": 0.5, "min_count": 3, "shuffle_training_dataset": True, "seed": 4}],
)
def test_training_on_a_then_b_equals_one_run_optimiser_state_included(clicks, settings):
    make_clicks(1234, 1).to_csv("a.csv", index=False)
    make_clicks(2345, 2).to_csv("b.csv", index=False)
    fit(["a.csv", "b.csv"], model_out_path="unbroken", **settings)
    fit("a.csv", model_out_path="model", **settings)
    resumed = fit("b.csv", small(5), **IN_PLACE, **settings)
    assert np.array_equal(resumed.predict(clicks), ma.load("unbroken", small(6)).predict(clicks))
    dense = [next(Path(name).rglob("dense.bin")).read_bytes() for name in ("model", "unbroken")]
    assert dense[0] == dense[1]


@pytest.mark.slow
def test_a_memory_cap_counts_the_index_and_saving_does_not_copy_the_table():
    code = """
import json, numpy as np, pyarrow as pa
def memory(field):
    return 1024 * int(open("/proc/self/status").read().split(field + ":")[1].split()[0])
def rows(count):
    parts = ({"click": ids % 2, "id": ids} for ids in np.arange(count).reshape(-1, 4000))
    schema = pa.schema({"click": pa.int64(), "id": pa.int64()})
    return pa.RecordBatchReader.from_batches(schema, map(pa.record_batch, parts))
def module():
    sizes = {"wide_embedding_size": 1, "deep_sparse_embedding_size": 2}
    return ma.nn.FMModule(["id"], **sizes)
fit(rows(400_000), module(), batch_size=4000)
data = rows(8_000_000)
before = memory("VmRSS")
model = fit(data, module(), batch_size=4000, max_memory="200MB")
trained = memory("VmRSS")
open("/proc/self/clear_refs", "w").write("5")
model.save("model")
facts = model.inspect()
print(json.dumps([trained - before, memory("VmHWM") - trained, facts["bytes"], facts["keys"]]))
"""
    result = run_python(code)
    assert result.returncode == 0, result.stderr
    grown, saving, table, keys = json.loads(result.stdout)
    assert 140e6 < table <= 200e6
    # The rows alone, of 12 or 16 bytes, would be under half of the cap.
    assert keys * 16 < 100e6
    assert grown < 230e6
    assert saving < 20e6


def test_dropout_is_on_in_training_and_off_in_scoring(clicks):
    model = fit(clicks, small(dropout=0.5), model_out_path="model")
    model.module.train()
    scores = model.predict(clicks)
    assert not np.allclose(fit(clicks, small(dropout=0)).predict(clicks), scores, atol=1e-3)
    np.testing.assert_allclose(model.transform(clicks).rawPrediction, scores)
    np.testing.assert_allclose(model.predict(clicks[7:8]), scores[7:8], atol=1e-6)
    np.testing.assert_allclose(ma.load("model", small(dropout=0)).predict(clicks), scores)


@pytest.mark.parametrize("name", ["model.json", "dense.bin", "table-1.bin"])
def test_damage_is_named(name, old_scores):
    (path,) = Path("model").rglob(name)
    whole = path.read_bytes()
    for damaged in (whole[:-1], whole[:-3] + bytes([whole[-3] ^ 1]) + whole[-2:]):
        path.write_bytes(damaged)
        with pytest.raises(ma.Error, match=f"{name} is damaged"):
            ma.load("model", small())
