"""`tidemill jobs`, which the executable hands over."""

import argparse
import sys
from typing import Any

from tidemill._engine import Error
from tidemill.commands import Arguments, Parser, Result, answer, defined_in
from tidemill.features.command import add_store_options, open_store
from tidemill.jobs.definitions import Job, RetrievalJob
from tidemill.jobs.manager import JobManager
from tidemill.tables.values import missing

_COMMANDS = {
    "list": ("Show every job's status", ""),
    "status": ("Show a job's status", "users-in"),
    "start": ("Start the jobs of a file, unless they are running", "jobs.py"),
    "update": ("Stop the jobs of a file, and start them as it now has them", "jobs.py users-in"),
    "stop": ("Stop a job, and wait until it has ended", "users-in"),
    "restart": ("Stop a job and start it again", "users-in"),
}


def _line(job: dict[str, Any]) -> str:
    attempt = f"attempt {job['attempt']}" if (job.get("attempt") or 0) > 1 else ""
    facts = [job.get(name) for name in ("name", "state", "kind", "runner", "external_id")]
    return "  ".join(filter(None, [*facts, attempt, job.get("out"), job["message"]]))


def _or_problem(manager: JobManager, name: str) -> dict[str, Any]:
    try:
        return manager.status(name)
    except Error as error:
        return {"name": name, "state": None, "message": str(error)}


def _from_file(manager: JobManager, given: Arguments) -> list[dict[str, Any]]:
    jobs: dict[str, Job] = {}
    for job in defined_in(given.file, Job):
        if jobs.setdefault(job.name, job) is not job:
            raise Error(f"{given.file} has two jobs named {job.name!r}")
    if not jobs:
        raise Error(f"{given.file} has no variable that is an IngestionJob or a RetrievalJob")
    for name in set(given.names) - jobs.keys():
        raise missing("job", name, jobs)
    chosen = [jobs[name] for name in given.names or jobs]
    for job in chosen:
        getattr(manager, given.command)(job)
        if given.wait and isinstance(job, RetrievalJob):
            manager.wait(job.name)
    return [manager.status(job.name) for job in chosen]


def _run(given: Arguments) -> Result:
    manager = JobManager(open_store(given))
    if given.command in ("status", "stop", "restart"):
        job = getattr(manager, given.command)(given.name)
        return job, _line(job)
    if given.command == "list":
        jobs = [_or_problem(manager, name) for name in manager.names()]
    else:
        jobs = _from_file(manager, given)
    return {"jobs": jobs}, "\n".join(map(_line, jobs)) or "There are no jobs."


def _parser() -> Parser:
    style = {"formatter_class": argparse.RawDescriptionHelpFormatter}
    options: dict[str, Any] = style | {"epilog": "Example:\n  tidemill jobs start jobs.py"}
    parser = Parser(prog="tidemill jobs", description="Ingestion and retrieval as jobs.", **options)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, example) in _COMMANDS.items():
        options["epilog"] = f"Example:\n  tidemill jobs {name} {example}"
        command = commands.add_parser(name, help=summary, description=summary, **options)
        if name in ("start", "update"):
            command.add_argument("file", metavar="FILE.py")
            command.add_argument(
                "names", nargs="*", default=[], metavar="NAME", help="The default is all"
            )
            command.add_argument("--wait", action="store_true", help="Until each retrieval is done")
        elif name != "list":
            command.add_argument("name", metavar="NAME")
        add_store_options(command)
    return parser


if __name__ == "__main__":
    arguments = _parser().parse_args()
    sys.exit(answer(lambda: _run(arguments), arguments.json))
