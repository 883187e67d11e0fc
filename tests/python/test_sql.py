"""What is particular to tables in a database."""

import decimal
import functools
import subprocess
import sys

import pandas as pd
import pytest
import sqlalchemy as sa
import tidemill as tm
from backends import DATABASES, SPARK, columns_of, on
from tidemill import _, mutate


def run(engine, *statements):
    with engine.begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


@on(*DATABASES)
def test_nothing_runs_until_collect_and_values_are_bound(backend, capsys):
    table, sent = backend({"s": ["secret", "b"]}), []
    sa.event.listen(backend.place, "before_cursor_execute", lambda *args: sent.append(args[2]))
    query = table >> tm.filter(_.s == "secret") >> tm.count() >> tm.show_query()
    assert not sent
    assert "SELECT" in capsys.readouterr().out
    pd.testing.assert_frame_equal(tm.collect(query), pd.DataFrame({"n": [1]}))
    assert sent
    assert "secret" not in "".join(sent)


@on(*DATABASES)
def test_a_missing_table_names_the_nearest(backend):
    run(backend.place, "CREATE TABLE customers (x INTEGER)")
    with pytest.raises(tm.Error, match="no table 'costumers'; did you mean 'customers'"):
        tm.tbl(backend.place, "costumers")


@on(*DATABASES)
def test_views_and_decimals(backend):
    run(
        backend.place,
        "CREATE TABLE prices (price NUMERIC(10, 2), name VARCHAR(9))",
        "INSERT INTO prices VALUES (1.25, 'a'), (2, 'b')",
        "CREATE VIEW doubled AS SELECT price, price * 2 AS twice, name FROM prices",
    )
    found = columns_of(
        tm.tbl(backend.place, "doubled") >> tm.arrange(_.name) >> mutate(y=_.twice / 4)
    )
    assert (found["price"], found["y"]) == ([decimal.Decimal("1.25"), 2], [0.625, 1])


@on(*DATABASES, SPARK)
def test_a_long_pipeline(backend):
    table = backend.ordered({"x": [1, 2]})
    for _step in range(25):
        table = table >> mutate(x=_.x + _.x) >> tm.filter(_.x > 0)
    assert columns_of(table) == {"x": [2**25, 2**26]}


@on(*DATABASES, SPARK)
def test_a_deep_expression(backend):
    halved = functools.reduce(lambda x, _step: x // 2, range(20), _.x)
    assert columns_of(backend({"x": [2**21]}) >> mutate(x=halved)) == {"x": [2]}


@on("sqlite")
def test_tables_in_two_places_cannot_be_joined(backend):
    here, there = pd.DataFrame({"x": [1]}), backend({"x": [1]})
    for left, right in [(here, there), (there, here)]:
        with pytest.raises(tm.Error, match=r"collect\(\)"):
            tm.left_join(left, right)


@on("sqlite")
def test_what_a_dialect_lacks_is_refused_before_the_query(backend):
    with pytest.raises(tm.Error, match=r"rolling\(2\).std.*SQLite cannot do var"):
        backend.ordered({"x": [1]}) >> mutate(y=_.x.rolling(2).std())


@pytest.mark.slow
def test_a_spark_frame_stays_on_spark(spark):
    frame = spark.range(4) >> tm.filter(_.id > 1) >> mutate(y=_.id * 2) >> tm.collect("spark")
    assert sorted(map(tuple, frame.collect())) == [(2, 4), (3, 6)]
    assert frame.columns == ["id", "y"]
    assert not spark.catalog.listTables()


@pytest.mark.slow
def test_the_page_of_backends_is_current(root):
    page = subprocess.check_output([sys.executable, root / "scripts/support_page.py"], text=True)
    assert page == (root / "docs/backends.md").read_text(), "run scripts/support_page.py"


@on(*DATABASES)
def test_floats_keep_their_digits(backend):
    table = backend.ordered({"x": [1e17, 1.0, 2.0, 3.0], "p": [0.1] * 4, "s": ["1", "nan"] * 2})
    found = columns_of(
        table
        >> mutate(x=_.x.rolling(2).sum(), s=_.s.astype(float).count())
        >> tm.head(3)
        >> mutate(p=_.p.std())
    )
    assert (found["x"][2], found["p"][0], found["s"][0]) == (3, 0, 2)


@on(*DATABASES)
def test_an_aggregate_of_ones_own_is_refused(backend):
    total = tm.siu.symbolic_dispatch(lambda x: sa.func.sum(x) + 1, cls=tm.sql.SQL)
    with pytest.raises(tm.Error, match="must work row by row"):
        backend({"x": [1, 2]}) >> mutate(y=total(_.x))


@on("sqlite")
def test_a_join_on_times_reads_each_once(backend, monkeypatch):
    table, calls = backend({"t": pd.date_range("2026-01-01", periods=50, unit="us")}), []
    monkeypatch.setitem(tm.sql.sqlite._FUNCTIONS, "time", lambda t: calls.append(t) or hash(t))
    assert columns_of(table >> tm.inner_join(table, on="t") >> tm.count()) == {"n": [50]}
    assert len(calls) == 100


@on("duckdb")
def test_duckdbs_own_types(backend):
    columns = "(2::HUGEINT << 62) + range AS h, h::UBIGINT AS u, INTERVAL 2 DAY AS i, '1.5' AS s"
    run(backend.place, f"CREATE TABLE t AS SELECT {columns} FROM range(2)")
    table = tm.tbl(backend.place, "t")
    found = columns_of(table >> tm.inner_join(table >> tm.select("h")) >> mutate(i=_.i.dt.days))
    assert (sorted(found["u"]), found["i"]) == ([2**63, 2**63 + 1], [2, 2])
    with pytest.raises(sa.exc.DBAPIError):
        tm.collect(table >> mutate(s=_.s.astype(int)))
