import itertools
import json
import os
import shutil
import struct
import subprocess
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tidemill as tm
import xxhash
from clicks import sigmoid
from services import find_program

MANIFEST = "tidemill-model.json"
CONTINUE = ("train", "clicks.csv", "--from", "model", "--out", "model")


@pytest.fixture
def old_scores(clicks):
    return tm.train(clicks, "click", out="model").predict(clicks)


def test_a_reader_written_from_the_format_page_gives_the_same_scores(clicks):
    frame = clicks.assign(user="a name of some length " + clicks.user)
    schema = ["user", "item@Thing", "price", "user#item"]
    model = tm.train(
        frame, "click", model="fm", combine_schema=schema, numeric=["price"], out="model"
    )

    manifest = json.loads(Path("model", MANIFEST).read_text())
    files = {
        f["name"]: Path("model", manifest["generation"], f["name"]).read_bytes()
        for f in manifest["files"]
    }
    assert [f["xxh3"] for f in manifest["files"]] == list(
        map(xxhash.xxh3_64_hexdigest, files.values())
    )
    facts = json.loads(files["model.json"])
    spaces, data = [], files["table-0.bin"]
    for counts in facts["table"][0]:
        entries = np.frombuffer(data, "<u8,<u4,<u4", counts["keys"])
        rows = np.frombuffer(data, "<f4", counts["keys"] * 20, entries.nbytes).reshape(-1, 20)
        spaces.append({key: rows[number - 1] for key, number, _ in entries.tolist()})
        data = data[entries.nbytes + rows.nbytes :]

    def key(alias, value):
        if isinstance(value, float):
            content = struct.pack("<I", struct.unpack("<I", struct.pack("<f", value))[0] >> 22)
        else:
            content = (
                struct.pack("<I12s", len(value), value.encode())
                if len(value) <= 12
                else value.encode()
            )
        return xxhash.xxh3_64_intdigest(content, xxhash.xxh3_64_intdigest(alias.lower().encode()))

    def score(row):
        cross = xxhash.xxh3_64_intdigest(
            struct.pack("<QQ", key("user", row.user), key("item", row.item))
        )
        keys = (key("user", row.user), key("Thing", row.item), key("price", row.price), cross)
        found = [space[k] for space, k in zip(spaces, keys, strict=True)]
        pairs = sum(a[4:12] @ b[4:12] for a, b in itertools.combinations(found, 2))
        bias = facts["bias"][0] + facts["bias_offset"] + facts["bias_correction"]
        return sigmoid(bias + sum(r[0] for r in found) + pairs)

    np.testing.assert_allclose(
        model.predict(frame[:200]), list(map(score, frame[:200].itertuples())), atol=1e-6
    )


@pytest.mark.parametrize("kind", ["lr", "fm", "ffm"])
def test_models_of_format_1_open_whole_and_continue(kind, root):
    folder = root / "tests" / "formats" / "checkpoint-1"
    rows = pd.read_csv(folder / "rows.csv", dtype={"item": str})
    np.testing.assert_allclose(tm.load(folder / kind).predict(rows), rows[kind], atol=1e-6)
    np.testing.assert_allclose(
        tm.train(rows, from_=folder / kind).predict(rows), rows[f"{kind}_continued"], atol=1e-5
    )


@pytest.mark.parametrize("name", [MANIFEST, "model.json", "probes.bin", "table-0.bin"])
def test_damage_to_any_file_is_named(name, old_scores):
    (path,) = Path("model").rglob(name)
    whole = path.read_bytes()
    flips = [
        whole[:at] + bytes([whole[at] ^ 0x80]) + whole[at + 1 :]
        for at in range(0, len(whole), len(whole) // 40)
    ]
    for damaged in (b"", whole[: len(whole) // 2], whole + b"x", *flips):
        path.write_bytes(damaged)
        with pytest.raises(tm.Error, match=f"{name} is damaged"):
            tm.load("model")
    path.unlink()
    with pytest.raises(tm.Error, match=name):
        tm.load("model")


def test_a_later_format_asks_for_an_upgrade(cli, old_scores):
    manifest = Path("model", MANIFEST)
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "version": 99}))
    assert "format version 99" in cli.error("inspect", "model")


def test_out_never_replaces_what_is_not_a_model(cli, old_scores):
    Path("mine").mkdir()
    Path("mine/model.json").write_text("mine")
    train = ("train", "clicks.csv", "--label", "click", "--out")
    assert "not a model and holds 'model.json'" in cli.error(*train, "mine")
    assert "not a folder" in cli.error(*train, "clicks.csv")
    assert "cannot write to clicks.csv" in cli.error(*train, "clicks.csv/model")
    assert [path.read_text() for path in Path("mine").iterdir()] == ["mine"]
    Path("model/notes.txt").write_text("mine")
    cli(*train, "model")
    assert Path("model/notes.txt").read_text() == "mine"
    assert len(os.listdir("model")) == 3


def outcomes_of_faults(cli, clicks, old_scores, calls, fault):
    """Has each call to the kernel go wrong in turn, and yields whether the new model took over."""
    strace = find_program("strace", "strace")
    new_scores = tm.train(clicks, from_="model").predict(clicks)
    shutil.copytree("model", "original")
    for call in calls:
        for number in itertools.count(1):
            shutil.rmtree("model")
            shutil.copytree("original", "model")
            tracer = (strace, "-f", "-o", os.devnull, "-e", f"inject={call}:{fault}:when={number}")
            result = cli.attempt(*CONTINUE, "--quiet", before=tracer)
            scores = tm.load("model").predict(clicks)
            is_new = np.array_equal(scores, new_scores)
            assert is_new or np.array_equal(scores, old_scores)
            if result.returncode == 0:
                assert is_new
                break
            yield is_new, result
            cli(*CONTINUE)
            assert len(os.listdir("model")) == 2


@pytest.mark.slow
def test_kill_9_at_every_step_of_a_save_leaves_the_old_model_or_the_new(cli, clicks, old_scores):
    calls = ("/^mkdir", "write", "fsync", "/^rename", "/^unlink", "/^(rmdir|exit_group)")
    outcomes = [
        is_new for is_new, _ in outcomes_of_faults(cli, clicks, old_scores, calls, "signal=KILL")
    ]
    assert outcomes.count(False) >= 5
    assert outcomes.count(True) >= 3


@pytest.mark.slow
def test_no_space_at_every_step_of_a_save_is_reported(cli, clicks, old_scores):
    calls = ("/^mkdir", "write", "fsync", "/^rename")
    outcomes = list(outcomes_of_faults(cli, clicks, old_scores, calls, "error=ENOSPC"))
    assert sum(not is_new and b"No space left" in result.stderr for is_new, result in outcomes) >= 5


def test_a_really_full_disk_leaves_the_old_model_and_no_debris(cli, clicks, tmp_path):
    disk = tmp_path / "model"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk], capture_output=True, check=False
    ).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        old_scores = tm.train(clicks, "click", out="model").predict(clicks)
        pd.concat([clicks] * 10, ignore_index=True).assign(user=lambda f: f.index).to_csv(
            "clicks.csv"
        )
        assert "table-0.bin: No space left on device" in cli.error(*CONTINUE)
        assert np.array_equal(tm.load("model").predict(clicks), old_scores)
        assert len(os.listdir("model")) == 2
    finally:
        subprocess.run(["umount", disk], check=True)


def test_loads_succeed_while_others_save(clicks):
    models = [tm.train(clicks[:rows], "click") for rows in (1000, 2000)]
    models[0].save("model")
    savers = [
        threading.Thread(target=lambda m=m: [m.save("model") for _ in range(30)]) for m in models
    ]
    for saver in savers:
        saver.start()
    while any(saver.is_alive() for saver in savers):
        assert tm.load("model").inspect()["runs"][0]["rows"] in (1000, 2000)
    assert len(os.listdir("model")) == 2


def test_continuing_in_place_does_not_overwrite_a_run_that_finished_first(clicks, old_scores):
    table = pa.table(clicks)

    def batches():
        yield from table.to_batches()
        tm.train(clicks[:10], from_="model", out="model")
        yield from table.to_batches()

    with pytest.raises(tm.Error, match="another run has replaced the model"):
        tm.train(
            pa.RecordBatchReader.from_batches(table.schema, batches()), from_="model", out="model"
        )
    assert [run["rows"] for run in tm.load("model").inspect()["runs"]] == [6000, 10]


def test_saving_later_has_the_same_guard(clicks, old_scores):
    first, second = (tm.train(clicks[:rows], from_="model") for rows in (10, 20))
    first.save("./model/")
    first.save("model")
    with pytest.raises(tm.Error, match="another run has replaced the model"):
        second.save("model")
    second.save("elsewhere")
