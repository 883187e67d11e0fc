import datetime as dt
import http.server
import random
import subprocess
import threading
import uuid
from pathlib import Path

import pyarrow as pa
import pytest
import sqlalchemy as sa
import tidemill as tm
from projects import CLICKS, DAILY
from services import find_program
from tidemill._engine import native
from tidemill.pipeline import Pipeline

from bench.brokers import free_ports


def test_smvs_example_connections_load_as_written(project, cli, root):
    source = root.parent / "shared" / "sources" / "smv-io-modules.md"
    if not source.exists():
        pytest.skip("SMV's design thread is not here")
    text = source.read_text()
    project.write(
        "conf/connections.props", text[text.index("# my jdbc") : text.index("An instance")]
    )
    listed = {each["name"]: each for each in cli.json("connections")["connections"]}
    assert [(each["type"], each["problem"]) for each in listed.values()] == [
        *(("jdbc", None), ("hdfs", None), ("hdfs", None))
    ]
    assert listed["myjdbc"]["attributes"]["schema"] == "myschema"
    assert listed["datadir1"]["attributes"] == {"path": "hdfs://namenode:32000/users/me/mydata"}
    (tested,) = Pipeline().connections("myjdbc", test=True)
    assert "'postgress' is no known database" in tested["problem"]


def test_later_settings_win_and_paths_start_at_the_pipeline(project, monkeypatch):
    def path(**props):
        return Pipeline("../p.py", props=props).connections("data")[0]["attributes"]["path"]

    project.write(
        "conf/smv-app-conf.props",
        "smv.con.data.path = first\ncon.unused.type = dir\ncon.unused.path = ${env:UNSET}",
    )
    monkeypatch.chdir("conf")
    assert path() == "data"
    project.write("smv-user-conf.props", "smv.conn.data.path: ${env:PLACE}/../data")
    with pytest.raises(tm.Error, match="path needs the environment variable PLACE"):
        Pipeline("../p.py").run()
    monkeypatch.setenv("PLACE", "there")
    assert path() == "there/../data"
    assert path(**{"smv.con.data.path": "last"}) == "last"
    Pipeline("../p.py").run()
    assert Path("../data/daily.csv").exists()


@pytest.mark.parametrize(
    ("props", "problem"),
    [
        ({"con.db.url": ""}, "needs con.db.url"),
        ({"con.db.pasword": "x"}, "no attribute 'pasword'; did you mean 'password'"),
        ({"con.db.type": "jbdc"}, "no type 'jbdc'"),
        ({"con.new.path": "x"}, "has no type"),
    ],
)
def test_a_wrong_connection_stops_the_run(project, props, problem):
    assert problem in project.error(props=props)
    assert not Path("data/daily.csv").exists()


@pytest.mark.slow
def test_properties_are_read_as_java_does():
    pieces = [
        *"ab=: \t\n\r#!é",
        "\\\\",
        "\\\n",
        "\\\r\n ",
        "\\ ",
        "\\=",
        "\\t",
        "\\u00e9",
        "\\ud83d\\ude00",
    ]
    seeded = random.Random(1)
    lines = ["k" + "".join(seeded.choices(pieces, k=8)) + "z" for _ in range(2000)]
    # Java keeps spaces at a line's end, and takes a comment from a line that only continues.
    lines = [
        x
        for x in lines
        if not any(a + b in x for a in " \t\n\r" for b in ("\n", "\r", "\\\n", "\\\r"))
    ]
    Path("all").write_bytes("\0".join(lines).encode())
    Path("Read.java").write_text("""
        import java.nio.file.*;
        class Read { public static void main(String[] none) throws Exception {
          var out = new StringBuilder();
          for (var text : Files.readString(Path.of("all")).split("\\0")) {
            var read = new java.util.Properties();
            read.load(new java.io.StringReader(text));
            read.forEach((k, v) -> out.append(k + "\\2" + v + "\\1"));
            out.append("\\0");
          }
          Files.writeString(Path.of("read"), out);
        }}""")
    subprocess.run([find_program("java", "a Java runtime"), "Read.java"], check=True)
    assert len(lines) > 500
    for line, read in zip(lines, Path("read").read_bytes().decode().split("\0")[:-1], strict=True):
        expected = dict(pair.split("\2") for pair in read.split("\1")[:-1])
        assert dict(native.parse_properties(line.encode(), "")) == expected, repr(line)


EVERYWHERE = """
import datetime as dt
from tidemill import left_join
class Raw(CsvInput):
    connection = "data"; path = "in/*.csv"
class Users(SqlInput):
    connection = "db"; table = "users"; where = _.joined < dt.date(2026, 6, 1)
class Joined(Module):
    requires = [Raw, Users]
    def run(self, inputs):
        return inputs[Raw] >> left_join(inputs[Users], on="user") >> arrange(_.user)
class Table(SqlOutput):
    requires = [Joined]; connection = "db"; table = 'Joined "%s?"'; mode = "overwrite"
class Again(SqlInput):
    connection = "db"; table = Table.table
class Sorted(Module):
    requires = [Again]
    def run(self, inputs): return inputs[Again] >> arrange(_.user)
class File(ParquetOutput):
    requires = [Sorted]; connection = "data"; path = "out/{date}.parquet"
class Text(CsvOutput):
    requires = [Sorted]; connection = "data"; path = "out/joined.csv"
class Delta(DeltaOutput):
    requires = [Sorted]; connection = "data"; path = "delta"; mode = "overwrite"
"""


def new_schema(url):
    engine, schema = sa.create_engine(url), f"s{uuid.uuid4().hex}"
    with engine.begin() as connection:
        connection.exec_driver_sql(f"CREATE SCHEMA {schema}")
    jdbc = f"jdbc:postgresql://{engine.url.host}:{engine.url.port}/{engine.url.database}"
    props = {"con.db.url": jdbc, "con.db.user": engine.url.username, "con.db.schema": schema}
    options = {"options": f"-c search_path={schema}"}
    return sa.create_engine(url, connect_args=options), props


def execute(engine, *statements):
    with engine.begin() as connection:
        results = [connection.exec_driver_sql(statement) for statement in statements]
        return results[-1].returns_rows and [tuple(row) for row in results[-1]]


@pytest.mark.slow
def test_one_pipeline_gives_the_same_result_locally_and_on_s3_and_postgresql(
    project, s3, postgresql
):
    project.code(EVERYWHERE)
    rows = (
        CLICKS.replace("click", "click,at")
        .replace("1\n", "1,2026-03-01T10:00+02\n")
        .replace("0\n", "0,\n")
    )
    project.write("data/in/1.csv", rows)
    s3.put_object(Bucket="data", Key="flow/in/1.csv", Body=rows.encode())
    remote, props = new_schema(postgresql)
    places = [
        (sa.create_engine("sqlite:///data/db.sqlite"), {}, "data"),
        (remote, props | {"con.data.path": "s3://data/flow"}, "s3://data/flow"),
    ]
    results = []
    for engine, props, folder in places:
        execute(
            engine,
            'CREATE TABLE users ("user" TEXT, city TEXT, joined DATE, vip BOOLEAN, spend FLOAT8)',
            """INSERT INTO users VALUES ('007', '', '2026-01-01', true, 0.1),
            ('7', NULL, '2026-01-02', false, NULL), ('8', 'a\n"b",', '2026-01-03', NULL, 1e300),
            ('9', 'late', '2026-12-01', true, 1)""",
        )
        options = {"props": props, "home": f"home{len(results)}", "date": "2026-03-02"}
        assert len(project.ran(**options)) == 9
        assert project.ran(**options) == []
        execute(engine, "UPDATE users SET spend = 0.25 WHERE city = ''")
        run = project.run(**options)
        assert run.cached == ["Raw"]
        files = [
            native.read_file(f"{folder}/out/{n}", 10**6)
            for n in ("joined.csv", "2026-03-02.parquet")
        ]
        results.append((run["Sorted"], files))
    assert results[0] == results[1]
    assert results[0][0].to_pylist()[0] == {
        **{"day": dt.date(2026, 3, 1), "user": "007", "click": 1},
        **{"at": dt.datetime(2026, 3, 1, 8, tzinfo=dt.UTC), "city": ""},
        **{"joined": dt.date(2026, 1, 1), "vip": True, "spend": 0.25},
    }
    s3.put_object(Bucket="data", Key="flow/in/1.csv", Body=rows.encode())
    assert project.ran(**options) == []
    s3.put_object(Bucket="data", Key="flow/in/1.csv", Body=rows.replace("8,1", "8,0").encode())
    assert project.run(**options).cached == ["Users"]


@pytest.fixture(params=["sqlite", "duckdb", pytest.param("postgresql", marks=pytest.mark.slow)])
def database(request, project):
    """An engine for the connection `db`."""
    if request.param == "postgresql":
        engine, props = new_schema(request.getfixturevalue("postgresql"))
    else:
        props = {"con.db.url": f"{request.param}:///data/db.file"}
        engine = sa.create_engine(props["con.db.url"], poolclass=sa.NullPool)
    project.write("conf/smv-user-conf.props", "\n".join(f"{k}={v}" for k, v in props.items()))
    return engine


NUMBER = """
import pyarrow as pa
class Number(Module):
    def run(self, inputs): return pa.table({"x": [self.setting("x", 1)]})
class Out(SqlOutput):
    requires = [Number]; connection = "db"; table = "t"
    mode = property(lambda self: self.setting("mode", "error"))
"""


def test_the_modes_of_a_table(project, database):
    def after(mode, x, **options):
        project.run(props={"mode": mode, "x": x}, **options)
        return [value for (value,) in execute(database, "SELECT x FROM t ORDER BY x")]

    project.code(NUMBER)
    assert after("error", 1) == after("error", 1) == [1]
    assert "exists; set the output's mode" in project.error(props={"x": 2})
    assert "mode must be one of" in project.error(props={"mode": "replace"})
    assert after("ignore", 2) == [1]
    assert after("append", 2) == after("append", 2, force=True) == [1, 2]
    assert after("append", 2, date="2026-03-01") == after("append", 2) == [1, 2, 2]
    project.edit("p.py", "class Out(", "class Renamed(")
    assert after("append", 2, date="2026-03-01") == [1, 2, 2]
    execute(database, "DELETE FROM t", "CREATE VIEW v AS SELECT x FROM t")
    assert after("append", 2) == [2]
    assert [after("overwrite", x) for x in (3, 4, 3)] == [[3], [4], [3]]
    execute(database, "INSERT INTO t VALUES (0)")
    assert after("overwrite", 3) == [3]
    execute(database, "DROP VIEW v")
    project.edit(
        "p.py", '{"x": [self.setting("x", 1)]}', '{"x": pa.array([2**63], pa.uint64()), "y": [1]}'
    )
    assert "not in range" in project.error(props={"mode": "overwrite"})
    assert execute(database, "SELECT * FROM t") == [(3,)]


def test_a_lazy_table_runs_its_verbs_in_the_database(project, database):
    execute(database, "CREATE TABLE t (x BIGINT)", "INSERT INTO t VALUES (1), (2)")
    project.code("""
        class In(SqlInput):
            connection = "db"; table = "t"; lazy = True
        class Sum(Module):
            requires = [In]
            def run(self, inputs):
                assert isinstance(inputs[In], tm.sql.LazyTable)
                return inputs[In] >> summarize(x=_.x.sum())
        """)
    assert project.run()["Sum"] == pa.table({"x": [3]})
    assert project.ran() == []
    execute(database, "UPDATE t SET x = 5 WHERE x = 1")
    assert project.run()["Sum"] == pa.table({"x": [7]})
    project.edit("p.py", '"t"', '"tt"')
    assert "there is no table 'tt'" in project.error()


@pytest.mark.slow
def test_tables_of_sparks_catalog(project, spark):
    spark.sql("CREATE SCHEMA flow")
    spark.sql("CREATE TABLE flow.clicks USING parquet AS SELECT 'a' AS day, 1 AS click")
    project.write("conf/smv-user-conf.props", "con.hive.type = hive\ncon.hive.schema = flow")
    project.code(
        DAILY.replace("(CsvInput)", "(SparkInput)").replace(
            '"data"; path = "clicks.csv"', '"hive"; table = "clicks"'
        ),
        """
        class Big(Module):
            requires = [Raw]; ephemeral = True
            def run(self, inputs): return inputs[Raw] >> mutate(click=_.click * 2)
        class Copy(SparkOutput):
            requires = [Big]; connection = "hive"; table = "copy"; mode = "overwrite"
        class Days(SparkOutput):
            requires = [Daily]; connection = "hive"; table = "days"; mode = "append"
        """,
    )
    assert (len(project.ran()), project.ran()) == (6, [])
    spark.sql("INSERT INTO flow.clicks VALUES ('a', 2)")
    assert len(project.ran()) == 6
    project.run("Days", force=True)
    assert sorted(row.click for row in spark.table("flow.copy").collect()) == [2, 4]
    assert sorted(row.n for row in spark.table("flow.days").collect()) == [1, 3]
    assert len(spark.catalog.listTables("flow")) == 3


@pytest.mark.slow
def test_no_password_is_shown_or_stored(project, cli, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "hunter2-env")
    (port,) = free_ports(1)
    project.write(
        "conf/smv-user-conf.props",
        f"""
        con.a.type = jdbc
        con.a.url = postgresql://me:hunter2%2Furl@127.0.0.1:{port}/x?password=hunter2-query
        con.b.type = jdbc
        con.b.url = jdbc:postgresql://127.0.0.1:{port}/x
        con.b.password = ${{env:DB_PASSWORD}}
        con.c.type = jdbc
        con.c.url = postgress://me:hunter2@hunter2@nowhere/
        """,
    )
    project.code("""
        class Fine(Module):
            def run(self, inputs): return len(self.connection_of("b").password)
            def metadata(self, result): return {"with": [self.connection_of("a").url]}
        class Raises(Module):
            def run(self, inputs): raise ValueError(vars(self.connection_of("b")), self.secret("k"))
        class Returns(Module):
            def run(self, inputs): return [self.connection_of("b")]
        class Reads(SqlInput):
            connection = "a"; table = "t"
        """)
    props = ["--props", "k=hunter2-prop"]
    commands = [
        ["run", "p.py", name, "--json", *props] for name in ("Fine", "Raises", "Returns", "Reads")
    ]
    commands += [
        ["connections", "--test"],
        ["run", "p.py", "--history", "Fine", "Raises", "--json"],
    ]
    commands += [["run", "p.py", "--props", "hunter2"], ["run", "p.py", "--prosp=k=hunter2"]]
    results = [cli.attempt(*command) for command in commands]
    assert [result.returncode for result in results] == [0, 1, 1, 1, 1, 0, 2, 2]
    assert all(b"***" in results[at].stdout + results[at].stderr for at in (0, 1, 4, 5))
    with pytest.raises(tm.Error) as raised:
        project.run("Raises", props={"k": "hunter2-prop"})
    texts = [str(raised.getrepr(style="native")).replace('"hunter2-prop"})', "").encode()]
    texts += [result.stdout + result.stderr for result in results]
    texts += [path.read_bytes() for path in Path(".tidemill").rglob("*") if path.is_file()]
    assert [text for text in texts if b"hunter2" in text] == []


class Workspace(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.headers["Authorization"] == "Bearer right" else 403)
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *_):
        pass


@pytest.mark.slow
def test_each_service_is_tested(project, kafka, redis, consul, clicks):
    workspace = http.server.HTTPServer(("127.0.0.1", 0), Workspace)
    threading.Thread(target=workspace.serve_forever, daemon=True).start()
    (closed,) = free_ports(1)
    tm.events.EventStore().new_app("shop")
    # Each with the attribute that is then made wrong.
    given = {
        "dir": ({"path": "data"}, {"path": "none"}),
        "kafka": ({"servers": kafka.servers, "topic": kafka.new_topic(1)}, {"no.such": "x"}),
        "redis": ({"url": redis.url}, {"url": f"redis://127.0.0.1:{closed}"}),
        "features": ({"online": "redis"}, {}),
        "events": ({}, {"url": f"postgresql://127.0.0.1:{closed}/x"}),
        "consul": (
            {"url": consul.url, "exports": "exports"},
            {"url": f"consul://127.0.0.1:{closed}/x"},
        ),
        "databricks": (
            {"host": f"http://127.0.0.1:{workspace.server_port}", "token": "right"},
            {"token": "wrong"},
        ),
    }

    def props(is_wrong):
        return {
            f"con.{name}.{key}": value
            for name, (right, wrong) in given.items()
            for key, value in ({"type": name} | right | (wrong if is_wrong else {})).items()
        }

    for is_wrong in (False, True):
        tested = Pipeline(props=props(is_wrong)).connections(*given, test=True)
        assert [each for each in tested if bool(each["problem"]) != is_wrong] == []
    workspace.shutdown()
    project.code("""
        class Train(Module):
            def run(self, inputs): return tm.train("clicks.csv", "click")
        class Publish(ModelOutput):
            requires = [Train]; connection = "consul"; name = "clicks"; version = "7"
        """)
    project.run(props=props(False))
    assert tm.versions("clicks", consul.url)["models"][0]["version"] == "7"
