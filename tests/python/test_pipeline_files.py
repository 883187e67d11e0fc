import datetime as dt
import decimal
import gzip
import json
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tidemill as tm
from deltalake import DeltaTable, write_deltalake
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from projects import CLICKS
from tidemill._engine import native
from tidemill.streams import read_all, reader_of

DAY = dt.date(2026, 3, 14)
NOON = dt.datetime(2026, 3, 14, 12, 30)


def read(project, path, kind="Csv", more=""):
    project.code(f"class In({kind}Input):\n  connection = 'data'; path = {path!r}; {more}")
    return project.run()["In"]


def parse(text, schema="", form="CSV"):
    Path("rows.txt").write_bytes(text.encode())
    declared = native.SchemaFile(schema.encode(), "rows.schema", None, None)
    return read_all(
        reader_of(native.TableFiles("rows.txt").read(native.Format[form], declared, []))
    )


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("1|-2||NA", [1, -2, None, None]),
        ("1|2.5|1e3|nan", [1.0, 2.5, 1000.0, None]),
        ("1E5|2E3|4", ["1E5", "2E3", "4"]),
        ("7|007", ["7", "007"]),
        ("1|+4930123", ["1", "+4930123"]),
        ("1|18446744073709551615", ["1", "18446744073709551615"]),
        ("0.5|9007199254740993", ["0.5", "9007199254740993"]),
        ('NA|""|| a |" b "', ["NA", "", None, "a", " b "]),
        ("true|FALSE", [True, False]),
        ('"1,234.5"|2', [1234.5, 2.0]),
        ("2026-03-14|", [DAY, None]),
        ("14/03/2026|1/2/2026", [DAY, dt.date(2026, 2, 1)]),
        ("3/14/26 12:30 PM", [NOON]),
        ("14.03.2026|14.3.2026", [DAY, DAY]),
        ('"Mar 14, 2026"', [DAY]),
        ("2026-03-14T12:30|2026-03-14", [NOON, dt.datetime(2026, 3, 14)]),
        ("2026-03-14 13:30:00+01:00", [NOON.replace(tzinfo=dt.UTC)]),
    ],
)
def test_a_columns_type_loses_nothing(cells, values):
    found = parse("k,x\n" + "".join(f"0,{cell}\n" for cell in cells.split("|")))["x"].to_pylist()
    assert [(each, type(each)) for each in found] == [(each, type(each)) for each in values]


def test_the_last_row_of_a_large_file_counts_for_the_type():
    table = parse("a,b\n" + "1,1\n" * 300_000 + "0.5,x\n")
    assert (table.schema.types, len(table)) == ([pa.float64(), pa.string()], 300_001)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffSales\r\n\r\nday;user;price\r\n14.03.2026;007;1.234,5\r\n;;\r\n15.03.2026;8;2\r\n",
        'day, user, price\n2026-03-14, "007", 1234.5\n\n2026-03-15, "8", 2\n',
        "day,user,price,\n2026-03-14,007,1234.5,\n2026-03-15,8,2,\n",
        "day\tuser\tprice\n3/14/2026\t007\t1234.5\n3/15/2026\t8\t2",
    ],
)
def test_csv_as_people_save_it(text):
    assert parse(text) == parse("day,user,price\n2026-03-14,007,1234.5\n2026-03-15,8,2\n")


def test_every_type_of_a_schema_file():
    schema = """\
        # A comment
        @delimiter = |
        @has-header = false  // Another
        @quote-char = '
        s: String
        i: Integer  # One more
        l: long;
        h: Short
        b: Byte
        f: Float
        d: Double
        t: Boolean
        m: Decimal[5, 2]
        day: Date[dd/MM/yyyy]
        at: Timestamp[yyyyMMdd'T'HH:mm:ss.S]
    """
    table = parse("'a|''\n\"'|007|2|3|4|0.5|1e9|1|1.5|14/03/2026|20260314T12:30:00.0\n", schema)
    assert [str(kind) for kind in table.schema.types] == [
        *("string", "int32", "int64", "int16", "int8", "float", "double", "bool"),
        *("decimal128(5, 2)", "date32[day]", "timestamp[us, tz=UTC]"),
    ]
    assert [*table.to_pylist()[0].values()] == [
        *("a|'\n\"", 7, 2, 3, 4, 0.5, 1e9, True, decimal.Decimal("1.50"), DAY),
        NOON.replace(tzinfo=dt.UTC),
    ]


@pytest.mark.parametrize("header", ["a,b\n1,2", "B,A\n2,1", "first,second\n1,2"])
def test_a_schemas_columns_are_found_by_name_or_else_by_position(header):
    assert parse(header, "a: String\nb: Long").to_pylist() == [{"a": "1", "b": 2}]


@pytest.mark.parametrize(
    ("text", "schema", "problem"),
    [
        ("a,b\n1,01/02/2026", "", "column 'b': its dates may have the day first or the month"),
        ("a;b\n1;1.200", "", "may mark thousands"),
        ("a,a\n1,2", "", "two columns named 'a'"),
        ("a,b\n1,2\n1,x", "b: Long", "line 3, column 'b': 'x' is no int64"),
        ("a,b\n1,128", "b: Byte", "'128' is no int8"),
        ("a,b\n1,1.234", "b: Decimal[5,2]", "is no decimal"),
        ("a,b\n1,2026-02-30", "b: Date[yyyy-MM-dd]", "in the format yyyy-MM-dd"),
        ("1,2\n3,4", "a: Long\nb: Long", "add @has-header = false"),
        ("a,c\n1,2", "a: Long\nb: Long", "lacks the schema's column 'b'"),
        ("b,c\n1,2", "a: Long\nb: Long", "lacks the schema's column 'a'"),
        ("1,2", "@has-header = false\na: Long\nb: Long\nc: Long", "but 3 are expected"),
        ("a\n1", "\na: Text", "rows.schema, line 2: 'Text' is no type"),
        ("a\n1", "a: Date[yyyy-mm-dd]", "the month is MM"),
        ("a\n1", "a: Date[%Y-%m]", "its letters are"),
    ],
)
def test_a_csv_that_cannot_be_read_names_the_cause(text, schema, problem):
    with pytest.raises(tm.Error, match=problem):
        parse(text, schema)


FORMATS = {
    "yyyy-MM-dd HH:mm:ss.SSSSSS": "%Y-%m-%d %H:%M:%S.%f",
    "EEE, d MMMM yyyy hh:mm:ss a 'and' S": "%a, %d %B %Y %I:%M:%S %p and %f",
    "yyyyMMddHHmmssS[Z]": "%Y%m%d%H%M%S%f%z",
}
IN_ONE_FOLDER = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@IN_ONE_FOLDER
@given(
    st.lists(st.datetimes(dt.datetime(1000, 1, 2), dt.datetime(9000, 1, 1)), min_size=1),
    st.sampled_from(list(FORMATS)),
    st.integers(-700, 700),
)
def test_times_are_read_as_strftime_writes_them(times, pattern, minutes):
    zone = dt.timezone(dt.timedelta(minutes=minutes if "Z" in pattern else 0))
    times = [time.replace(tzinfo=zone) for time in times]
    text = "".join(f"\n0|{time.strftime(FORMATS[pattern])}" for time in times)
    assert parse("k|t" + text, f"@delimiter = |\nt: Timestamp[{pattern}]")["t"].to_pylist() == times


CELLS = {
    "s": st.text('a ,;"\n\\é', max_size=4),
    "i": st.integers(-(2**63), 2**63 - 1),
    "x": st.floats(allow_nan=False, allow_infinity=False),
    "b": st.booleans(),
    "d": st.dates(max_value=dt.date(9000, 1, 1)),
    "t": st.datetimes(dt.datetime(1700, 1, 1), dt.datetime(2200, 1, 1)),
}
FIRST = {"k": 0, "s": "a", "i": 0, "x": 0.5, "b": True, "d": DAY, "t": NOON}


@IN_ONE_FOLDER
@given(
    st.lists(st.fixed_dictionaries({k: st.none() | v for k, v in CELLS.items()}), max_size=5),
    st.sampled_from(["CSV", "JSON_LINES", "PARQUET"]),
)
def test_what_is_written_reads_back_here_and_in_duckdb(rows, form):
    table = pa.Table.from_pylist([FIRST, *({"k": 1} | row for row in rows)])
    native.write_table(table, "out", native.Format[form], None, True)
    none = native.SchemaFile(b"", "", None, None)
    assert (
        read_all(reader_of(native.TableFiles("out").read(native.Format[form], none, []))) == table
    )
    types = dict(
        zip(FIRST, ["long", "text", "long", "double", "bool", "date", "datetime"], strict=True)
    )
    call = {
        "CSV": f"csv('out', columns={types}, header=1, auto_detect=0, allow_quoted_nulls=0)",
        "JSON_LINES": f"json('out', columns={types})",
        "PARQUET": "parquet('out')",
    }[form]
    assert duckdb.sql(f"FROM read_{call}").to_arrow_table().to_pylist() == table.to_pylist()


def test_many_files_make_one_table(project):
    project.write("data/logs/year=2026/site=a%2Fb/part-10.csv", "b,a\n0.5,3\n")
    project.write("data/logs/year=2026/site=a%2Fb/_SUCCESS", "")
    Path("data/logs/year=2026/site=a%2Fb/part-2.csv.gz").write_bytes(gzip.compress(b"a,b\n1,2\n"))
    expected = {"a": [1, 3], "b": [2.0, 0.5], "year": [2026] * 2, "site": ["a/b"] * 2}
    assert (
        read(project, "logs").to_pydict() == read(project, "logs/**/part*").to_pydict() == expected
    )
    project.write("data/logs.schema", "a: String")
    assert read(project, "logs/", more="columns = ['site', 'A']").to_pylist()[0] == {
        "site": "a/b",
        "a": "1",
    }
    project.write("data/logs/z.csv", "a,c\n1,2\n")
    with pytest.raises(tm.Error, match=r"z\.csv has no column 'b'"):
        read(project, "logs")


def test_parquet_files_may_gain_columns_and_wider_types(project):
    Path("data/t").mkdir()
    pq.write_table(
        pa.table({"a": pa.array([1], pa.int32()), "l": [[{"x": 1}]]}), "data/t/1.parquet"
    )
    pq.write_table(pa.table({"b": ["x"], "a": [2**40]}), "data/t/2.parquet")
    assert read(project, "t", "Parquet").to_pydict() == {
        "a": [1, 2**40],
        "l": [[{"x": 1}], None],
        "b": [None, "x"],
    }
    assert read(project, "t", "Parquet", "columns = ['b']").to_pydict() == {"b": [None, "x"]}
    with pytest.raises(tm.Error, match="not CSV"):
        read(project, "t")


def test_json_lines_keep_their_types():
    rows = [{"id": "7", "n": 1, "at": "2026-03-14"}] * 50_000
    rows.append({"id": "8", "n": 0.5, "at": "soon", "more": {"tags": ["a"]}})
    table = parse("\n".join(map(json.dumps, rows)), form="JSON_LINES")
    assert table.slice(49_999).to_pylist() == [rows[0] | {"more": None}, rows[-1]]
    for text, problem in [
        ('{"a": 1}\n\n{"a": ', "line 3: it is not one complete"),
        ('{"a": 1}\n{"a": "x"}', "changed from number to string"),
        ('{"a": 18446744073709551615}', "would lose digits"),
        ('{"a": ' + "[" * 100_000, "nests deeper"),
        (CLICKS, "not JSON lines"),
    ]:
        with pytest.raises(tm.Error, match=problem):
            parse(text, form="JSON_LINES")


def test_a_bad_row_or_result_leaves_the_old_output(project):
    project.edit("p.py", "requires = [Daily]", "requires = [Raw]")
    project.write("data/clicks.schema", "day: Date\nuser: String\nclick: Long")
    project.run()
    project.write("data/clicks.csv", CLICKS + "2026-03-02,9,1\n" * 200_000 + "2026-03-02,9,x\n")
    assert "in Raw: " in (message := project.error())
    assert "clicks.csv, line 200006, column 'click'" in message
    assert Path("data/daily.csv").read_text() == CLICKS


def test_pandas_named_index_is_written_and_a_formula_stays_text(project):
    project.edit("data/clicks.csv", "007", "=1+1")
    body = "inputs[Raw].to_pandas().groupby('user')[['click']].sum()"
    project.edit("p.py", "inputs[Raw] >> group_by(_.day) >> summarize(n=_.click.sum())", body)
    project.run()
    assert Path("data/daily.csv").read_text() == "user,click\n7,0\n8,1\n9,1\n'=1+1,1\n"
    project.edit("p.py", ".sum()", ".sum().describe()")
    project.run()
    assert Path("data/daily.csv").read_text().startswith("index,click\ncount,4\n")


@pytest.mark.parametrize(
    ("mode", "values"),
    [("error", [0]), ("ignore", [0]), ("overwrite", [1]), ("append", [0, 1, 1, 2])],
)
def test_delta_in_and_out(project, mode, values):
    project.code(f"""
        class In(DeltaInput):
            connection = "data"; path = "in"
        class Out(DeltaOutput):
            requires = [In]; connection = "data"; path = "out"; mode = "{mode}"
        """)
    write_deltalake("data/out", pa.table({"x": [0], "s": ["a"]}))
    for value in (1, 2, 1):
        write_deltalake("data/in", pa.table({"x": [value], "s": ["a"]}), mode="overwrite")
        if mode == "error":
            assert "exists; set the output's mode" in project.error()
        else:
            assert (project.ran(), project.ran()) == (["In", "Out"], [])
            project.run(force=True)
    assert sorted(pa.table(DeltaTable("data/out").scan())["x"].to_pylist()) == values
