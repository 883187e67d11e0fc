"""However rows arrive, they give the same model."""

import csv
import datetime
import decimal
import gzip
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tidemill as tm
from hypothesis import given
from hypothesis import strategies as st


def scores_from(data, clicks, **options):
    return tm.train(data, "click", **options).predict(clicks)


def write(content):
    Path("data").write_bytes(content.encode() if isinstance(content, str) else content)
    return "data"


def as_csv(frame, **options):
    return frame.to_csv(index=False, **options)


def as_parquet(frame, **options):
    pq.write_table(pa.Table.from_pandas(frame), "data", **options)
    return "data"


def as_folder(frame):
    Path("days/b").mkdir(parents=True)
    frame[:1000].to_csv("days/b/day_2.csv", index=False)
    frame[1000:3000].iloc[:, ::-1].to_parquet("days/b/day_10.parquet")
    frame[3000:].to_json("days/c.jsonl", orient="records", lines=True)
    for name, content in (("_SUCCESS", "x"), (".day.crc", "x"), ("a-empty.csv", "")):
        Path("days", name).write_text(content)
    return "days"


FORMS = {
    "csv": lambda f: write(as_csv(f)),
    "tsv": lambda f: write(as_csv(f, sep="\t")),
    "control-b": lambda f: write(as_csv(f, sep="\x02")),
    "semicolons": lambda f: write(as_csv(f, sep=";")),
    "decimal commas": lambda f: write(as_csv(f, sep=";", decimal=",")),
    "crlf": lambda f: write(as_csv(f, lineterminator="\r\n")),
    "cr": lambda f: write(as_csv(f, lineterminator="\r")),
    "bom": lambda f: write("\ufeff" + as_csv(f)),
    "blank lines": lambda f: write("\n" + as_csv(f, lineterminator="\n\n")),
    "empty rows": lambda f: write(as_csv(f, lineterminator="\n,,,,\n")),
    "joined with cat": lambda f: write(as_csv(f[:10]) + "\ufeff" + as_csv(f[10:])),
    "no last newline": lambda f: write(as_csv(f).rstrip()),
    "all quoted": lambda f: write(as_csv(f, quoting=csv.QUOTE_ALL)),
    "spaces": lambda f: write(as_csv(f).replace(",", ", ")),
    "title": lambda f: write("Clicks for March,,,,\nExported today\n\n" + as_csv(f)),
    "upper-case header": lambda f: write(as_csv(f.rename(columns=str.upper))),
    "pandas index": lambda f: write(f.to_csv()),
    "integers as floats": lambda f: write(as_csv(f.astype({"slot": float, "click": float}))),
    "labels -1 and 1": lambda f: write(as_csv(f.assign(click=2 * f.click - 1))),
    "labels True and False": lambda f: write(as_csv(f.astype({"click": bool}))),
    "none": lambda f: write(as_csv(f, na_rep="none")),
    "gzip": lambda f: write(gzip.compress(as_csv(f).encode())),
    "gzip in members": lambda f: write(
        gzip.compress(as_csv(f[:10]).encode())
        + gzip.compress(as_csv(f[10:], header=False).encode())
    ),
    "zstd": lambda f: write(pa.compress(as_csv(f).encode(), "zstd", asbytes=True)),
    "json lines": lambda f: write(f.to_json(orient="records", lines=True)),
    "json floats and booleans": lambda f: write(
        f.astype({"slot": float, "click": bool}).to_json(orient="records", lines=True)
    ),
    "parquet": as_parquet,
    "parquet in small groups": lambda f: as_parquet(f, row_group_size=700, data_page_size=256),
    "parquet without dictionaries": lambda f: as_parquet(f, use_dictionary=False),
    "parquet categories": lambda f: as_parquet(f.astype({"user": "category", "slot": "Int32"})),
    "folder": as_folder,
    "glob": lambda f: as_folder(f) + "/**/*.*",
    "list of paths": lambda f: [Path(as_folder(f), "b"), "days/c.jsonl"],
    "arrow": pa.table,
    "arrow in chunks": lambda f: pa.Table.from_batches(pa.table(f).to_batches(77)),
    "arrow stream": lambda f: pa.table(f).to_reader(1000),
    "pandas floats": lambda f: f.astype({"slot": float, "price": "float32", "click": bool}),
    "pandas categories": lambda f: f.astype("category"),
    "pandas shuffled index": lambda f: f.set_index(f.index[::-1] * 3 % 7),
    "polars": pl.from_pandas,
    "polars categories": lambda f: pl.from_pandas(f).cast(
        {"user": pl.Categorical, "slot": pl.UInt8}
    ),
    "polars lazy": lambda f: pl.from_pandas(f).lazy(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model_and_scores(form, clicks):
    model = tm.train(clicks, "click", model="fm", threads=1)
    data = FORMS[form](clicks)
    if form != "arrow stream":
        assert np.array_equal(model.predict(data), model.predict(clicks))
    assert np.array_equal(scores_from(data, clicks, model="fm", threads=1), model.predict(clicks))


def test_standard_input_and_pipes(cli, clicks):
    text = Path("clicks.csv").read_bytes()
    for source, content in (("-", text), ("-", gzip.compress(text)), ("/dev/stdin", text)):
        cli("train", source, "--label", "click", "--out", "model", input=content)
        assert np.array_equal(tm.load("model").predict(clicks), scores_from(clicks, clicks))
    assert cli("predict", "model", "-", input=text) == cli("predict", "model", "clicks.csv")


def test_large_parquet_keeps_its_order_nulls_and_long_values_on_many_threads():
    random = np.random.default_rng(0)
    ids = random.integers(0, 30_000, 150_000)
    frame = pd.DataFrame(
        {
            "click": ids % 2,
            "few": [f"a rather long value {n % 50}" for n in ids],
            "many": [f"{n:0{n % 20}}" for n in ids],
        }
    )
    frame.loc[ids % 7 == 0, ["few", "many"]] = None
    model = tm.train(frame, "click")
    data = as_parquet(frame, row_group_size=60_000, dictionary_pagesize_limit=20_000)
    assert np.array_equal(model.predict(data, threads=5), model.predict(frame))


@given(st.lists(st.text('ab,;"\r\n\t é\x01', max_size=20), min_size=1, max_size=30))
@pytest.mark.slow
def test_any_text_survives_csv_json_and_parquet(values):
    frame = pd.DataFrame({"click": np.arange(len(values)) % 2, "text": values, "other": "x"})
    expected = scores_from(frame, frame)
    for form in ("all quoted", "crlf", "json lines", "parquet"):
        assert np.array_equal(scores_from(FORMS[form](frame), frame), expected)


def test_a_value_has_one_key_whatever_its_type():
    model = tm.train(write("click,x\n1,5\n0,007\n1,true\n0,2024-03-01 10:00:00\n1,0.5\n"), "click")

    def score(value, kind=None):
        return model.predict(pa.table({"x": pa.array([value], kind)}))[0]

    unknown = score(None)
    five = {
        score(5, kind) for kind in (pa.int8(), pa.uint32(), pa.uint64(), pa.float16(), pa.float32())
    }
    five |= {score(v) for v in ("5", "5.0", b"5", 5.0, [5], [[5.0]], decimal.Decimal("5.00"))}
    assert len(five) == 1
    assert unknown not in five
    assert score(7) == score("7") == unknown != score("007")
    assert score(True) == score("TRUE") != unknown
    assert score(0.5) == score("0.5") != unknown
    assert score(datetime.datetime(2024, 3, 1, 10), pa.timestamp("ns")) != unknown
    assert model.predict(pd.DataFrame({"x": [5, "007"]})).tolist() == [score(5), score("007")]


def test_ids_too_long_for_a_double_stay_apart():
    ids = [10000169349117863715, 10000169349117863716, 2**70, 2**70 + 1]
    lines = "".join(json.dumps({"click": 1, "id": n}) + "\n" for n in ids)
    model = tm.train(write(lines), "click")
    assert model.inspect()["keys"] == 4
    wide = pl.DataFrame({"click": 1, "id": pl.Series(ids, dtype=pl.Int128)})
    for table in (pd.DataFrame({"click": 1, "id": ids}), wide):
        assert model.evaluate(table)["features"][0]["unseen"] == 0


def test_large_whole_floats_keep_their_key_through_pandas_csv():
    frame = pd.DataFrame({"click": 1, "id": [1e16, 1.23456789e16, 1e30]})
    assert tm.train(frame, "click").evaluate(write(as_csv(frame)))["features"][0]["unseen"] == 0


def test_a_missing_header_or_column_is_not_guessed_wrongly(cli, clicks):
    clicks.to_csv("bare.csv", header=False, index=False)
    for label in (clicks.click[0], "click"):
        assert "--no-header" in cli.error("train", "bare.csv", "--label", label, "--out", "model")
    assert (
        tm.train(pd.read_csv("bare.csv", header=None), label=0, ignore=[1]).report["rows"] == 6000
    )
    cli("train", "bare.csv", "--no-header", "--label", 0, "--out", "model")
    short = write(as_csv(clicks.drop(columns="price").astype({"slot": float}), header=False))
    assert "still seems to have the label" in cli.error("predict", "model", short)


def test_a_remembered_delimiter_gives_way_to_the_names(clicks):
    model = tm.train(write(as_csv(clicks, sep="^")), "click", delimiter="^")
    assert np.array_equal(model.predict("data"), model.predict("clicks.csv"))


def test_a_model_in_the_folder_of_its_data_is_not_data(clicks, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    tm.train("~", "click", out="~/model")
    assert tm.train(tmp_path, from_="model").report["rows"] == 6000
    with pytest.raises(tm.Error, match="model is a model, not data"):
        tm.train("model", "click")


def test_lists_equal_cells_split_by_control_a_and_structs_equal_json_objects():
    rows = [
        {"click": 1, "tags": ["a", "b", None], "user": {"age": 3}},
        {"click": 0, "tags": [], "user": None},
        {"click": 1, "tags": None, "user": {"age": 4}},
        {"click": 0, "tags": ["b", "b", "none"], "user": {"age": None}},
    ]
    table = pa.Table.from_pylist(rows)
    expected = scores_from(
        write("click,tags,user.age\n1,a\x01b,3\n0,,\n1,none,4\n0,b\x01b,\n"), table
    )
    assert len(set(expected)) == 4
    pq.write_table(table, "nested.parquet")
    lines = write("\n".join(map(json.dumps, rows)))
    for data in (table, "nested.parquet", lines, pl.from_arrow(table)):
        assert np.array_equal(scores_from(data, table), expected)


def test_headerless_files_are_named_once_and_remembered(cli, clicks):
    expected = scores_from(clicks, clicks)
    clicks.to_csv("bare.tsv", sep="\t", header=False, index=False)
    clicks.drop(columns="click").to_csv("unlabelled.tsv", sep="\t", header=False, index=False)
    Path("names.txt").write_text("# columns\n0 click\n1 user\n2 sku@item\n3 slot\n4 price\n")
    cli("train", "bare.tsv", "--column-names", "names.txt", "--label", "click", "--out", "named")
    cli("train", "bare.tsv", "--no-header", "--label", "0", "--out", "numbered")
    by_position = pd.read_csv("bare.tsv", sep="\t", header=None, dtype=str)
    for data in ("bare.tsv", "unlabelled.tsv", "clicks.csv", clicks, by_position):
        assert np.array_equal(tm.load("named").predict(data), expected)
    assert np.array_equal(tm.load("numbered").predict("unlabelled.tsv"), expected)
    assert "2 columns and no header, but 5" in cli.error("predict", "named", write("a,b\n"))


def test_the_run_says_which_columns_it_buckets_and_leaves_out(clicks, capfd):
    moments = pd.date_range("2024-03-01", periods=len(clicks), freq="min")
    frame = clicks.assign(
        whole=5.0,
        version="1.2.3",
        seen=moments,
        day=moments.strftime("%d/%m/%Y"),
        timestamp=1_700_000_000 + clicks.index,
        phone=1_700_000_000,
        w=1.5,
    )
    for data in (frame, write(as_csv(frame))):
        report = tm.train(data, "click", weight="w", ignore="item").report
        assert [f["name"] for f in report["features"]] == [
            "user",
            "slot",
            "price",
            "whole",
            "version",
            "phone",
        ]
        assert report["numeric"] == ["price"]
        notes = capfd.readouterr().err
        assert "Bucketed as numbers: price\n" in notes
        assert "Left out as timestamps: seen, day, timestamp\n" in notes
    report = tm.train(frame, "click", categorical=["price", "day"], numeric=["slot"]).report
    assert report["numeric"] == ["slot", "w"]
    assert "day" in [f["name"] for f in report["features"]]


def test_the_run_says_what_the_first_rows_did_not_show(capfd):
    early = '{"click": 0, "price": 0.0}\n' * 50_000
    tm.train(write(early + '{"click": 1, "price": 1.5, "coupon": "x"}\n' * 10_000), "click")
    notes = capfd.readouterr().err
    assert "New columns, which this model does not use: coupon" in notes
    assert "'price' is keyed by value, though many values have fractions" in notes


def test_stray_quotes_lose_no_rows(cli):
    data = write('click\tquery\n1\t"red\n0\tshoes\n1\t"blue\n0\that\n')
    train = ("train", data, "--label", "click", "--out", "model")
    assert "line 2: a quote is never closed" in cli.error(*train)
    assert cli.json(*train, "--no-quoting")["keys"] == 4
    assert len(tm.load("model").predict(data)) == 4


GOOD = "click,user,price\n1,a,1.5\n0,b,2.5\n"
BAD_FILES = {
    "data is empty": "",
    "data has no rows": "click,user\n",
    "line 4: the row has 2 cells, but the file has 3 columns": GOOD + "1,c\n",
    "line 2: the row has 4 cells": "click,user,price\n1,a,1,x\n0,b,2\n1,c,3\n",
    "line 4: the label in column 'click' is 'maybe'": GOOD + "maybe,c,1\n",
    "line 4: the label in column 'click' is '2'": GOOD + "2,c,1\n",
    "line 4: the label in column 'click' is empty": GOOD + ",c,1\n",
    "line 4: label column 'click' has both 0 and -1": GOOD + "-1,c,1\n",
    "line 30004: column 'price' is numeric, but 'n.a.' is not": GOOD
    + "1,a,2\n" * 30_000
    + "0,a,n.a.\n",
    "line 4: column 'price' is numeric, but '#DIV/0!' is not": GOOD
    + "1,a,#DIV/0!\n"
    + "0,a,1\n" * 20,
    "line 2: column 'price' is numeric, but '1,234' is not": 'click,price\n1,"1,234"\n0,7\n',
    "has no column 'click'; its columns are: clicked, user": "clicked,user\n1,a\n",
    "has 2 columns named 'user'": "click,user,user\n1,a,b\n",
    "no column to learn from": "click\n1\n",
    "line 4: a quote is never closed": GOOD + '1,"c,3\n',
    "line 4: the text is not UTF-8": (GOOD + "1,é,3\n").encode("latin-1"),
    "UTF-16": GOOD.encode("utf-16"),
    "Truncated": gzip.compress((GOOD * 50).encode())[:-20],
    "Parquet magic bytes not found": pd.DataFrame({"click": [1]}).to_parquet()[:-10],
    "one JSON array": '[\n {"click": 1}]',
    "line 2: it is not one complete JSON object": '{"click": 1, "a": 1}\n{"click": 0, "a": \n',
    "line 2: the label in column 'click' is empty": '{"click": 1, "a": 1}\n{"a": 2}\n',
    "line 1: more follows the JSON object": '{"click": 1, "a": 1} {"click": 0, "a": 1}\n',
    "line 1: field 'a' appears twice": '{"click": 1, "a": 1, "a": 2}\n',
    "nests deeper than 16": '{"click": 1, "a": ' + "[" * 100_000 + "]" * 100_000 + "}\n",
    "limit of 4096 fields": json.dumps({f"f{n}": 1 for n in range(5000)}),
    "limit of 20000 columns": "click" + ",a" * 30_000 + "\n",
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_is_named_with_its_fault_and_nothing_is_saved(message, cli):
    error = cli.error("train", write(BAD_FILES[message]), "--label", "click", "--out", "model")
    assert error.startswith("tidemill: data")
    assert message in error
    assert os.listdir() == ["data"]


def test_missing_paths_and_columns_are_named(cli, clicks):
    train = ("train", "--label", "click", "--out", "model")
    assert "absent.csv: no such file" in cli.error(*train, "absent.csv")
    assert "*.tsv: no file matches" in cli.error(*train, "*.tsv")
    clicks.drop(columns="item").to_csv("later.csv", index=False)
    assert "later.csv has no column 'item'" in cli.error(*train, "clicks.csv", "later.csv")
    assert "later.csv has no column 'item'" in cli.error(
        *train, "clicks.csv", "--test", "later.csv"
    )
    assert not Path("model").exists()
    with pytest.raises(tm.Error, match="the table, row 3: the label in column 'click' is empty"):
        tm.train(pd.DataFrame({"click": [1, 0, None], "a": 1}), "click")
    with pytest.raises(tm.Error, match="column 'a' has the type map"):
        tm.train(
            pa.table({"click": [1], "a": pa.array([[(1, 2)]], pa.map_(pa.int8(), pa.int8()))}),
            "click",
        )


def test_long_lists_in_parquet_give_the_result_of_the_table():
    random = np.random.default_rng(1)
    # Enough items that the rows are read in pieces, which do not divide a row group.
    lists = [random.integers(0, 5000, count) for count in random.integers(0, 400, 5000)]
    table = pa.table({"click": random.random(5000) < 0.3, "seen": lists})
    pq.write_table(table, "lists.parquet", row_group_size=2000)
    from_file = tm.train("lists.parquet", "click").predict("lists.parquet")
    assert np.array_equal(from_file, tm.train(table, "click").predict(table))
