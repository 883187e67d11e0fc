"""The verbs as SQL. Register a function for one of these dialects, or for `SQL` and so for all."""

try:
    import sqlalchemy  # noqa: F401
except ImportError as error:
    raise ImportError("SQL needs SQLAlchemy and pandas: install Tidemill's sql extra") from error

from tidemill.sql.databases import tbl
from tidemill.sql.dialect import SQL
from tidemill.sql.duckdb import DuckDB
from tidemill.sql.lazy_table import LazyTable
from tidemill.sql.postgresql import PostgreSQL
from tidemill.sql.spark import Spark
from tidemill.sql.sqlite import SQLite

__all__ = ["SQL", "DuckDB", "LazyTable", "PostgreSQL", "SQLite", "Spark", "tbl"]
