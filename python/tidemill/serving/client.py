"""Calls `tidemill serve`."""

import decimal
import http.client
import json
import os
import sys
import urllib.parse
from collections.abc import Iterable, Mapping
from typing import Any, Self, TypeAlias

from tidemill._engine import Error
from tidemill.data import is_instance, to_table

# Or a pandas, Polars or Arrow table.
Rows: TypeAlias = Iterable[Mapping[str, Any]] | Any


class ServerError(Error):
    """The server refused a request, or could not be reached, in which case `status` is None."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def _records(rows: Rows) -> list[Any]:
    if isinstance(rows, Mapping | str):
        raise TypeError("rows must be a list of dicts or a table; put a single row in a list")
    if is_instance(rows, "pandas", "DataFrame") or hasattr(rows, "__arrow_c_stream__"):
        import pyarrow as pa

        table = pa.table(to_table(rows))
        columns = [_spelled_by_arrow(column) for column in table.columns]
        return list(pa.table(columns, names=table.column_names).to_pylist())
    return list(rows)


def _spelled_by_arrow(column: Any) -> Any:
    """As the engine spells them. Python would widen a float32, and has its own way with times."""
    import pyarrow as pa

    if pa.types.is_float32(column.type):
        return column.cast(pa.string()).cast(pa.float64())
    return column.cast(pa.string()) if pa.types.is_temporal(column.type) else column


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, Mapping) or is_instance(value, "pandas", "Series"):
        return dict(value)
    if is_instance(value, "numpy", "float32"):
        return float(str(value))
    if is_instance(value, "numpy", "ndarray"):
        return list(value)
    if is_instance(value, "numpy", "number") or is_instance(value, "numpy", "bool_"):
        return value.item()
    if "pandas" in sys.modules and sys.modules["pandas"].isna(value) is True:
        return None
    if isinstance(value, decimal.Decimal) or hasattr(value, "isoformat"):
        return str(value)
    raise TypeError(f"a {type(value).__name__} cannot be sent as a value")


class Client:
    """Keeps its connections open. Several threads may use one at once.

    The token is $TIDEMILL_TOKEN unless given. `timeout` is in seconds.
    """

    def __init__(
        self, url: str = "http://127.0.0.1:8080", *, token: str | None = None, timeout: float = 10
    ) -> None:
        self._url = urllib.parse.urlsplit(url)
        if self._url.scheme not in ("http", "https") or "@" in self._url.netloc:
            raise Error("the URL must be http://host:port or https://host:port, without a password")
        self._timeout = timeout
        self._headers = {"Content-Type": "application/json"}
        if token := (os.environ.get("TIDEMILL_TOKEN", "") if token is None else token).strip():
            self._headers["Authorization"] = f"Bearer {token}"
        self._idle: list[http.client.HTTPConnection] = []
        self._process = os.getpid()

    def score(
        self, rows: Rows, model: str = "default", *, request_id: str | None = None
    ) -> dict[str, Any]:
        """Gives `scores`, `version` and `request_id`."""
        return self._post(model, "score", {"rows": _records(rows)}, request_id)

    def rank(
        self,
        context: Mapping[str, Any] | Rows,
        candidates: Rows,
        model: str = "default",
        *,
        top: int | None = None,
        request_id: str | None = None,
    ) -> dict[str, Any]:
        """Gives `ranking`, a list of `index` and `score` from the best down, and as `score`."""
        if not (isinstance(context, Mapping) or is_instance(context, "pandas", "Series")):
            if len(rows := _records(context)) != 1:
                raise TypeError("context must be a dict, or a table of one row")
            context = rows[0]
        body = {"context": context, "candidates": _records(candidates), "top": top}
        return self._post(model, "rank", body, request_id)

    def models(self) -> list[dict[str, Any]]:
        return list(self._call("/v1/models", None, {})["models"])

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _post(self, model: str, task: str, body: object, request_id: str | None) -> dict[str, Any]:
        text = json.dumps(body, default=_plain, separators=(",", ":"))
        path = f"/v1/models/{urllib.parse.quote(model, safe='')}/{task}"
        return self._call(path, text.encode(), {"X-Request-Id": request_id} if request_id else {})

    def _connection(self) -> http.client.HTTPConnection:
        # A forked process must not read its parent's answers.
        if self._process != os.getpid():
            self._idle, self._process = [], os.getpid()
        try:
            return self._idle.pop()
        except IndexError:
            secure = self._url.scheme == "https"
            kind = http.client.HTTPSConnection if secure else http.client.HTTPConnection
            return kind(self._url.netloc, timeout=self._timeout)

    def _call(self, path: str, body: bytes | None, headers: dict[str, str]) -> dict[str, Any]:
        connection = self._connection()
        was_open = connection.sock is not None
        try:
            target = self._url.path.rstrip("/") + path
            connection.request("POST" if body else "GET", target, body, self._headers | headers)
            response = connection.getresponse()
            text = response.read()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            # The server closes connections that have been idle.
            if was_open and isinstance(error, ConnectionError):
                return self._call(path, body, headers)
            raise ServerError(f"cannot reach {self._url.geturl()}: {error}") from error
        self._idle.append(connection)
        is_json = response.getheader("Content-Type") == "application/json"
        answer: dict[str, Any] = json.loads(text) if is_json else {}
        if response.status != 200 or not is_json:
            reason = f"{self._url.geturl()} answered {response.status} {response.reason}"
            raise ServerError(answer.get("error", reason), response.status)
        return answer
