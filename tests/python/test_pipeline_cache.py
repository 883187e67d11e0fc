import concurrent.futures
import random
import shutil
import sqlite3
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tidemill as tm
from deltalake import DeltaTable
from hypothesis import given
from hypothesis import strategies as st
from projects import CLICKS, DAILY
from tidemill._engine import native
from tidemill.pipeline import Pipeline

ALL = ["Daily", "Raw", "Report"]


def sql(statement):
    with sqlite3.connect("data/db.sqlite") as database:
        return database.execute(statement).fetchall()


def test_nothing_a_comment_a_docstring_or_an_unrelated_module_runs_nothing(project):
    assert project.ran() == ALL
    assert Path("data/daily.csv").read_text() == "day,n\n2026-03-01,1\n2026-03-02,2\n"
    assert project.ran() == []
    project.edit("p.py", "inputs):\n", 'inputs):\n        """Sums."""\n\n        # By day.\n')
    project.edit("p.py", "Daily(Module):\n", 'Daily(Module):\n    "For each day."\n')
    project.edit("p.py", "summarize(n=_.click.sum())", "summarize(\n  n = _.click.sum( ),\n)")
    project.edit(
        "p.py", "class Raw", "K = 1\nclass Other(Module):\n  run = lambda *_: K\nclass Raw"
    )
    Path("data/clicks.csv").write_text(CLICKS)
    assert sorted(project.run().cached) == ALL


def test_a_password_runs_nothing(project):
    project.code("""
        class Api(Connection):
            type = "api"; attributes = ["url"]; optional = ["password"]; secrets = ["pin"]
        class Uses(Module):
            def run(self, inputs):
                given = self.connect("api").password, self.setting("db.password"), self.secret("k")
                return len(given)
        """)

    def props(secret, host="a"):
        names = ["con.api.password", "con.api.pin", "db.password", "k"]
        api = {"con.api.type": "api", "con.api.url": f"x://me:{secret}@{host}/"}
        return api | dict.fromkeys(names, secret)

    assert project.ran(props=props("first")) == ["Uses"]
    assert project.ran(props=props("second")) == []
    assert project.ran(props=props("second", host="b")) == ["Uses"]


# Each is the helpers' file, what the pipeline's file has above its module, and what that returns.
REACHED = {
    "constant": ("", "K = 111", "K"),
    "function": ("", "def f(): return 111", "f()"),
    "default": ("", "def f(k=111): return k", "f()"),
    "keyword": ("", "def f(**k): return list(k)\ndef g(): return f(a111=0)", "g()"),
    "imported": ("def f(): return g()\ndef g(): return 111", "from helpers import f", "f()"),
    "module": ("K = 111", "import helpers", "helpers.K"),
    "passed on": ("K = 111", "import helpers\ndef f(c): return c.K", "f(helpers)"),
    "by name": ("K = 111", "import importlib", "importlib.import_module('helpers').K"),
    "in a query": ("", "import pandas\nK = 111", "pandas.DataFrame({'a': [1]}).eval('a + @K')"),
    "getattr": ("K = 111", "import helpers", "getattr(helpers, 'k'.upper())"),
    "inner import": ("K = 111", "def f():\n  from helpers import K\n  return K", "f()"),
    "package": ("K = 111", "import lib.inner", "lib.inner.f()"),
    "closure": ("def make(k): return lambda: k", "import helpers\nf = helpers.make(111)", "f()"),
    "method": ("class C:\n  def f(self): return 111", "from helpers import C\nc = C()", "c.f()"),
    "base": ("class B:\n  k = 111\nclass C(B): pass", "from helpers import C", "C.k"),
    "dataclass": ("", "from dataclasses import *\n@dataclass\nclass C:\n  k: int = 111", "C().k"),
    "cached": ("", "import functools\n@functools.cache\ndef f(): return 111", "f()"),
    "partial": ("", "import functools\nf = functools.partial(max, 111)", "f(0)"),
    "set": ("", "S = {'a', 'b', 'c111'}", "sorted(S)"),
    "in a dict": ("", "D = {'f': [lambda: 111]}", "D['f'][0]()"),
    "array": ("", "import numpy\nA = numpy.array([0] * 5000 + [111] + [0] * 5000)", "A.sum()"),
    "pattern": ("", "import re\nR = re.compile('111')", "R.pattern"),
    "expression": ("", "E = _.x > 111", "repr(E)"),
    "pipe": ("", "import pyarrow\nP = mutate(y=_.x + 111)", "pyarrow.table({'x': [1]}) >> P"),
    "recursive": ("", "def f(n): return g(n)\ndef g(n): return f(n - 1) if n else 111", "f(2)"),
    "comprehension": ("", "K = 111", "[K for i in range(2)]"),
    "handler": ("", "def f():\n  try: 1 / 0\n  except Exception: return 111", "f()"),
    "other module's": ("", "class Other(Module):\n  K = 111", "Other.K"),
    "registered": (
        "from tidemill.siu import *\n@symbolic_dispatch\ndef f(x): pass\n"
        "@f.register(int)\ndef g(x): return 111",
        "from helpers import f",
        "f(0)",
    ),
}


@pytest.mark.parametrize("case", REACHED)
def test_a_helper_or_constant_that_it_reaches_runs_it(project, case):
    helpers, above, returned = REACHED[case]
    project.write("helpers.py", helpers + "\n")
    project.write("lib/inner.py", "def f():\n  import helpers\n  return helpers.K\n")
    project.code(f"{above}\nclass M(Module):\n  def run(self, inputs): return {returned}\n")
    before = repr(project.run("M")["M"])
    if case not in ("getattr", "passed on", "by name"):
        project.write("helpers.py", f"# A remark.\ndef unused(): pass\n{helpers}\n")
    assert project.ran("M") == []
    project.edit("helpers.py" if "111" in helpers else "p.py", "111", "222")
    run = project.run("M")
    assert run.reasons == {"M": "its code changed"}
    assert repr(run["M"]) != before


@pytest.mark.slow
def test_another_process_has_the_same_fingerprints(project, cli):
    cases = [case[1:] for case in REACHED.values() if not case[0] and "Other" not in case[1]]
    module = (
        "class M{}(Module):\n  def run(self, _): return self.x in {{'a', 'b'}} or {}\n  x = 'a'\n"
    )
    project.code(*(f"{above}\n{module.format(n, used)}" for n, (above, used) in enumerate(cases)))
    assert len(cli.json("run", "p.py")["ran"]) == len(cases)
    assert cli.json("run", "p.py")["ran"] == []


def test_an_inputs_content_or_schema_file_runs_it(project):
    project.run()
    project.edit("data/clicks.csv", "7,0", "7,1")
    assert project.run().reasons["Raw"] == "its data changed"
    assert "2026-03-01,2" in Path("data/daily.csv").read_text()
    project.write("data/clicks.schema", "day: String\nuser: Long\nclick: Byte\n")
    assert project.ran() == ALL
    project.edit("data/clicks.csv", "7,1\n2026-03-02", "7,0\n2026-03-02")
    project.run()
    assert "2026-03-01,1" in Path("data/daily.csv").read_text()


def test_a_tables_rows_run_it(project):
    sql("CREATE TABLE clicks (day TEXT, click INTEGER)")
    sql("INSERT INTO clicks VALUES ('a', 1)")
    project.edit(
        "p.py", '(CsvInput):\n    connection = "data"', '(SqlInput):\n    connection = "db"'
    )
    project.edit("p.py", 'path = "clicks.csv"', 'table = "clicks"')
    assert project.ran() == ALL
    sql("CREATE TABLE other (x)")
    assert project.ran() == []
    sql("UPDATE clicks SET click = 2")
    assert project.ran() == ALL
    assert Path("data/daily.csv").read_text() == "day,n\na,2\n"


def test_a_setting_runs_only_the_modules_that_read_it(project):
    project.code("""
        class Reads(Module):
            def run(self, inputs): return self.setting("rate", 0.5) * 2
        class Other(Module):
            def run(self, inputs): return self.setting("other")
        """)
    project.write("conf/smv-app-conf.props", "other = x")
    assert project.run()["Reads"] == 1
    run = project.run(props={"rate": 3})
    assert (run.reasons, run["Reads"]) == ({"Reads": "the setting rate changed"}, 6)
    assert project.ran() == []
    assert "type float" in project.error(props={"rate": "fast"})


@pytest.mark.parametrize("ephemeral", [False, True])
def test_the_same_result_again_stops_there(project, ephemeral):
    project.edit("p.py", "requires = [Raw]", f"requires = [Raw]; ephemeral = {ephemeral}")
    project.run()
    project.edit("p.py", "_.click.sum()", "(_.click + 0).sum()")
    assert project.ran() == ["Daily"]
    project.edit("data/clicks.csv", "007", "008")
    assert project.ran() == ["Daily", "Raw"]


def test_a_model_with_the_same_weights_stops_there(project, clicks):
    clicks.to_csv("data/clicks.csv", index=False)
    project.code(
        DAILY[: DAILY.index("class Daily")],
        """
        class Train(Module):
            requires = [Raw]
            def run(self, inputs): return tm.train(inputs[Raw], "click", quiet=True)
        class Score(Module):
            requires = [Raw, Train]
            def run(self, inputs): return inputs[Train].predict(inputs[Raw])
        """,
    )
    assert len(project.run()["Score"]) == len(clicks)
    project.edit("p.py", "quiet=True", "quiet=not False, epochs=1")
    assert project.ran() == ["Train"]
    project.edit("p.py", "epochs=1", "epochs=2")
    assert project.ran() == ["Score", "Train"]


def test_the_code_of_a_returned_object_is_part_of_the_result(project):
    project.code("""
        class Scaler:
            def apply(self, x): return x * 2
        class Fit(Module):
            def run(self, inputs): return [Scaler()]
        class Use(Module):
            requires = [Fit]
            def run(self, inputs): return inputs[Fit][0].apply(10)
        """)
    assert project.run()["Use"] == 20
    project.edit("p.py", "x * 2", "x * 3")
    assert project.run()["Use"] == 30


def test_a_failed_check_fails_the_next_run_too(project):
    project.edit("p.py", "requires = [Raw]", "requires = [Raw]; checks = [Rule(_.n > 1)]")
    for _ in range(2):
        assert "_.n > 1 caught 1 of 2 rows" in project.error()
    assert not Path("data/daily.csv").exists()
    assert list(Path(".tidemill/pipelines/results").iterdir()) == []


def test_a_forced_run_that_fails_takes_back_the_old_result(project):
    project.code("""
        import os
        class M(Module):
            def run(self, inputs): return 1
            def validate(self, metadata, history): return not os.path.exists("broken")
        """)
    project.run()
    Path("broken").touch()
    assert "validate refused" in project.error(force=True)
    assert "validate refused" in project.error()


@pytest.mark.slow
def test_a_forced_dry_run_touches_nothing(project, cli):
    project.code(DAILY, "class T(SqlOutput):\n requires = [Daily]; connection = 'db'; table = 't'")
    for _ in range(2):
        before = project.files()
        assert len(cli.json("run", "p.py", "--force", "--dry-run")["ran"]) == 4
        assert project.files() == before
        project.run()
    project.edit("data/clicks.csv", "7,0", "7,1")
    before = project.files()
    assert cli("run", "p.py", "Report", "--dry-run").splitlines() == [
        "Raw: its data changed",
        "Daily: Raw may change",
        "Report: Daily may change",
        "3 would run, 0 cached",
    ]
    assert project.files() == before


VALUES = {
    "pa.table({'s': ['', None, 'a']})": pa.table({"s": ["", None, "a"]}).equals,
    "pl.DataFrame({'s': ['', None]})": pl.DataFrame({"s": ["", None]}).equals,
    "pd.DataFrame({'s': ['', None]}, index=[5, 3])": pd.DataFrame({"s": ["", None]}, [5, 3]).equals,
    "pd.DataFrame({'o': [2**70, 'a']})": pd.DataFrame({"o": [2**70, "a"]}).equals,
    "pd.Series([1, 2])": pd.Series([1, 2]).equals,
    "{'a': Own(1)}": lambda value: value["a"].x == 1,
    "(pa.table({'x': [n]}) for n in (1, 2))": pa.table({"x": [1, 2]}).equals,
}


@pytest.mark.parametrize("value", VALUES)
def test_a_result_survives_the_cache_with_its_empty_text_and_nulls(project, value):
    project.code(f"""
        import collections, pandas as pd, polars as pl, pyarrow as pa
        Own = collections.namedtuple("Own", "x")
        class M(Module):
            def run(self, inputs): return {value}
        """)
    project.run()
    run = project.run()
    assert run.ran == []
    assert VALUES[value](run["M"])


def test_what_was_removed_or_changed_is_made_again(project):
    project.run()
    Path("data/daily.csv").write_text("edited")
    assert project.run().reasons == {"Report": "what it wrote was changed or removed"}
    for result in Path(".tidemill/pipelines/results").iterdir():
        result.unlink()
    assert project.ran() == ["Daily"]
    project.edit("data/clicks.csv", "7,0", "7,1")
    project.run()
    project.write("data/clicks.csv", CLICKS)
    assert project.ran() == ["Report"]
    assert "2026-03-01,1" in Path("data/daily.csv").read_text()


def test_an_unchanged_input_is_not_opened_again(project, cli):
    project.run()
    project.edit("p.py", "n=_", "clicks=_")
    trace = ["strace", "-f", "-o", "trace", "-e", "trace=openat"]
    assert cli.json("run", "p.py", before=trace)["ran"] == ["Daily", "Report"]
    assert "p.py" in Path("trace").read_text()
    assert "clicks.csv" not in Path("trace").read_text()


@pytest.mark.parametrize("read", ["inputs[Raw]", "inputs.stream(Raw).read_all()"])
def test_an_input_that_changes_during_the_run_is_not_cached_as_the_old_one(project, read):
    project.edit("p.py", "return inputs[Raw]", f"change()\n        return {read}")
    project.edit("p.py", "class Raw", "from helpers import change\nclass Raw")
    project.write(
        "helpers.py",
        """
        import os
        def change():
            if os.path.exists("new.csv"): os.replace("new.csv", "data/clicks.csv")
        """,
    )
    project.write("new.csv", CLICKS.replace("7,0", "7,5"))
    assert "in Raw: its data changed while it was being read" in project.error()
    project.write("data/clicks.csv", CLICKS)
    assert project.run()["Daily"]["n"].to_pylist() == [1, 2]


COLUMNS = st.sampled_from(
    [
        (st.integers(0, 2), pa.int16()),
        (st.booleans(), pa.bool_()),
        *(
            (st.text("ab", max_size=2), t)
            for t in (pa.string(), pa.large_string(), pa.string_view())
        ),
        (st.lists(st.none() | st.text("a", max_size=1), max_size=2), pa.list_(pa.string())),
        (st.fixed_dictionaries({"a": st.none() | st.booleans()}), pa.struct({"a": pa.bool_()})),
    ]
)


@given(st.data(), COLUMNS)
def test_a_digest_tells_values_apart_and_ignores_batches(data, column):
    values = st.lists(st.none() | column[0], max_size=12)

    def digest(listed):
        whole = pa.array([*listed[-1:], *listed], column[1])[len(listed[-1:]) :]
        cut = data.draw(st.integers(0, len(listed)))
        return native.table_digest(pa.table({"x": pa.chunked_array([whole[:cut], whole[cut:]])}))

    first = data.draw(values)
    assert digest(first) == digest(first)
    for second in (data.draw(values), data.draw(st.permutations(first))):
        assert (digest(first) == digest(second)) == (first == second)


def test_pruning_spares_what_is_current_and_the_last_two_periods(project):
    project.code("""
        class Sum(Module):
            def run(self, inputs): return (self.previous() or 0) + self.date.day
        """)
    for day in range(1, 6):
        project.run(date=f"2026-03-0{day}")
    assert Pipeline("p.py").prune("1 day")["results"] == 0
    assert Pipeline("p.py").prune("0 s")["results"] == 3
    assert project.ran(date="2026-03-05") == []
    assert project.run(date="2026-03-05", force=True)["Sum"] == 15
    assert "its result for 2026-03-02 is not in the cache" in project.error(date="2026-03-03")


BUSY = """
import os, pyarrow as pa
class Raw(ParquetInput):
    connection = "data"; path = "rows.parquet"
class Doubled(Module):
    requires = [Raw]
    def run(self, inputs):
        with open("calls", "a") as calls: calls.write("x")
        for rows in inputs[Raw].to_batches(20_000):
            yield rows >> mutate(y=_.x * 2)
class Few(Module):
    requires = [Doubled]
    def run(self, inputs): return inputs[Doubled].slice(0, 50_000)
class Text(CsvOutput):
    requires = [Doubled]; connection = "data"; path = "out.csv"
class Columns(ParquetOutput):
    requires = [Doubled]; connection = "data"; path = "out.parquet"
class Replaced(SqlOutput):
    requires = [Few]; connection = "db"; table = "replaced"; mode = "overwrite"
class Appended(SqlOutput):
    requires = [Few]; connection = "db"; table = "appended"; mode = "append"
class Delta(DeltaOutput):
    requires = [Few]; connection = "data"; path = "delta"; mode = "append"
"""
ROWS, FEW = 600_000, 50_000


def new_rows(value):
    pq.write_table(pa.table({"x": np.full(ROWS, value)}), "data/rows.parquet")


def outputs():
    """For each, how many rows it has of each value."""
    tables = [pl.read_csv("data/out.csv"), pl.read_parquet("data/out.parquet")]
    tables.append(pl.DataFrame(DeltaTable("data/delta").scan()))
    counts = [dict(table["y"].value_counts().rows()) for table in tables]
    return counts + [
        dict(sql(f"SELECT y, COUNT(*) FROM {t} GROUP BY y")) for t in ("appended", "replaced")
    ]


@pytest.mark.slow
def test_runs_at_once_do_each_module_once(project, cli):
    project.code(BUSY)
    new_rows(1)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        reports = list(pool.map(lambda _: cli.json("run", "p.py"), range(4)))
    assert sum(len(report["ran"]) for report in reports) == 8
    assert Path("calls").read_text() == "x"
    assert outputs() == [{2: ROWS}] * 2 + [{2: FEW}] * 3


@pytest.mark.slow
def test_a_run_killed_at_any_point_leaves_the_old_or_the_new(project, cli):
    project.code(BUSY)
    new_rows(0)
    project.run()
    moments, kills = random.Random(1), 0
    for value in range(1, 16):
        new_rows(value)
        # From when the work starts, and after each kill a little later, until one run ends.
        wait = moments.uniform(0, 0.1)
        while True:
            run = subprocess.Popen(cli.command("run", "p.py"), stderr=subprocess.PIPE)
            with run:
                run.stderr.readline()
                time.sleep(wait)
                run.kill()
            if run.returncode == 0:
                break
            assert run.returncode == -9
            kills, wait = kills + 1, wait + moments.uniform(0.1, 0.4)
            text, columns, delta, appended, replaced = outputs()
            for counts, size in ((text, ROWS), (columns, ROWS), (replaced, FEW)):
                assert counts in ({2 * value: size}, {2 * value - 2: size})
            assert {*delta.values(), *appended.values()} == {FEW}
        every = dict.fromkeys(range(0, 2 * value + 1, 2), FEW)
        assert outputs() == [{2 * value: ROWS}] * 2 + [every] * 2 + [{2 * value: FEW}]
        if kills >= 20:
            break
    assert kills >= 20
    assert project.ran() == []
    assert [*Path("data").glob(".*"), *Path(".tidemill/pipelines/drafts").iterdir()] == []


def test_format_1_opens(project, root):
    shutil.copytree(root / "tests" / "formats" / "pipelines-1", ".tidemill/pipelines")
    project.code("""
        class Rows(Module):
            def run(self, inputs): return self.previous()
        class Train(Rows): pass
        class Figures(Rows): pass
        """)
    run = project.run("Rows", "Train", "Figures", date="2026-03-02")
    assert run["Rows"].to_pydict() == {"user": ["a", "", None], "click": [1, 0, 0]}
    assert isinstance(run["Train"], tm.Model)
    assert run["Figures"] == {"n": 3}
    assert Pipeline("p.py").history("Rows")[1]["metadata"]["rows"] == 3
