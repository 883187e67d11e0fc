"""`tidemill experiments`, which the executable hands over."""

import argparse
import datetime as dt
import sys
from typing import Any

from tidemill._engine import Error
from tidemill.commands import Arguments, Parser, Result, answer
from tidemill.experiment import pruning, status
from tidemill.experiment.ledger import Ledger, Record, find, names_in, store_url
from tidemill.experiment.runner import Runner, forget_from
from tidemill.times import time_of

_COMMANDS = {
    "list": ("Show the experiments, or one's periods", "clicks"),
    "run": ("Run the periods that have ended, in order", "--follow"),
    "rerun": ("Run a period and all later ones again", "clicks --from 2026-03-01"),
    "prune": ("Delete old periods' checkpoints and exports", "clicks --keep 30"),
}


def _period_line(period: Record) -> str:
    reports = [facts["report"]["progressive"] for facts in period.get("trained", ())]
    facts = [
        period["period"],
        period["state"],
        *(f"auc {report['auc']:.4f}" for report in reports if report["auc"] is not None),
        *(f"published {each['version']}" for each in period.get("published", ())),
        f"{period['attempts']} attempts" if period.get("attempts", 0) > 1 else "",
        (period.get("error") or "").partition("\n")[0],
    ]
    return "  ".join(filter(None, facts))


def _list(store: str, given: Arguments) -> Result:
    if given.name:
        periods = status.all_periods(find(store, given.name))
        return {"periods": periods}, "\n".join(map(_period_line, periods))
    found = [status.summary(Ledger(store, name)) for name in names_in(store)]
    lines = [
        f"{each['name']}  {each['scheduler']}  {each['done']} done  "
        + (f"next {_period_line(each['next'])}" if each["next"] else "finished")
        for each in found
    ]
    return {"experiments": found}, "\n".join(lines) or f"There are no experiments in {store}."


def _run(store: str, names: list[str], follow: bool, quiet: bool) -> Result:
    named = [find(store, name) for name in names]
    for ledger in named:
        if ledger.read()["airflow"]:
            raise Error(f"{ledger.name} was submitted to Airflow, which runs it")

    def ledgers() -> list[Ledger]:
        everything = (Ledger(store, name) for name in names_in(store))
        return [ledger for ledger in named or everything if not ledger.read()["airflow"]]

    if not (ledgers() or follow):
        others = "; Airflow runs those that are there" if names_in(store) else ""
        raise Error(f"there is no experiment to run in {store}{others}")
    runner = Runner(follow, quiet)
    runner.run(ledgers)
    for (name, period), error in runner.errors.items():
        raise Error(f"{name}: the period {period} failed: {error}")
    summaries = [*map(status.summary, ledgers())]
    waiting = [f"{s['name']}: next {_period_line(s['next'])}" for s in summaries if s["next"]]
    text = "\n".join([f"Periods done: {len(runner.done)}", *waiting])
    return {"done": runner.done, "experiments": summaries}, text


def _answer(given: Arguments) -> Result:
    store = store_url(given.home)
    if given.command == "list":
        return _list(store, given)
    if given.command == "run":
        return _run(store, given.names, given.follow, given.quiet)
    ledger = find(store, given.name)
    if given.command == "prune":
        deleted = pruning.prune(ledger, given.keep, given.dry_run)
        verb = "Would delete" if given.dry_run else "Deleted"
        lines = [f"{verb} {url}" for url in deleted] or ["All are kept."]
        return {"deleted": deleted}, "\n".join([*lines, *pruning.hints(ledger)])
    count = forget_from(
        ledger, dt.datetime.fromtimestamp(time_of("--from", given.start) / 1000, dt.UTC)
    )
    if ledger.read()["airflow"] or ledger.is_locked("runner"):
        return {"again": count}, f"Its scheduler will run {count} periods again."
    return _run(store, [ledger.name], False, given.quiet)


def _parser() -> Parser:
    style: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter}
    parser = Parser(
        prog="tidemill experiments",
        description="Retraining period by period.",
        epilog="Example:\n  tidemill experiments run --follow",
        **style,
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    add = {}
    for name, (summary, example) in _COMMANDS.items():
        epilog = f"Example:\n  tidemill experiments {name} {example}"
        command = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, **style
        )
        add[name] = command.add_argument
        add[name]("--home", metavar="DIR", help="The default is $TIDEMILL_HOME, or .tidemill")
        add[name]("--json", action="store_true", help="Print one JSON object")
        add[name]("--quiet", action="store_true", help="Show nothing of what the periods print")
    add["list"]("name", nargs="?", metavar="NAME")
    add["run"]("names", nargs="*", default=[], metavar="NAME", help="The default is all")
    add["run"]("--follow", action="store_true", help="Go on, and run each period when it ends")
    for name in ("rerun", "prune"):
        add[name]("name", metavar="NAME")
    add["rerun"]("--from", dest="start", required=True, metavar="TIME", help="A period's start")
    add["prune"]("--keep", type=int, required=True, metavar="N", help="Periods to keep, from 2")
    add["prune"]("--dry-run", action="store_true", help="Only say what would be deleted")
    return parser


if __name__ == "__main__":
    arguments = _parser().parse_args()
    sys.exit(answer(lambda: _answer(arguments), arguments.json))
