"""MindAlpha's tutorial as written, on S3: in local mode, and on a standalone cluster."""

import gzip
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tidemill as tm
from standalone import standalone_spark

pytestmark = pytest.mark.long

ROOT = "s3://data/tutorial/"
PATHS = {
    "train_dataset_path": f"{ROOT}demo/data/train/day_0_0.001_train.csv",
    "test_dataset_path": f"{ROOT}demo/data/test/day_0_0.001_test.csv",
}


@pytest.fixture(scope="module")
def cells(public_data, s3):
    """The module and `train`, with their files in place."""
    criteo = public_data / "criteo"
    files = {f"{ROOT}demo/schema/{p.name}": p.read_bytes() for p in criteo.glob("*.txt")}
    for name, url in zip(("train", "test"), PATHS.values(), strict=True):
        files[url] = gzip.decompress((criteo / f"{name}.tsv.gz").read_bytes())
    for url, content in files.items():
        s3.put_object(Bucket="data", Key=url.removeprefix("s3://data/"), Body=content)
    notebook = json.loads((public_data.parent / "sources/mindalpha-tutorial.ipynb").read_text())
    code = ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
    text = "\n".join([f"S3_ROOT_DIR = {ROOT!r}", *code[1:3], "torch.manual_seed(0)\n"])
    return text.replace("import mindalpha", "import tidemill")


@pytest.fixture(scope="module")
def on_one_machine(cells):
    """The module's class, and its AUC after each of two runs."""
    names = {}
    exec(cells, names)
    settings = {"input_label_column_index": 0, "shuffle_training_dataset": True, "quiet": True}
    estimator = tm.PyTorchEstimator(module=names["DemoModule"](), warm_start=True, **settings)
    train, test = PATHS.values()
    return names["DemoModule"], [estimator.fit(train).evaluate(test)["auc"] for _ in range(2)]


def aucs_of(cells, *calls, **environment):
    Path("notebook.py").write_text(cells + "".join(f"train(**{PATHS | c})\n" for c in calls))
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", **environment}
    command = [sys.executable, "notebook.py"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr[-5000:]
    return [float(auc) for auc in re.findall(r"test_auc: (\S+)", result.stdout)]


def test_in_local_mode(cells, on_one_machine):
    (auc,) = aucs_of(cells, {"model_out_path": f"{ROOT}demo/output/dev/model_out/"})
    print(f"AUC {auc}, and on one machine {on_one_machine[1][0]}")
    assert auc == pytest.approx(on_one_machine[1][0], abs=0.005)


def test_on_a_cluster_whose_second_period_has_other_servers(cells, on_one_machine, tmp_path):
    common = {"local": False, "worker_count": 2}
    first = common | {"server_count": 2, "model_out_path": f"{ROOT}0/"}
    second = common | {"model_in_path": f"{ROOT}0/", "model_out_path": f"{ROOT}1/"}
    second |= {"server_count": 1, "model_export_path": f"{ROOT}export/", "model_version": "1"}
    with standalone_spark(tmp_path, 4) as master:
        options = f"--master {master} --conf spark.ui.enabled=false pyspark-shell"
        aucs = aucs_of(
            cells, first, second, PYSPARK_SUBMIT_ARGS=options, PYSPARK_PYTHON=sys.executable
        )
    assert len([*tmp_path.glob("app-*/*")]) == 7
    module, expected = on_one_machine
    print(f"AUC {aucs}, and on one machine {expected}")
    assert aucs == pytest.approx(expected, abs=0.005)
    assert len(tm.load(f"{ROOT}1/", module()).inspect()["runs"]) == 2
    exported = tm.load(f"{ROOT}export/").evaluate(PATHS["test_dataset_path"])
    assert exported["auc"] == pytest.approx(aucs[1], abs=1e-3)
