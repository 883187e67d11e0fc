"""Training through parameter servers on local Spark, against the same in one process."""

import os
import statistics
import time

import tidemill as tm
import torch

from bench.click_files import ClickFiles
from bench.harness import Settings

TARGET = 0.7


def _tutorial(data, features, **settings):
    """The tutorial's network, updaters and batch size."""
    torch.manual_seed(0)
    sparse = tm.EmbeddingSumConcat(16, features=features, updater=tm.FTRLTensorUpdater())
    sparse.initializer = tm.NormalTensorInitializer(var=0.01)
    layers = [tm.nn.Normalization(16 * len(features))]
    for shape in ((16 * len(features), 1024), (1024, 512)):
        layers += [torch.nn.Linear(*shape), torch.nn.ReLU()]
    module = torch.nn.Sequential(
        sparse, torch.nn.Sequential(*layers, torch.nn.Linear(512, 1), torch.nn.Sigmoid())
    )
    settings |= {"input_label_column_index": 0, "quiet": True}
    return tm.PyTorchEstimator(module=module, **settings).fit(data)


def _timed(train):
    started = time.perf_counter()
    model = train()
    return time.perf_counter() - started, model


def _session(files, cpus, counts):
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    sizes = {"worker_count": counts, "server_count": counts, "worker_cpu": cpus}
    quiet = {"log_level": "ERROR", "spark_confs": {"spark.ui.showConsoleProgress": False}}
    spark = tm.spark.get_session(True, **sizes, **quiet)
    return spark, tm.input.read_s3_csv(spark, files.train("tsv"), header=True, delimiter="\t")


def rate(settings: Settings) -> bool:
    files = ClickFiles(settings.folder, settings.rows // 5)
    out = {"model_out_path": settings.folder / "spark-model"}
    spark, frame = _session(files, os.cpu_count(), 1)
    features = frame.columns[1:]
    with spark:
        # Spark's processes import PyTorch.
        _tutorial(frame.limit(1000), features)
        rounds = [
            [
                _timed(lambda data=data: _tutorial(data, features, **out))
                for data in (files.train("tsv"), frame)
            ]
            for _ in range(settings.rounds)
        ]
    here, there = (
        statistics.median(seconds for seconds, _ in way) for way in zip(*rounds, strict=True)
    )
    learning = statistics.median(r[1][1].report["cluster"]["learning_seconds"] for r in rounds)
    aucs = [model.evaluate(files.test("tsv"), quiet=True)["auc"] for _, model in rounds[-1]]
    print(f"\nThe tutorial's model on {files.rows:,} rows, with one worker and one server")
    print(f"  in one process {files.rows / here:,.0f} rows/s, AUC {aucs[0]:.4f}")
    for name, seconds in (("fit on Spark", there), ("its learning alone", learning)):
        verdict = "met" if here / seconds >= TARGET else "MISSED"
        print(f"  {name} {files.rows / seconds:,.0f} rows/s, {here / seconds:.2f}x: {verdict}")
    print(f"  AUC on Spark {aucs[1]:.4f}")
    return aucs[1] > aucs[0] - 0.005


def costs(settings: Settings) -> bool:
    files = ClickFiles(settings.folder, settings.rows // 5)
    spark, frame = _session(files, 1, 2)
    label, *features = frame.columns
    jobs = {
        kind: lambda data, kind=kind: tm.train(data, label, model=kind, quiet=True)
        for kind in ("lr", "fm", "deepfm")
    }
    jobs["tutorial"] = lambda data: _tutorial(data, features)
    print(f"\nTwo workers and two servers on {files.rows:,} rows")
    print("  model     bytes/row  server us/row  bytes/key     AUC  on one machine")
    agree = True
    with spark:
        for name, train in jobs.items():
            models = train(frame), train(files.train("tsv"))
            aucs = [model.evaluate(files.test("tsv"), quiet=True)["auc"] for model in models]
            cluster, facts = models[0].report["cluster"], models[0].inspect()
            print(
                f"  {name:9}{cluster['bytes_sent'] / files.rows:10,.0f}"
                f"{1e6 * cluster['server_seconds'] / files.rows:15.2f}"
                f"{facts['bytes'] / facts['keys']:11.0f}{aucs[0]:8.4f}{aucs[1]:16.4f}",
                flush=True,
            )
            agree &= aucs[0] > aucs[1] - 0.005
    return agree
