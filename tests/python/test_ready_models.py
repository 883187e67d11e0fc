"""The ready models, from Python and from the command line, and the tutorial's module."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tidemill as ma
import torch
from clicks import make_clicks
from modules import fit, small
from sklearn.metrics import roc_auc_score
from torch.testing import assert_close

FEATURES = ["user", "item", "slot"]
NAMES = ["wide_and_deep", "deepfm", "dcn", "two_tower"]


def train(data, name, **options):
    towers = {"user_features": ["user"]} if name == "two_tower" else {}
    return ma.train(data, label="click", model=name, threads=1, quiet=True, **towers | options)


@pytest.mark.parametrize("name", NAMES)
def test_each_learns_loads_without_code_and_resumes_exactly(name):
    first, second, later = (make_clicks(rows, seed) for seed, rows in enumerate((9000, 9000, 3000)))
    first.to_csv("a.csv", index=False)
    second.to_csv("b.csv", index=False)
    shape = {"factors": 8, "hidden_units": [32, 16], "batch_size": 64, "seed": 3}
    shape |= {"dense_updater": "adam:learning_rate=0.001", "factor_updater": "adagrad:l2=1e-5"}
    unbroken = train(["a.csv", "b.csv"], name, test=later, **shape)
    linear = ma.train(["a.csv", "b.csv"], label="click", test=later, quiet=True)
    assert unbroken.report["test"]["auc"] > linear.report["test"]["auc"] - 0.01
    train("a.csv", name, out="model", **shape)
    ma.train("b.csv", from_="model", out="model", threads=1, quiet=True)
    assert np.array_equal(ma.load("model").predict(later), unbroken.predict(later))
    compared = unbroken.evaluate(later, baseline=linear)
    assert compared["baseline"]["auc"] == linear.report["test"]["auc"]


def test_the_models_compute_what_their_papers_say(clicks):
    def pairs(vectors):
        user, item, slot = vectors.chunk(3, 1)
        return (user * item + user * slot + item * slot).sum(1, keepdim=True)

    def crossed(m, first):
        x = first
        for down, up in m.cross:
            x = first * (x @ down.weight.T @ up.weight.T + up.bias) + x
        return x @ m.cross_out.weight.T

    rows = clicks[:50]
    first = {"deep_sparse_initializer": ma.NormalTensorInitializer(var=0.3)}
    both = {**first, "wide_initializer": ma.NormalTensorInitializer(var=0.1)}
    cases = [
        (ma.nn.FMModule(FEATURES, **both), lambda m, v: pairs(v) + m.bias),
        (ma.nn.WideAndDeepModule(FEATURES, **both), lambda m, v: m.deep_dense(v)),
        (ma.nn.DeepFMModule(FEATURES, **both), lambda m, v: pairs(v) + m.deep_dense(v)),
        (
            ma.nn.DeepFMModule(
                FEATURES, cross_sparse_initializer=first["deep_sparse_initializer"], **both
            ),
            lambda m, v: pairs(m.cross_sparse(rows)) + m.deep_dense(v),
        ),
        (ma.nn.DCNv2Module(FEATURES, **first), lambda m, v: crossed(m, v) + m.deep_dense(v)),
    ]
    for module, logit in cases:
        wide = module.wide(rows).sum(1, keepdim=True) if hasattr(module, "wide") else 0
        assert_close(module(rows), torch.sigmoid(wide + logit(module, module.deep_sparse(rows))))


def test_two_towers_give_vectors_from_their_own_columns(clicks):
    model = fit(clicks, ma.nn.TwoTowerModule(["user"], ["item", "slot"]), updater=None)
    module = model.module.eval()
    users, items = (
        module.user_vectors(clicks[["user"]]),
        module.item_vectors(clicks[["item", "slot"]]),
    )
    expected = torch.sigmoid((users * items).sum(1) + module.bias).detach()
    np.testing.assert_allclose(model.predict(clicks), expected, atol=1e-6)


def test_an_altered_ready_model_is_not_rebuilt_as_the_original(clicks):
    module = ma.nn.WideAndDeepModule(FEATURES, deep_dense_hidden_units=[4])
    fit(clicks, module, model_out_path="model")
    assert np.array_equal(
        ma.load("model").predict(clicks), ma.PyTorchModel(module=module).predict(clicks)
    )
    module.deep_dense[1] = torch.nn.Tanh()
    fit(clicks, module, model_out_path="model")
    with pytest.raises(ma.Error, match="holds no code"):
        ma.load("model")


def test_column_names_stay_text(clicks):
    odd = clicks.rename(columns={"user": "e@mail", "item": "#item"})
    train(odd, "deepfm", out="model")
    assert [f["keys"] for f in ma.load("model").inspect()["features"][:2]] == [200, 50]


def test_options_that_do_not_apply_are_errors(clicks):
    train(clicks, "dcn", out="model")
    cases = [
        ({"model": "fm", "hidden_units": [4]}, "hidden_units is for networks"),
        ({"validation": clicks}, "validation is for networks"),
        ({"model": "deepfm", "patience": 2}, "needs validation data"),
        ({"model": "deepfm", "user_features": "user"}, "is for two_tower"),
        ({"model": "deepfm", "hidden_units": [0]}, "widths from 1"),
        ({"model": "deepfm", "batch_size": 0}, "batch_size must be"),
        ({"model": "deepfm", "device": "gpu"}, "device must be"),
        ({"model": "dcn", "updater": "sgd"}, "use factor_updater"),
        ({"model": "two_tower"}, "needs user_features"),
        ({"model": "two_tower", "user_features": "usr"}, "'usr', which is not a feature"),
        ({"from_": "model", "factors": 4}, "keeps its factors"),
        ({"from_": "model", "model": "deepfm"}, "keeps its kind"),
        ({"from_": "model", "dense_updater": "sgd"}, "cannot go on with sgd"),
    ]
    for options, message in cases:
        with pytest.raises(ma.Error, match=message):
            ma.train(clicks, label="click", quiet=True, **options)


@pytest.mark.slow
def test_the_command_line_hands_networks_to_python(clicks, cli):
    Path("torch.py").write_text("raise SystemExit('the working directory was imported')")
    options = "--model", "deepfm", "--hidden-units", "8,4", "--threads", "1", "--out", "model"
    report = cli.json(
        "train", "-", "--label", "click", *options, input=Path("clicks.csv").read_bytes()
    )
    assert (report["model"], report["rows"]) == ("deepfm", 6000)
    expected = train(clicks, "deepfm", hidden_units=[8, 4]).predict(clicks)
    scores = pd.read_csv(io.StringIO(cli("predict", "model", "clicks.csv"))).score
    np.testing.assert_allclose(scores, expected, atol=1e-6)
    assert "deep_sparse: user" in cli("inspect", "model")
    assert "keeps its factors" in cli.error(
        "train", "clicks.csv", "--from", "model", "--out", "model", "--factors", 3
    )


def test_without_pytorch_the_message_names_the_extra(clicks):
    code = """
import sys; sys.modules["torch"] = None
import tidemill as tm
tm.train("clicks.csv", label="click", quiet=True)
for use in (lambda: tm.train("clicks.csv", label="click", model="dcn"), lambda: tm.nn):
    try: use()
    except (tm.Error, ImportError) as error: print(error)
"""
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert result.stdout.count("pip install 'tidemill[torch]'") == 2


def test_the_extension_is_not_linked_against_pytorch():
    linked = subprocess.run(
        ["ldd", ma._native.__file__], capture_output=True, text=True, check=True
    )
    assert "libarrow" in linked.stdout
    assert not any(name in linked.stdout for name in ("libtorch", "libc10"))


@pytest.mark.parametrize("name", ["module", "fm_module", *NAMES])
def test_models_of_format_2_open_whole_and_continue(name, root):
    folder = root / "tests" / "formats" / "checkpoint-2"
    rows = pd.read_csv(folder / "rows.csv", dtype={"item": str})
    own = name == "module"
    loaded = ma.load(folder / name, small() if own else None)
    np.testing.assert_allclose(loaded.predict(rows), rows[name], atol=1e-5)
    if own:
        continued = fit(rows, small(dropout=0), model_in_path=folder / name)
        state = torch.load(folder / "embedding-state.pt", weights_only=True)
        operator = small().sparse
        operator.load_state_dict(state)
        assert torch.equal(operator.eval()(rows), loaded.module.sparse.eval()(rows))
    else:
        continued = ma.train(rows, from_=folder / name, quiet=True)
    np.testing.assert_allclose(continued.predict(rows), rows[f"{name}_continued"], atol=1e-3)


def criteo_auc(folder, module):
    model = ma.PyTorchEstimator(module=module, input_label_column_index=0).fit(
        folder / "train.tsv.gz"
    )
    result = model.transform(folder / "test.tsv.gz")
    assert model.report["steps"] == 335
    return roc_auc_score(result["label"], result["rawPrediction"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("updater", "least"), [(None, 0.71), (ma.AdaGradTensorUpdater(0.05), 0.74)]
)
def test_the_tutorials_module_on_criteo(public_data, updater, least):
    """Runs the tutorial's own cell, with its files where it looks for them."""
    notebook = pd.read_json(
        public_data.parent / "sources" / "mindalpha-tutorial.ipynb", typ="series"
    )
    (cell,) = (text for c in notebook.cells if "class DemoModule" in (text := "".join(c["source"])))
    Path("demo").mkdir()
    Path("demo/schema").symlink_to(public_data / "criteo")
    names = {"S3_ROOT_DIR": "./"}
    exec(cell.replace("import mindalpha as ma", "import tidemill as ma"), names)
    torch.manual_seed(0)
    module = names["DemoModule"]()
    module._sparse.updater = updater or module._sparse.updater
    assert criteo_auc(public_data / "criteo", module) >= least


@pytest.mark.slow
@pytest.mark.parametrize("kind", [ma.nn.WideAndDeepModule, ma.nn.DeepFMModule, ma.nn.DCNv2Module])
def test_the_defaults_on_criteo(public_data, kind):
    folder = public_data / "criteo"
    torch.manual_seed(0)
    module = kind(
        deep_sparse_column_name_path=folder / "column_name_demo.txt",
        deep_sparse_combine_schema_path=folder / "combine_schema_demo.txt",
    )
    assert criteo_auc(folder, module) >= 0.748
    data = {"header": False, "test": folder / "test.tsv.gz", "quiet": True}
    assert (
        ma.train(folder / "train.tsv.gz", 0, model=kind.NAME, **data).report["test"]["auc"] >= 0.748
    )
