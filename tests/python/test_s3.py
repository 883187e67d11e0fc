import gzip
from pathlib import Path

import numpy as np
import pytest
import tidemill as tm

pytestmark = pytest.mark.slow


def keys(s3, prefix):
    return [
        item["Key"] for item in s3.list_objects_v2(Bucket="data", Prefix=prefix).get("Contents", [])
    ]


def test_data_schema_model_and_scores_all_live_in_s3(s3, cli, clicks):
    first, second = clicks[:2500], clicks[2500:]
    s3.put_object(
        Bucket="data",
        Key="day 1/part-2.csv.gz",
        Body=gzip.compress(first.to_csv(index=False).encode()),
    )
    s3.put_object(Bucket="data", Key="day 1/part-10.parquet", Body=second.to_parquet(index=False))
    s3.put_object(Bucket="data", Key="day 1/_SUCCESS", Body=b"")
    s3.put_object(Bucket="data", Key="schema.txt", Body=b"user\nitem#slot\n")
    expected = tm.train(clicks, "click", combine_schema=["user", "item#slot"]).predict(clicks)

    for data in ("s3://data/day 1/", "s3://data/day*/part-*"):
        cli(
            "train",
            data,
            "--label",
            "click",
            "--combine-schema",
            "s3://data/schema.txt",
            "--out",
            "s3://data/model",
        )
        assert np.array_equal(tm.load("s3://data/model/").predict(data), expected)
    assert len({Path(key).parent for key in keys(s3, "model/generation-") if key[-1] != "/"}) == 1

    cli("predict", "s3://data/model", "clicks.csv", "--out", "s3://data/scores.csv")
    scores = np.loadtxt(
        s3.get_object(Bucket="data", Key="scores.csv")["Body"].iter_lines(), np.float32, skiprows=1
    )
    assert np.array_equal(scores, expected)


def test_a_model_continues_in_place(s3, clicks):
    tm.train(clicks[:3000], "click", out="s3://data/continued")
    tm.train(clicks[3000:], from_="s3://data/continued", out="s3://data/continued")
    assert np.array_equal(
        tm.load("s3://data/continued").predict(clicks), tm.train(clicks, "click").predict(clicks)
    )


def test_a_failed_job_leaves_objects_as_they_were(s3, cli, clicks):
    s3.put_object(Bucket="data", Key="notes/keep.txt", Body=b"mine")
    assert "not a model" in cli.error(
        "train", "clicks.csv", "--label", "click", "--out", "s3://data/notes"
    )
    tm.train(clicks, "click", out="model")
    Path("bad.csv").write_text(Path("clicks.csv").read_text() + "1,ragged\n")
    assert "line 6002" in cli.error(
        "predict", "model", "bad.csv", "--out", "s3://data/notes/keep.txt"
    )
    assert keys(s3, "notes/") == ["notes/keep.txt"]
    assert s3.get_object(Bucket="data", Key="notes/keep.txt")["Body"].read() == b"mine"


def test_errors_name_the_object_and_never_a_secret(s3, cli, monkeypatch):
    assert "s3://data/absent.csv: no such file" in cli.error(
        "train", "s3://data/absent.csv", "--label", "a", "--out", "m"
    )
    assert "hunter2" not in cli.error("inspect", "s3://key:hunter2@data/model")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    message = cli.error("inspect", "s3://data/model")
    assert "ACCESS_DENIED" in message
    assert "hunter2" not in message


def test_a_network_reads_its_schema_and_keeps_its_model_in_s3(s3, clicks):
    s3.put_object(Bucket="data", Key="net/names.txt", Body="\n".join(clicks).encode())
    s3.put_object(Bucket="data", Key="net/schema.txt", Body=b"user\nitem#slot\n")
    s3.put_object(
        Bucket="data", Key="net/rows.csv", Body=clicks.to_csv(index=False, header=False).encode()
    )
    for model_in_path in (None, "s3://data/net/model/"):
        module = tm.nn.FMModule(
            wide_column_name_path="s3://data/net/names.txt",
            wide_combine_schema_path="s3://data/net/schema.txt",
        )
        model = tm.PyTorchEstimator(
            module=module,
            input_label_column_index=0,
            model_in_path=model_in_path,
            model_out_path="s3://data/net/model/",
        ).fit("s3://data/net/rows.csv")
    assert model.report["run"] == 2
    assert np.array_equal(tm.load("s3://data/net/model").predict(clicks), model.predict(clicks))
