import datetime as dt
import json
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest
import tidemill as tm
from clicks import make_clicks
from deltalake import DeltaTable
from projects import DAILY
from tidemill.events import EventStore
from tidemill.features import FeatureStore
from tidemill.pipeline import Pipeline

RAW = DAILY[: DAILY.index("class Daily")]
MARKS = """
class Marks(Module):
    def run(self, inputs): return open("ran", "w").close() or 1
class End(Output):
    requires = [Marks]
    def doit(self, data): pass
"""


@pytest.mark.slow
def test_the_command_runs_all_outputs_or_chosen_modules(project, cli):
    project.edit("p.py", "return inputs", "print('noise')\n        return inputs")
    assert cli.json("run", "p.py", "Daily")["ran"] == ["Raw", "Daily"]
    result = cli.attempt("run", "p.py", "--props", "typo=1", "other=2")
    assert result.stdout == b"1 ran, 2 cached\n"
    assert b"Report: it has not run before" in result.stderr
    assert b"No module of this run read the setting typo" in result.stderr
    assert "did you mean 'Daily'" in cli.error("run", "p.py", "daily")
    assert "no such file" in cli.error("run", "q.py")
    assert [run["ran"] for run in cli.json("run", "p.py", "--history")["runs"]] == [1, 2]
    assert "2 rows" in cli("run", "p.py", "--history", "Daily")
    assert cli.json("run", "p.py", "--prune", "30d") == {"results": 0, "bytes": 0}
    assert all("Example" in cli(name, "--help") for name in ("run", "connections"))


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("requires = [Raw]", "requires = [Raw, 'Daily']", "cycle: Daily -> Daily"),
        ("requires = [Raw]", "requires = ['Rwa']", "line 7, in Daily: there is no module 'Rwa'"),
        ("requires = [Raw]", "require = [Raw]", "did you mean requires"),
        ("requires = [Raw]", "requires = ['End']", "End, which is an output"),
        ("requires = [Raw]", "checks = [_.x > 1]", "a list of Rule and Fix"),
        ("requires = [Daily]", "requires = [Daily, Raw]", "exactly one module"),
        (
            '"data"; path = "daily',
            '"dta"; path = "daily',
            "no connection 'dta'; did you mean 'data'",
        ),
        ('"data"; path = "daily', '"db"; path = "daily', "type jdbc, and it needs dir"),
        ('; path = "daily.csv"', "", "it needs path"),
        ('"daily.csv"', '"{Date}.csv"', "only {date} is filled in"),
        ('"clicks.csv"', '"*.csv"', "which Report makes from it"),
        ('"clicks.csv"', '"clicks.csv"; where = _.x > 1', "a CsvInput has no where"),
        ("requires = [Raw]", "rules = [Rule(_.x > 1)]", "did you mean checks"),
        ('"daily.csv"', '"/tmp/daily.csv"', "must be relative"),
        ('"daily.csv"', '"daily.csv"; mode = "append"', "a file is always replaced"),
        ('"clicks.csv"', '"nothing.csv"', "in Raw: .*nothing.csv: no such file"),
        ('"clicks.csv"', '"clicks.csv"; requires = ["Marks"]', "an input requires no modules"),
        ('"clicks.csv"', '"clicks.csv"; run = print', "cannot have a run"),
        ('"daily.csv"', '"daily.csv"; run = print', "cannot have a run"),
        ("def run(self, inputs):\n", "def go(self, inputs):\n", "it needs a run"),
        ("class Report", "class Report:)", "p.py, line 11: SyntaxError"),
        (
            "class Report",
            "class Twin(CsvOutput): requires = [Raw]; connection = 'data'; path = 'daily.csv'\n"
            "class Report",
            "it and Twin both write",
        ),
    ],
)
def test_a_mistake_is_reported_before_any_module_runs(project, old, new, problem):
    project.code(DAILY, MARKS)
    project.edit("p.py", old, new)
    with pytest.raises(tm.Error, match=problem.replace("line 7", "line \\d+")):
        project.run("End", "Report", *(["Twin"] if "Twin" in new else []))
    assert not Path("ran").exists()


@pytest.mark.parametrize("how", ["return", "yield"])
def test_a_failure_shows_the_users_line_first(project, cli, how):
    project.write("helpers.py", "import json\ndef parse(text):\n    return json.loads(text)\n")
    project.code(f"""
        import helpers, pyarrow as pa
        class M(Module):
            def run(self, inputs):
                {"yield pa.table({'x': [1]})" if how == "yield" else "pass"}
                {how} helpers.parse("?")
        """)
    result = cli.attempt("run", "p.py", "--quiet")
    first, line, caller = result.stderr.decode().splitlines()
    assert result.returncode == 1
    assert first.startswith("tidemill: helpers.py, line 3, in M: JSONDecodeError: Expecting value")
    assert (line, caller) == ("    return json.loads(text)", "  called from p.py, line 9")
    assert Pipeline("p.py").history("M")[0]["status"] == "failed"


def test_independent_modules_run_at_once(project):
    project.code("""
        import threading
        both = threading.Barrier(2, timeout=20)
        class A(Module):
            def run(self, inputs): return both.wait()
        class B(A): pass
        class Sum(Module):
            requires = [A, B]
            def run(self, inputs): return sum(inputs.values())
        """)
    assert project.run()["Sum"] == 1


def test_an_ephemeral_module_runs_once_and_only_when_needed(project):
    project.code("""
        import threading
        class Shared(Module):
            ephemeral = True
            def run(self, inputs):
                with open("calls", "a") as calls: calls.write("x")
                return threading.Lock()
        chain = [Shared]
        for n in range(400):
            body = {"ephemeral": True, "requires": chain[-1:], "run": lambda s, i: [*i.values()][0]}
            chain.append(type(f"E{n}", (Module,), body))
        class A(Module):
            requires = [Shared, "E399"]
            def run(self, inputs): return [inputs[Shared] is inputs["E399"], 1]
        class B(Module):
            requires = [Shared]
            def run(self, inputs): return inputs[Shared].locked()
        """)
    assert project.run()["A"] == [True, 1]
    assert project.ran() == []
    project.edit("p.py", ".locked()", ".locked() + 1")
    assert project.ran(dry_run=True) == project.ran() == ["B", "Shared"]
    assert Path("calls").read_text() == "xx"
    project.edit("p.py", "    ephemeral = True", "    pass")
    assert "cannot be stored" in project.error()


@pytest.mark.parametrize(
    ("checks", "result"),
    [
        ("Rule(_.x > 1, fail='never')", [2, 3, 4]),
        ("Rule(_.x > 1)", "caught 2 of 5 rows"),
        ("Rule(_.x > 1, fail=3)", [2, 3, 4]),
        ("Rule(_.x > 1, fail=2, name='big')", "the check big caught"),
        ("Rule(_.x > 1, fail='41%')", [2, 3, 4]),
        ("Rule(_.x > 1, fail=0.4)", "fail=0.4"),
        ("Rule(_.x > _.x.mean(), fail='never')", [3, 4]),
        ("Fix('x', 0, when=_.x.isna()), Rule(_.x >= 0)", [1, 2, 3, 4, 0]),
        ("Fix('x', _.x - 2, when=_.x > 2, fail=3)", [1, 2, 1, 2, None]),
        ("Fix('x', 0, when=_.x > 2, fail='any')", "caught 2 of 5"),
        ("Fix('x', 0.5, when=_.x > 2)", "does not fit int32"),
        ("Fix('y', 0, when=_.x > 2)", "no column 'y'"),
        ("Rule(_.x + 1)", "true or false"),
        ("Rule(_.x > 1, fail='some')", "fail must be"),
    ],
)
def test_rules_and_fixes(project, checks, result):
    project.code(f"""
        import pyarrow as pa
        class M(Module):
            checks = [{checks}]
            def run(self, inputs):
                for part in ([1, 2], [3, 4, None]):
                    yield pa.table({{"x": pa.array(part, pa.int32())}})
        """)
    if isinstance(result, str):
        assert result in project.error()
    else:
        run = project.run()
        assert (run["M"]["x"].to_pylist(), str(run["M"]["x"].type)) == (result, "int32")
        assert run.metadata["M"]["checks"][0]["of"] == 5


def test_a_module_compares_its_metadata_with_earlier_runs(project):
    project.code(
        RAW,
        """\
            checks = [Rule(_.click < 2, fail="never")]
            def metadata(self, result): return {"clicks": result["click"].to_numpy().sum()}
            def validate(self, metadata, history):
                if history and metadata["clicks"] < history[0]["clicks"]:
                    return f"clicks fell to {metadata['clicks']}"
        pass
        """,
    )
    assert project.run().metadata["Raw"]["clicks"] == 3
    project.edit("data/clicks.csv", "9,1", "9,7")
    assert "clicks fell to 2" in project.error()
    assert "clicks fell to 2" in project.error()


def test_a_model_continues_from_the_previous_period_and_is_published(project):
    days = [make_clicks(1500, seed=day) for day in range(3)]
    for day, rows in enumerate(days, 1):
        project.write(f"data/2026/03-0{day}.csv", rows.to_csv(index=False))
    project.code("""
        class Day(CsvInput):
            connection = "data"; path = "{date:%Y/%m-%d}.csv"
        class Train(Module):
            requires = [Day]
            def run(self, inputs):
                before = self.previous() if self.date.day == 2 else self.previous_path()
                return tm.train(inputs.stream(Day), "click", from_=before, quiet=True)
        class Publish(ModelOutput):
            requires = [Train]; connection = "data"; name = "clicks"
        """)
    expected = None
    for day in (1, 2, 3):
        run = project.run(date=dt.date(2026, 3, day))
        expected = tm.train(f"data/2026/03-0{day}.csv", "click", from_=expected, quiet=True)
    assert run.metadata["Train"]["continued_from"] == "2026-03-02"
    assert project.ran(date="2026-03-03") == []
    again = project.run("Train", date="2026-03-03", force=True)["Train"]
    assert np.array_equal(again.predict(days[0]), expected.predict(days[0]))
    (listed,) = tm.versions("clicks", "data/registry")["models"]
    assert len(listed["history"]) == 3
    project.write("data/2026/03-01.csv", days[2].to_csv(index=False))
    assert "not published" in project.run(date="2026-03-01").metadata["Publish"]["note"]
    assert "run the dates from 2026-03-02 on" in project.run(date="2026-03-03").notes[0]
    assert [project.run(date=f"2026-03-0{day}").notes for day in (2, 3)] == [[], []]
    tm.rollback("clicks", "data/registry")
    assert project.ran(date="2026-03-03") == []


def test_from_events_through_features_to_a_served_model(project, serve):
    store = EventStore(".tidemill")
    store.new_app("shop")

    def event(number, days_ago=1):
        time = dt.datetime.now(dt.UTC) - dt.timedelta(days_ago, number)
        fields = {"event": "view", "entityType": "user", "entityId": f"u{number % 9}"}
        return fields | {"eventTime": time, "properties": {"click": int(number % 9 < 3)}}

    store.insert("shop", [*map(event, range(300)), event(0, days_ago=90)])
    project.write("conf/smv-app-conf.props", "con.ev.type = events\ncon.fs.type = features")
    project.code("""
        from tidemill import transmute
        from tidemill.features import WindowSet, Window
        class Views(EventInput):
            connection = "ev"; app = "shop"; properties = {"click": "int64"}
            event_window = {"duration": "30 days"}
        class Rows(Module):
            requires = [Views]
            def run(self, inputs):
                names = {"user": _.entityId, "event_timestamp": _.eventTime}
                return inputs[Views] >> transmute(_.click, **names)
        class Ingest(FeatureSetOutput):
            requires = [Rows]; connection = "fs"
            feature_set = WindowSet(
                "users", {"user": "string"}, {"click": "int64"}, {"clicks": Window(_.click.sum())}
            )
        class Training(FeatureInput):
            requires = [Rows]; connection = "fs"; features = ["users:clicks"]
            checks = [Rule(_.click >= 0)]
        class Train(Module):
            requires = [Training]
            def run(self, inputs):
                rows = inputs[Training] >> filter(_.user != "u8")
                return tm.train(rows, "click", ignore=["event_timestamp"], quiet=True)
        class Publish(ModelOutput):
            requires = [Train]; connection = "data"; name = "shop"; version = "{date:%Y%m%d}"
        """)
    before = project.files()
    assert len(project.ran(dry_run=True)) == 6
    assert project.files() == before
    run = project.run()
    assert run.ran.index("Ingest") < run.ran.index("Training")
    assert len(run["Training"]) == len(store.events("shop")) == 300
    assert project.ran() == []
    project.run("Ingest", force=True)
    assert DeltaTable(FeatureStore().table_url("users")).count() == 300
    client = tm.Client(serve("--watch", "data/registry").url)
    scores = client.score([{"user": "u0"}, {"user": "u5"}], model="shop")["scores"]
    online = FeatureStore().get_online_features(["users:clicks"], {"user": ["u0", "u5"]})
    assert np.allclose(scores, run["Train"].predict(online.to_arrow()))
    store.insert("shop", [event(1000)])
    assert project.ran("Rows") == ["Rows", "Views"]


def test_new_kinds_of_connection_input_and_output(project):
    project.code("""
        def log(word):
            with open("log", "a") as file: file.write(word + " ")
        class Api(Connection):
            type = "api"; attributes = ["url"]
            def open(self): return log("open") or self.url
            def close(self, opened): log("close")
        class Fetch(Input):
            connection = "api"
            def doit(self): return self.connect() + open("answer").read()
        class Send(Output):
            requires = [Fetch]; connection = "api"
            def doit(self, data): log(str(1 // int(data[-1])) + self.connect())
        """)
    props = {"con.api.type": "api", "con.api.url": "u"}
    project.write("answer", "1")
    assert project.ran(props=props) == ["Fetch", "Send"]
    assert project.ran(props=props) == []
    project.write("answer", "0")
    assert "in Send: ZeroDivisionError" in project.error(props=props)
    assert Path("log").read_text() == "open 1u close open close open close "


def test_the_graph(project, cli):
    project.edit("p.py", "class Report", "class Both(Daily): requires = [Raw, Daily]\nclass Report")
    project.edit("p.py", "[Daily]; connection", "[Both]; connection")
    assert cli("run", "p.py", "--graph").splitlines()[2].split() == [
        "module",
        "Both",
        "<-",
        "Raw,",
        "Daily",
    ]
    cli("run", "p.py", "--graph", "g.svg")
    labels = ET.parse("g.svg").findall("{*}text")
    assert [label.text for label in sorted(labels, key=lambda e: int(e.get("x")))] == [
        *("Raw", "Daily", "Both", "Report")
    ]
    assert '"Raw" -> "Both"' in Pipeline("p.py").graph().dot()
    assert not Path(".tidemill").exists()


def test_classes_that_have_no_file_as_in_a_notebook(project):
    cells = [
        Path("p.py").read_text(),
        "print(run(Report).ran)",
        DAILY.replace("inputs):", "inputs):\n        # Again."),
        "result = run(Report); print(result.ran, result[Daily].num_rows, result[Raw].num_rows)",
        DAILY[: DAILY.index("class Report")].replace("n=_", "m=_"),
        "print(run(Report).ran)",
    ]
    script = f"for cell in {json.dumps(cells)}: exec(cell)"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed == "['Raw', 'Daily', 'Report']\n[] 2 4\n['Daily', 'Report']\n"
