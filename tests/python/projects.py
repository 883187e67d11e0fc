"""A pipeline's folder for the tests."""

import textwrap
from pathlib import Path

import pytest
import tidemill as tm
from tidemill import pipeline

HEAD = """\
import tidemill as tm
from tidemill import _, arrange, filter, group_by, mutate, summarize
from tidemill.pipeline import *
"""
CLICKS = "day,user,click\n2026-03-01,007,1\n2026-03-01,7,0\n2026-03-02,8,1\n2026-03-02,9,1\n"
DAILY = """
class Raw(CsvInput):
    connection = "data"; path = "clicks.csv"
class Daily(Module):
    requires = [Raw]
    def run(self, inputs):
        return inputs[Raw] >> group_by(_.day) >> summarize(n=_.click.sum())
class Report(CsvOutput):
    requires = [Daily]; connection = "data"; path = "daily.csv"
"""


class Project:
    def write(self, name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text))

    def code(self, *texts):
        self.write("p.py", HEAD + "".join(map(textwrap.dedent, texts)))

    def edit(self, name, old, new):
        text = Path(name).read_text()
        assert old in text
        Path(name).write_text(text.replace(old, new))

    def run(self, *modules, **options):
        return pipeline.run("p.py", *modules, **{"quiet": True} | options)

    def ran(self, *modules, **options):
        return sorted(self.run(*modules, **options).ran)

    def error(self, *modules, **options):
        with pytest.raises(tm.Error) as raised:
            self.run(*modules, **options)
        return str(raised.value)

    def files(self):
        found = Path().rglob("*")
        return {
            path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in found
        }


@pytest.fixture
def project(monkeypatch):
    """The design's example, with the connections `data` and `db`."""
    monkeypatch.delenv("TIDEMILL_HOME", raising=False)
    made = Project()
    made.write(
        "conf/connections.props",
        """
        con.data.type = dir
        con.data.path = data
        con.db.type = jdbc
        con.db.url = jdbc:sqlite:data/db.sqlite
        """,
    )
    made.write("data/clicks.csv", CLICKS)
    made.code(DAILY)
    return made
