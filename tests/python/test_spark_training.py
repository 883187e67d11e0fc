"""Training and scoring through parameter servers, against the same on one machine."""

import contextlib
import json
import os
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tidemill as tm
from clicks import make_clicks
from modules import Small, fit, small
from pyspark.ml import Pipeline
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import SQLTransformer
from servers import eventually
from sklearn.metrics import roc_auc_score

pytestmark = pytest.mark.slow

TRAIN, LATER, TEST = (make_clicks(rows, seed) for seed, rows in enumerate((30_000, 9000, 9000)))


def frame_of(spark, rows):
    return spark.createDataFrame(pa.table(rows))


def auc_of(model):
    return roc_auc_score(TEST.click, model.predict(TEST))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@contextlib.contextmanager
def settings(spark, **values):
    for name, value in values.items():
        spark.conf.set(f"spark.tidemill.{name}", value)
    try:
        yield
    finally:
        for name in values:
            spark.conf.unset(f"spark.tidemill.{name}")


def test_one_worker_learns_what_one_machine_does_under_any_servers(spark):
    first = {"label": "click", "model": "ffm", "max_feature_age": 0, "quiet": True}
    later = LATER[LATER.item < "030"]
    here = tm.train(TRAIN, threads=1, **first)
    there = tm.train(frame_of(spark, TRAIN), out="model", server_count=3, **first)
    np.testing.assert_array_equal(there.predict(TEST), here.predict(TEST))

    here = tm.train(later, from_=here, epochs=2, threads=1)
    there = tm.train(frame_of(spark, later), from_="model", out="model", epochs=2, server_count=2)
    np.testing.assert_array_equal(tm.load("model").predict(TEST), here.predict(TEST))
    for name in ("rows", "keys", "keys_added", "keys_expired", "features"):
        assert there.report[name] == here.report[name]
    assert here.report["keys_expired"] >= 20
    names = {path.name for path in contents("model")}
    tables = {"shard-0-table-0.bin", "shard-1-table-0.bin"}
    assert names == {"tidemill-model.json", "model.json", "probes.bin", *tables}

    both = [tm.train(TRAIN, from_=model, threads=1).predict(TEST) for model in (here, "model")]
    np.testing.assert_array_equal(*both)


def test_workers_together_learn_as_well_in_a_pipeline(spark):
    rename = SQLTransformer(statement="SELECT *, click AS y FROM __THIS__")
    options = {"label": "y", "ignore": "click", "model": "fm"}
    learner = tm.spark.Estimator(worker_count=3, **options)
    fitted = Pipeline(stages=[rename, learner]).fit(frame_of(spark, TRAIN))
    auc = BinaryClassificationEvaluator().evaluate(fitted.transform(frame_of(spark, TEST)))
    assert auc > auc_of(tm.train(TRAIN.assign(y=TRAIN.click), **options)) - 0.005
    assert fitted.stages[1].report["rows"] == len(TRAIN)


def test_a_module_trains_continues_and_scores(spark):
    counts = {"worker_count": 2, "server_count": 2, "model_out_path": "model"}
    estimator = tm.PyTorchEstimator(
        module=small(),
        input_label_column_name="click",
        updater=tm.AdamTensorUpdater(0.003),
        model_export_path="export",
        **counts,
    )
    with settings(spark, batchSize=64):
        (model,) = Pipeline(stages=[estimator]).fit(frame_of(spark, TRAIN)).stages
    here = fit(TRAIN, batch_size=64)
    assert auc_of(model) > auc_of(here) - 0.005
    assert model.inspect()["batch_size"] == 64
    assert model.inspect()["keys"] == here.inspect()["keys"]
    scores = model.predict(TEST)
    np.testing.assert_allclose(tm.load("export").predict(TEST), scores, atol=1e-5)

    scored = model.transform(frame_of(spark, TEST))
    unlabelled = tm.spark.load(spark, "export").transform(frame_of(spark, TEST).drop("click"))
    assert scored.columns == [*TEST, "label", "rawPrediction"]
    assert unlabelled.columns == [*TEST.columns[1:], "rawPrediction"]
    for rows in (unlabelled.toArrow(), scored := scored.toArrow()):
        np.testing.assert_allclose(rows["rawPrediction"], scores, atol=1e-5)
    np.testing.assert_array_equal(scored["label"], TEST.click)

    # Neither the driver nor an executor has room for it now.
    with settings(spark, coordinatorMemory="1kB", workerMemory="1kB"):
        later = frame_of(spark, LATER)
        large = fit(later, model_in_path="model", **counts | {"server_count": 1})
        numbered = frame_of(spark, TEST.assign(number=range(len(TEST))))
        rows = large.transform(numbered).sort("number").toArrow()
    whole = tm.load("model", Small())
    np.testing.assert_allclose(rows["rawPrediction"], whole.predict(TEST), atol=1e-5)
    assert [run["rows"] for run in whole.inspect()["runs"]] == [len(TRAIN), len(LATER)]
    assert large.inspect()["keys"] == whole.inspect()["keys"]
    for use in (lambda: large.predict(TEST), lambda: large.save("copy"), large.module.state_dict):
        with pytest.raises(tm.Error, match="left this model's tables in its folder"):
            use()
    np.testing.assert_array_equal(model.predict(TEST), scores)


def test_names_as_frames_have_them(spark):
    rows = LATER.rename(columns={"item": "a.b", "slot": "c`d", "click": "Label"})
    frame = frame_of(spark, rows)
    model = tm.train(frame, "label")
    twice = frame.selectExpr("*", "1 AS z", "now() AS z")
    scored = model.transform(twice)
    assert scored.columns == ["label", *rows.columns[1:], "z", "z", "rawPrediction"]
    found = scored.select("label", "rawPrediction").toArrow()
    np.testing.assert_array_equal(found["rawPrediction"], tm.train(rows, "label").predict(rows))
    np.testing.assert_array_equal(found["label"], rows.Label)
    with pytest.raises(tm.Error, match="no column 'user'"):
        model.transform(frame.drop("user"))
    with pytest.raises(tm.Error, match="already has a column"):
        model.transform(frame.selectExpr("*", "1 AS RAWPREDICTION"))


def test_a_short_run_of_one_worker_is_that_of_one_machine(spark):
    there = fit(frame_of(spark, LATER), server_count=2)
    np.testing.assert_allclose(there.predict(TEST), fit(LATER).predict(TEST), atol=1e-6)
    with pytest.raises(tm.Error, match=r"ZeroDivisionError: .*test_spark_training.py, line"):
        fit(frame_of(spark, LATER), loss_function=lambda *_: 1 / 0)


def test_transform_is_lazy(spark):
    def explode(batches):
        raise RuntimeError("it ran")

    rows = frame_of(spark, TEST)
    scored = tm.train(TRAIN, "click").transform(rows.mapInArrow(explode, rows.schema))
    with pytest.raises(Exception, match="it ran"):
        scored.count()


def test_failures_name_their_cause_and_save_nothing(spark):
    tm.train(TRAIN, "click", out="model")
    before, rows = contents("model"), frame_of(spark, LATER)
    again = {"from_": "model", "out": "model", "worker_count": 2}
    started = time.monotonic()
    with pytest.raises(tm.Error, match=r"need 5 tasks at once, .* slots for 4"):
        tm.train(rows, server_count=3, **again)
    assert time.monotonic() - started < 2
    bad = LATER.assign(click=np.where(LATER.index == 8500, 7, LATER.click))
    failures = {
        "no column 'user'": rows.drop("user"),
        "has no rows": rows.where("click > 1"),
        r"'7'.*nothing was saved": frame_of(spark, bad),
    }
    for message, frame in failures.items():
        with pytest.raises(tm.Error, match=message.replace("'", ".")):
            tm.train(frame, **again)
    with pytest.raises(tm.Error, match="no validation data"):
        fit(rows, validation_data=TEST)
    assert contents("model") == before


def crew_processes():
    """Those that have ZeroMQ's threads, and for each whether it listens."""
    lines = Path("/proc/net/tcp").read_text().splitlines()
    listening = {f"socket:[{row[9]}]" for row in map(str.split, lines) if row[3] == "0A"}
    found, parents = {}, [os.getpid()]
    for parent in parents:
        with contextlib.suppress(OSError):
            threads = [*Path(f"/proc/{parent}/task").iterdir()]
            parents += [int(c) for t in threads for c in (t / "children").read_text().split()]
            if any((thread / "comm").read_text().startswith("ZMQbg") for thread in threads):
                files = map(os.readlink, Path(f"/proc/{parent}/fd").iterdir())
                found[parent] = bool(listening.intersection(files))
    return found


@pytest.mark.parametrize("is_server", [False, True])
def test_a_killed_process_is_a_quick_error(spark, is_server):
    tm.train(TRAIN, "click", out="model")
    before, killed = contents("model"), []

    def kill():
        eventually(lambda: len(crew_processes()) == 4)
        time.sleep(1)
        victim = next(pid for pid, listens in crew_processes().items() if listens == is_server)
        os.kill(victim, signal.SIGKILL)
        killed.append(time.monotonic())

    threading.Thread(target=kill).start()
    options = {"from_": "model", "out": "model", "worker_count": 2, "server_count": 2}
    with pytest.raises(tm.Error, match=r"was lost.*nothing was saved"):
        tm.train(frame_of(spark, LATER), epochs=100_000, **options)
    assert time.monotonic() - killed[0] < 60
    eventually(lambda: not crew_processes())
    assert contents("model") == before


def test_text_is_read_as_the_engine_reads_it(spark):
    Path("rows").mkdir()
    Path("rows/a.csv").write_text("1\t007\t\n\t \t\n\tcafé\tx\n", "utf-8-sig")
    Path("rows/b.csv").write_text("".join(f"1\t{n}\ty\n" for n in range(500)))
    options = {"delimiter": "\t"}
    with pytest.raises(tm.Error, match="reads UTF-8"):
        tm.input.read_s3_csv(spark, "rows", encoding="latin-1")
    Path("other.csv").write_text("a;b\n1;x\n" * 20 + "2;x,y\n")
    with pytest.raises(tm.Error, match="is ',' its delimiter"):
        tm.input.read_s3_csv(spark, "other.csv", delimiter=",")
    frame = tm.input.read_s3_csv(spark, "rows", **options)
    assert frame.dtypes == [(f"_c{at}", "string") for at in range(3)]
    rows = [row._c1 for row in frame.collect()]
    assert rows == ["007", "café", *map(str, range(500))]
    shuffled = tm.input.read_s3_csv(spark, "rows", True, 3, **options)
    assert shuffled.rdd.getNumPartitions() == 3
    order = [row._c1 for row in shuffled.collect()]
    assert order != rows
    assert sorted(order) == sorted(rows)


@pytest.mark.parametrize("kind", ["fm", "module"])
def test_models_of_format_3_open_whole(kind, root):
    folder = root / "tests" / "formats" / "checkpoint-3"
    rows = pd.read_csv(folder / "rows.csv", dtype={"item": str})
    assert json.loads((folder / kind / "tidemill-model.json").read_text())["version"] == 3
    model = tm.load(folder / kind, Small() if kind == "module" else None)
    np.testing.assert_allclose(model.predict(rows), rows[kind], atol=1e-6)
