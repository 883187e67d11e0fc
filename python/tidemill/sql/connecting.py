"""Engines from the URLs of JDBC and of SQLAlchemy."""

import re

import sqlalchemy as sa

from tidemill._engine import Error
from tidemill.sql.databases import DIALECTS

_CONNECT_SECONDS = 10
#: For another writer of an SQLite file.
_BUSY_SECONDS = 600
# JDBC's own names, and libpq's for them.
_JDBC_OPTIONS = {"ssl=true": "sslmode=verify-full", "ssl=false": "sslmode=disable"}


def engine_for(text: str, file: str | None, user: str | None, password: str | None) -> sa.Engine:
    """`file` is where the database is, if the URL names one."""
    scheme = re.split("[:+]", text.removeprefix("jdbc:"))[0]
    if scheme not in DIALECTS:
        named = f"{scheme!r} is no known database" if scheme.isalnum() else "it is no URL"
        raise Error(f"{named}; write jdbc:postgresql://host/name, sqlite:///file or duckdb:///file")
    if text.startswith("jdbc:"):
        text = f"{scheme}://" if file else text.removeprefix("jdbc:")
        text = re.sub(
            r"(?<=[?&])ssl=\w+", lambda found: _JDBC_OPTIONS.get(found[0], found[0]), text
        )
    try:
        url = sa.make_url(text).set(database=file, username=user, password=password)
    except (sa.exc.ArgumentError, ValueError):
        raise Error("it is no URL such as postgresql://host:5432/name") from None
    if scheme == "postgresql":
        url = url.set(drivername="postgresql+psycopg") if url.drivername == scheme else url
        url = url.update_query_dict({"connect_timeout": str(_CONNECT_SECONDS), **url.query})
    elif not file:
        raise Error("it names no file")
    try:
        waits = {"timeout": _BUSY_SECONDS} if scheme == "sqlite" else {}
        return sa.create_engine(url, connect_args=waits, hide_parameters=True, max_overflow=-1)
    except (ImportError, sa.exc.NoSuchModuleError) as error:
        raise Error(f"its driver is not installed: {error}") from None
