"""MindAlpha's tutorial as written, on S3: in local mode, on a standalone cluster, and scheduled."""

import gzip
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tidemill as tm
from airflow_server import Airflow
from standalone import standalone_spark

pytestmark = pytest.mark.long

ROOT = "s3://data/tutorial/"
PATHS = {
    "train_dataset_path": f"{ROOT}demo/data/train/day_0_0.001_train.csv",
    "test_dataset_path": f"{ROOT}demo/data/test/day_0_0.001_test.csv",
}


@pytest.fixture(scope="module")
def code(public_data):
    notebook = json.loads((public_data.parent / "sources/mindalpha-tutorial.ipynb").read_text())
    return ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]


@pytest.fixture(scope="module")
def cells(code, public_data, s3):
    """The module and `train`, with their files in place."""
    criteo = public_data / "criteo"
    files = {f"{ROOT}demo/schema/{p.name}": p.read_bytes() for p in criteo.glob("*.txt")}
    for name, url in zip(("train", "test"), PATHS.values(), strict=True):
        files[url] = gzip.decompress((criteo / f"{name}.tsv.gz").read_bytes())
    for url, content in files.items():
        s3.put_object(Bucket="data", Key=url.removeprefix("s3://data/"), Body=content)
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


SCHEDULED = "jupyter_doc.ma_tutorial.train"


def scheduling_cells(code, consul):
    """With the counts of a small machine, a short interval, and a Consul."""
    text = "\n".join(code[4:])
    changes = {
        "minutes=5": "minutes=1",
        "_count=10": "_count=1",
        "consul_host = None": "consul_host = '127.0.0.1'",
        "consul_port = None": f"consul_port = {consul.port}",
        "consul_endpoint_prefix = None": f"consul_endpoint_prefix = {consul.prefix!r}",
        "{'depends_on_past': True}": "{'depends_on_past': True, 'retries': 9, 'retry_delay': 1}",
    }
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    return text


def test_the_scheduling_cells_under_airflow(
    cells, code, public_data, s3, consul, serve, cli, monkeypatch
):
    lines = gzip.decompress((public_data / "criteo/train.tsv.gz").read_bytes()).splitlines(True)

    def put(kind, day):
        key = f"tutorial/demo/data/{kind}/day_{day}_0.001_{kind}.csv"
        first = 3000 * day + (2000 if kind == "test" else 0)
        s3.put_object(Bucket="data", Key=key, Body=b"".join(lines[first : first + 2000]))

    for day in range(10):
        put("train", day)
        # That period fails after it has trained and saved.
        if day != 1:
            put("test", day)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("TZ", "UTC")
    airflow = Airflow(Path("airflow").absolute())
    monkeypatch.setenv("TIDEMILL_AIRFLOW_DAGS", str(airflow.dags))
    Path("notebook.py").write_text(cells + scheduling_cells(code, consul))
    subprocess.run([sys.executable, "notebook.py"], check=True)
    server = serve("--watch", consul.url)

    def wait_for(condition):
        deadline = time.monotonic() + 900
        while not condition():
            assert time.monotonic() < deadline, airflow.tasks(SCHEDULED)
            time.sleep(2)

    with airflow.running():
        wait_for(lambda: any(tries > 1 for *_, tries in airflow.tasks(SCHEDULED)))
        assert len(airflow.tasks(SCHEDULED)) == 2
        put("test", 1)
        wait_for(lambda: server.version("ma_tutorial"))
        wait_for(lambda: airflow.tasks(SCHEDULED)[6][1] == "success")
        tries = [task[2] for task in airflow.tasks(SCHEDULED)[:7]]
    assert tries == [1, 2, 1, 1, 1, 1, 1]

    periods = cli.json("experiments", "list", SCHEDULED)["periods"][:7]
    assert [period["is_catchup"] for period in periods] == [True] * 6 + [False]
    version = re.sub(r"\D", "", periods[6]["period"])[:12]
    assert server.version("ma_tutorial") == version
    runs = cli.json("inspect", f"{ROOT}demo/output/model_export/{version}/")["runs"]
    assert [run["schedule"]["period"] for run in runs] == [period["period"] for period in periods]
    assert [run["rows"] for run in runs] == [2000] * 7
