import json
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tidemill as tm
import xxhash
from clicks import make_clicks, make_pairs

WITHOUT_PYTORCH = """
import sys
sys.modules.update(torch=None, onnx=None, onnxscript=None)
import tidemill as tm
print(tm.load("export").evaluate("clicks.csv")["auc"], "openvino" in sys.modules)
"""


def file_of(folder, name):
    (path,) = Path(folder).glob(f"generation-*/{name}")
    return path


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("kind", ["lr", "fm", "ffm"])
def test_an_export_is_the_model_without_its_state(kind, clicks, cli):
    model = tm.train(clicks, "click", model=kind, out="model", min_count=20, negative_rate=0.5)
    report = cli.json("export", "model", "--out", "export", "--version", "v1")
    assert report["largest_difference"] == 0
    assert report["keys"] == model.inspect()["keys"]
    assert file_of("export", "table-0.bin").stat().st_size < (
        0.6 * file_of("model", "table-0.bin").stat().st_size
    )
    Path("export").rename("moved")
    for command in ("predict", "evaluate"):
        assert cli.json(command, "moved", "clicks.csv") == cli.json(command, "model", "clicks.csv")
    assert "version  v1" in cli("inspect", "moved")


def test_the_documented_layout_gives_the_score(clicks):
    model = tm.train(clicks[["click", "user"]], "click")
    model.export("export")
    description = json.loads(file_of("export", "model.json").read_text())
    ((count,),) = description["tables"][0]["keys"]
    table = file_of("export", "table-0.bin").read_bytes()
    directory_at = -(-8 * (count + 8) // 64) * 64
    rows_at = directory_at + -(-4 * (count // 4 + 1) // 64) * 64
    keys = np.frombuffer(table, "<u8", count).tolist()
    key = xxhash.xxh3_64_intdigest(
        struct.pack("<I12s", 2, b"u7"), xxhash.xxh3_64_intdigest(b"user")
    )
    start = np.frombuffer(table, "<u4", offset=directory_at)[key * (count // 4 + 1) >> 64]
    weight = np.frombuffer(table, "<f4", count, rows_at)[keys.index(key, start)]
    expected = 1 / (1 + np.exp(-weight - sum(description["bias"])))
    assert keys == sorted(keys)
    assert model.predict(pd.DataFrame({"user": ["u7"]}))[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("kind", ["fm", "ffm", pytest.param("deepfm", marks=pytest.mark.slow)])
def test_eight_bits_halve_the_table_and_keep_the_auc(kind):
    model = tm.train(make_pairs(200_000, 1), "click", model=kind)
    test = make_pairs(50_000, 2)
    whole, rounded = model.export("whole"), model.export("rounded", bits=8)
    assert rounded["largest_difference"] > 0
    assert rounded["bytes"] < 0.65 * whole["bytes"]
    result = tm.load("rounded").evaluate(test, baseline=model)
    assert abs(result["difference"]["auc"]) < 0.001


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["fm", "ffm", "deepfm", "dcn"])
def test_eight_bits_keep_the_auc_on_criteo(kind, public_data):
    train, test = (public_data / "criteo" / f"{part}.tsv.gz" for part in ("train", "test"))
    names = public_data / "criteo" / "column_name_demo.txt"
    model = tm.train(train, "label", model=kind, column_names=names)
    model.export("rounded", bits=8)
    difference = tm.load("rounded").evaluate(test, baseline=model)["difference"]["auc"]
    print(kind, difference)
    assert abs(difference) < 0.001


@pytest.mark.parametrize("name", ["model.json", "sample.json", "table-0.bin"])
def test_damage_to_any_file_is_named(name, clicks):
    tm.train(clicks, "click", model="fm").export("export")
    path = file_of("export", name)
    whole = path.read_bytes()
    flips = [
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        for at in range(0, len(whole), len(whole) // 20)
    ]
    for damaged in (b"", whole[: len(whole) // 2], whole + b"x", *flips):
        path.write_bytes(damaged)
        with pytest.raises(tm.Error, match=f"{name} is damaged"):
            tm.load("export")


def test_exports_and_checkpoints_never_replace_each_other(clicks, cli):
    tm.train(clicks, "click", out="model").export("export")
    before = snapshot(".")
    assert "holds a trained model" in cli.error("export", "model", "--out", "model")
    assert "holds an export" in cli.error(
        "train", "clicks.csv", "--from", "model", "--out", "export"
    )
    assert "can only score" in cli.error("train", "clicks.csv", "--from", "export", "--out", "new")
    assert "can only score" in cli.error("export", "export", "--out", "new")
    assert "holds 'clicks.csv'" in cli.error("export", "model", "--out", ".")
    assert "8 or 32" in cli.error("export", "model", "--out", "export", "--bits", 16)
    with pytest.raises(tm.Error, match="can only score"):
        tm.load("export").save("new")
    assert snapshot(".") == before


def test_a_failed_check_leaves_the_old_export(clicks, cli):
    tm.train(clicks, "click", model="fm", out="model").export("export")
    before = snapshot("export")
    message = cli.error("export", "model", "--out", "export", "--bits", 8, "--tolerance", 1e-9)
    assert "nothing was exported" in message
    clicks.assign(price="cheap").to_csv("bad.csv")
    assert "bad.csv, line 2" in cli.error(
        "export", "model", "--out", "export", "--sample", "bad.csv"
    )
    assert snapshot("export") == before


@pytest.mark.parametrize("kind", ["lr", "fm", "ffm-8", "deepfm", "module", "every-operator-8"])
def test_exports_of_format_1_open_whole(kind, root):
    folder = root / "tests" / "formats" / "export-1"
    rows = pd.read_csv(folder / "rows.csv", dtype={"item": str, "tags": str})
    np.testing.assert_allclose(tm.load(folder / kind).predict(rows), rows[kind], atol=1e-5)


@pytest.mark.slow
def test_a_network_is_exported_by_the_command_and_scored_without_pytorch(clicks, cli):
    import onnxruntime

    cli("train", "clicks.csv", "--label", "click", "--model", "deepfm", "--out", "model")
    assert "tidemill export" in cli.error("serve", "model", "--port", 0)
    cli("export", "model", "--out", "export")
    auc = cli.json("evaluate", "model", "clicks.csv")["auc"]
    output = subprocess.check_output([sys.executable, "-c", WITHOUT_PYTORCH], text=True).split()
    assert float(output[0]) == pytest.approx(auc, abs=1e-5)
    assert output[1] == "False"
    traced = cli.attempt(
        "predict", "export", "clicks.csv", before=["strace", "-f", "-etrace=openat,connect"]
    )
    assert traced.returncode == 0
    assert b"libopenvino" in traced.stderr
    assert b"torch" not in traced.stderr
    assert b"connect(" not in traced.stderr

    # Another runtime takes the graph too.
    module, rows = tm.load("model").module, clicks[:50]
    graph = file_of("export", "dense.onnx")
    inputs = {
        f"vectors:{name}": table(rows).detach().numpy() for name, table in module.tables().items()
    }
    (scores,) = onnxruntime.InferenceSession(graph).run(["scores"], inputs)
    np.testing.assert_allclose(scores, tm.load("export").predict(rows), atol=1e-5)
    assert b"ready.py" not in graph.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("last_step", "message"),
    [
        (lambda torch, y: y - y.mean(), "other rows of its batch"),
        (lambda torch, y: torch.nn.functional.dropout(y, training=True), "chance|OpenVINO"),
        (lambda torch, y: y if y.sum() > 0 else -y, "torch.where"),
        (lambda torch, y: y.view(int(y.shape[0]), 1), "number of rows for a constant"),
    ],
)
def test_a_module_that_cannot_be_served_is_refused(last_step, message, clicks):
    import torch
    from modules import fit

    class Module(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.sparse = tm.EmbeddingRangeSum(1, features=["user"])

        def forward(self, x):
            return torch.sigmoid(last_step(torch, self.sparse(x)))

    with pytest.raises(tm.Error, match=f"({message}).*trained and saved"):
        fit(clicks, Module(), model_out_path="model", model_export_path="export")
    assert not snapshot("export")


@pytest.mark.slow
def test_the_estimator_checks_before_it_trains_and_exporting_changes_nothing(clicks):
    import torch
    from modules import EveryOperator, fit

    for out in ("same", "same/inner"):
        with pytest.raises(tm.Error, match="folder of its own"):
            fit(clicks, model_out_path=out, model_export_path="same")
    assert not Path("same").exists()
    with pytest.raises(tm.Error, match="give a sample"):
        fit(clicks.assign(tags="a"), EveryOperator()).export("export")

    more = make_clicks(500, seed=1)
    exported, plain = fit(clicks, model_export_path="export"), fit(clicks)
    state = torch.get_rng_state()
    exported.export("export")
    assert torch.equal(state, torch.get_rng_state())
    scores = [fit(more, each.module, warm_start=True).predict(more) for each in (exported, plain)]
    np.testing.assert_array_equal(*scores)


@pytest.mark.slow
def test_numbers_are_exact_or_the_row_is_refused(clicks):
    import torch
    from modules import fit

    class Module(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.integers = tm.Cast(["id", "slot"], dtype=torch.int64)
            self.time = tm.Cast(["time"], dtype=torch.float64)
            self.by_id, self.by_slot = torch.nn.Embedding(7, 1), torch.nn.Embedding(5, 1)

        def forward(self, x):
            ids, slots = self.integers(x).unbind(1)
            hours = (self.time(x) % 24).float() / 24
            return torch.sigmoid(self.by_id(ids % 7) + self.by_slot(slots) + hours).squeeze()

    rows = clicks.assign(id=clicks.index * 2_003, time=clicks.index)
    model = fit(rows, Module(), model_export_path="export")
    exported = tm.load("export")
    np.testing.assert_allclose(exported.predict(rows), model.predict(rows), atol=1e-5)
    for column, value, message in (
        ("id", 2**24 + 1, "32 bits"),
        ("time", 1_700_000_001, "32 bits"),
        ("slot", 5, "out of range"),
        ("slot", -1, "out of range"),
    ):
        with pytest.raises(tm.Error, match=f"row 234: .*{message}"):
            exported.predict(rows.assign(**{column: rows[column].mask(rows.index == 233, value)}))
