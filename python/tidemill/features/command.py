"""`tidemill features`, which the executable hands over."""

import argparse
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any

from tidemill._engine import Error
from tidemill.commands import Arguments, Parser, Result, answer, defined_in
from tidemill.features import FeatureStore
from tidemill.features.definitions import AnySet


def _apply(store: FeatureStore, given: Arguments) -> Result:
    sets = defined_in(given.file, AnySet)
    if not sets:
        raise Error(f"{given.file} has no variable that is a FeatureSet, WindowSet or DerivedSet")
    store.apply(sets)
    names = [each.name for each in sets]
    return {"applied": names}, f"Applied {', '.join(names)}"


def _list(store: FeatureStore, given: Arguments) -> Result:
    sets = store.describe()
    lines = [
        f"{each['name']} by {', '.join(each['entities']) or 'request'}: "
        + ", ".join(each.get("windows") or each.get("derived") or each["features"])
        for each in sets
    ]
    return {"feature_sets": sets}, "\n".join(lines) or "There are no feature sets."


def _stored(report: dict[str, Any]) -> Result:
    return report, f"Stored {report['rows']:,} rows, and {report['dead_letters']:,} dead letters"


def _kafka_settings(path: str | None) -> dict[str, str]:
    if path is None:
        return {}
    with open(path, encoding="utf-8-sig") as file:
        lines = [line.strip().partition("=") for line in file]
    for number, (name, equals, _) in enumerate(lines, 1):
        if name and not equals and name[0] != "#":
            raise Error(f"{path}, line {number}: it is not name=value")
    return {k.strip(): v.strip() for k, _, v in lines if k and k[0] != "#"}


def _consume(store: FeatureStore, given: Arguments) -> Result:
    stop = threading.Event() if given.follow else None
    if stop:
        for number in (signal.SIGINT, signal.SIGTERM):
            # A handler must not take the event's lock, which its own thread may hold.
            signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    settings = _kafka_settings(given.kafka_config)
    return _stored(
        store.consume(
            given.set, stop=stop, interval=given.interval, kafka=settings, max_ahead=given.max_ahead
        )
    )


def _materialize(store: FeatureStore, given: Arguments) -> Result:
    entities = store.materialize(given.set)
    lines = [f"{name}: {count:,} entities" for name, count in entities.items()]
    return {"entities": entities}, "\n".join(lines) or "No set is online."


def _ingest(store: FeatureStore, given: Arguments) -> Result:
    if not given.data:
        return _consume(store, given)
    if given.follow:
        raise Error("--follow is for a set's source, and not for files")
    report = store.ingest(given.set, given.data, max_ahead=given.max_ahead)
    if report["dead_letters"] and not report["rows"]:
        raise Error(f"every row is a dead letter; the first: {report['first_problem']}")
    return _stored(report)


def _replay(store: FeatureStore, given: Arguments) -> Result:
    return _stored(store.replay(given.set, max_ahead=given.max_ahead))


def _dead_letters(store: FeatureStore, given: Arguments) -> Result:
    letters = store.dead_letters(given.set)
    shown = letters.slice(max(len(letters) - given.limit, 0)).to_pylist()
    lines = [f"{e['feature_set']}, {e['origin']}: {e['error_message']}" for e in shown]
    text = "\n".join([*lines, f"{len(letters):,} dead letters in all"])
    return {"count": len(letters), "dead_letters": shown}, text


def _retrieve(store: FeatureStore, given: Arguments) -> Result:
    rows = store.get_historical_features(
        given.entities,
        given.features.split(","),
        given.full_feature_names,
        as_known=given.as_known,
        timestamp=given.timestamp,
        max_memory=given.max_memory,
    )
    path = rows.write(given.out, given.format)
    return {"out": path, "rows": len(rows), "feature_sets": rows.report}, path


def _compact(store: FeatureStore, given: Arguments) -> Result:
    report = store.compact(given.set)
    lines = [f"{k}: {v['files_before']} files became {v['files_after']}" for k, v in report.items()]
    return report, "\n".join(lines) or "There are no tables."


def add_store_options(command: argparse.ArgumentParser) -> None:
    option = command.add_argument
    option("--json", action="store_true", help="Print the result as one JSON object")
    option("-q", "--quiet", action="store_true", help="Print no progress and no notes")
    option("--home", metavar="DIR", help="(default: $TIDEMILL_HOME, or .tidemill)")
    option("--project", metavar="NAME", default="default")
    option("--offline", metavar="URL", help="Has the tables (default: $TIDEMILL_OFFLINE_STORE)")
    option("--online", metavar="URL", help="A Redis (default: $TIDEMILL_ONLINE_STORE)")


def _parser() -> Parser:
    example = "Example:\n  tidemill features "
    layout: Any = argparse.RawDescriptionHelpFormatter
    parser = Parser(
        "tidemill features",
        description="Declare and ingest features, and make training sets",
        epilog=example + "ingest users users.csv",
        formatter_class=layout,
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(run: Callable[..., Result], summary: str, usage: str) -> Callable[..., Any]:
        command = commands.add_parser(
            usage.split()[0],
            help=summary,
            description=summary,
            epilog=example + usage,
            formatter_class=layout,
        )
        command.set_defaults(run=run)
        option = command.add_argument
        add_store_options(command)
        if run in (_ingest, _replay):
            option("set", metavar="SET")
            option("--max-ahead", default="1 day", help="How far in the future a row may be")
        if run in (_dead_letters, _compact, _materialize):
            option("set", metavar="SET", nargs="?", help="(default: all)")
        return option

    option = add(_apply, "Add or change the feature sets of a Python file", "apply sets.py")
    option("file", metavar="FILE")
    add(_list, "List the feature sets", "list")
    option = add(_ingest, "Store rows of features", "ingest users users.csv")
    option("data", metavar="DATA", nargs="*", help="Files (default: the set's source, and pushes)")
    option("--follow", action="store_true", help="Go on until stopped, and not only to catch up")
    option("--interval", default="1s", help="Between commits (default: 1s)")
    option("--kafka-config", metavar="FILE", help="librdkafka's settings, as lines of name=value")
    add(_materialize, "Build the online store anew from the tables", "materialize users")
    option = add(_dead_letters, "List the rows that were refused", "dead-letters users")
    option("--limit", type=int, default=20, metavar="N", help="Show the last N (default: 20)")
    add(_replay, "Try the rows that were refused again", "replay users")
    option = add(
        _retrieve,
        "Write a training set, and print its folder",
        "retrieve views.parquet --features users:spend --out training/",
    )
    option("entities", metavar="DATA", nargs="+", help="Rows with the entities' ids and a time")
    option("--features", required=True, metavar="A,B", help="Each as set:feature, or set:*")
    option("--out", metavar="DIR", help="A new or empty folder (default: one in the store)")
    option("--format", choices=["parquet", "avro"], default="parquet")
    option("--timestamp", default="event_timestamp", metavar="COL", help="The column of times")
    option("--full-feature-names", action="store_true", help="Name columns set__feature")
    option("--no-as-known", dest="as_known", action="store_false", help="Count late rows too")
    option("--max-memory", metavar="SIZE", help="Spill past this (default: half of what there is)")
    add(_compact, "Join small files, and delete old ones", "compact")
    return parser


def open_store(given: Arguments) -> FeatureStore:
    if "@" in (given.online or ""):
        raise Error(
            "others can read a command line, so put the password in $TIDEMILL_REDIS_PASSWORD"
        )
    return FeatureStore(
        given.home,
        project=given.project,
        offline=given.offline,
        online=given.online,
        quiet=given.quiet,
    )


if __name__ == "__main__":
    arguments = _parser().parse_args()
    sys.exit(answer(lambda: arguments.run(open_store(arguments), arguments), arguments.json))
