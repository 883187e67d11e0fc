"""`tidemill report`, which the executable hands over."""

import argparse
import sys

from tidemill._engine import Error, native
from tidemill.commands import Arguments, Parser, Result, answer
from tidemill.experiment.ledger import find, store_url
from tidemill.features.command import add_store_options, open_store
from tidemill.pipeline import Pipeline
from tidemill.report import subjects
from tidemill.report.page import page_of
from tidemill.report.subjects import Subject


def _subject(given: Arguments) -> Subject:
    if native.kind_of_file(f"{given.subject.rstrip('/')}/tidemill-model.json") == "file":
        return subjects.of_model(given.subject)
    try:
        ledger = find(store_url(given.home), given.subject)
    except Error as error:
        raise Error(f"{given.subject} is no model's folder, and {error}") from None
    return subjects.of_experiment(ledger)


def _write(given: Arguments) -> Result:
    if not given.out.lower().endswith((".html", ".htm")):
        raise Error(f"--out is an .html file, and not {given.out}")
    subject = _subject(given)
    if given.pipeline:
        subject.pipeline = Pipeline(given.pipeline, home=given.home)
        subject.pipeline.graph()
    if given.registry or given.name:
        subject.published = [(given.registry, given.name)]
    native.write_file(given.out, page_of(subject, open_store(given)).encode())
    return {"out": given.out}, f"Wrote {given.out}"


def _parser() -> Parser:
    parser = Parser(
        prog="tidemill report",
        description="Writes one HTML page about a model or an experiment.",
        epilog="Example:\n  tidemill report model --name clicks --out report.html",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("subject", metavar="MODEL|EXPERIMENT", help="A model's or export's folder, or a name")
    add("--out", default="report.html", metavar="FILE", help="(default: report.html)")
    add("--name", help="As it is published (default: as the experiment has)")
    add("--registry", metavar="REGISTRY", help="Where it is published (default: in the home)")
    add("--pipeline", metavar="PIPELINE.py", help="To draw (default: the experiment's)")
    add_store_options(parser)
    return parser


if __name__ == "__main__":
    arguments = _parser().parse_args()
    sys.exit(answer(lambda: _write(arguments), arguments.json))
