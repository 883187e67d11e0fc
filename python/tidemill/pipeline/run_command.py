"""`tidemill run`, which the executable hands over."""

import pathlib
import sys

from tidemill._engine import Error
from tidemill.commands import Arguments, Parser, Result, answer
from tidemill.pipeline.arguments import parse, parser_for
from tidemill.pipeline.pipeline import Pipeline


def _graph(pipeline: Pipeline, given: Arguments) -> Result:
    # `--graph Daily` names a module.
    file = pathlib.Path(given.graph) if "." in given.graph else None
    drawing = pipeline.graph(*given.names, *([given.graph] if given.graph and not file else []))
    if file and file.suffix not in (".svg", ".dot"):
        raise Error(f"--graph writes an .svg or a .dot file, and not {file}")
    if file:
        file.write_text(drawing.svg() if file.suffix == ".svg" else drawing.dot(), "utf-8")
    return {"modules": drawing.modules}, f"Wrote {file}" if file else repr(drawing)


def _history(pipeline: Pipeline, given: Arguments) -> Result:
    runs = [run for name in given.names or [None] for run in pipeline.history(name)]
    lines = []
    for run in runs:
        if "module" in run:
            rows = run["metadata"].get("rows")
            facts = f"{run['module']}: {run['reason']}" + (f"; {rows} rows" if rows else "")
        else:
            facts = f"{run['ran'] or 0} ran, {run['cached'] or 0} cached"
        error = (run["error"] or "").partition("\n")[0]
        timing = f"{run['started']}  for {run['date']}  {run['seconds'] or 0:7.1f} s"
        lines.append(f"{timing}  {run['status']:10}  {facts}  {error}".rstrip())
    return {"runs": runs}, "\n".join(lines) or "There are no runs."


def _run(given: Arguments) -> Result:
    pipeline = Pipeline(given.file, props=given.props, home=given.home)
    if given.graph is not None:
        return _graph(pipeline, given)
    if given.history:
        return _history(pipeline, given)
    if given.prune is not None:
        if given.names:
            raise Error("--prune is for the whole pipeline, and takes no modules")
        report = pipeline.prune(given.prune)
        return report, f"Deleted {report['results']} results, {report['bytes'] / 1e6:,.1f} MB"
    options = {name: getattr(given, name) for name in ("date", "force", "dry_run", "jobs", "quiet")}
    run = pipeline.run(*given.names, **options)
    if not run.dry_run:
        return run.report(), f"{len(run.ran)} ran, {len(run.cached)} cached"
    lines = [f"{name}: {reason}" for name, reason in run.reasons.items()]
    return run.report(), "\n".join([*lines, f"{len(run.ran)} would run, {len(run.cached)} cached"])


def _parser() -> Parser:
    parser = parser_for(
        "run", "Runs what has changed in a pipeline.", "pipeline.py --date 2026-03-01"
    )
    add = parser.add_argument
    add("file", metavar="PIPELINE.py")
    add("names", nargs="*", default=[], metavar="MODULE", help="The default is all outputs")
    add("--date", help="The run's date, or time. The default is today in UTC")
    add("--force", action="store_true", help="Run them even if nothing has changed")
    add("--jobs", type=int, metavar="N", help="Modules at once. The default is one for each core")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--dry-run", action="store_true", help="Say what would run and why, and touch nothing")
    add("--graph", nargs="?", const="", metavar="FILE", help="Only draw it: as text, .svg or .dot")
    add("--history", action="store_true", help="Only list the latest runs, or the modules'")
    add("--prune", metavar="AGE", help="Only delete results that were unused for so long, as 30d")
    return parser


if __name__ == "__main__":
    arguments = parse(_parser())
    sys.exit(answer(lambda: _run(arguments), arguments.json))
