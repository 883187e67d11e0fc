"""The process of one period: STORE NAME REVISION START [--is-ready]"""

import datetime as dt
import os
import sys
import time
import traceback

from tidemill._engine import Error
from tidemill.experiment import periods, pruning, work
from tidemill.experiment.ledger import Ledger, Record, schedule_of, submission_for
from tidemill.experiment.periods import Period, text_of
from tidemill.pipeline.config import without_secrets
from tidemill.training import schedule


def _cause(error: BaseException) -> str:
    text = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    return without_secrets(text)[:2000]


def _require_revision(ledger: Ledger, revision: int) -> Record:
    if (record := ledger.read())["revision"] != revision:
        raise Error("a rerun has taken this run's place")
    return record


def _perform(submission: Record, period: Period, is_catchup: bool, force: bool) -> None:
    if os.path.isdir(submission["folder"]):
        os.chdir(submission["folder"])
        sys.path.insert(0, submission["folder"])
        os.environ["TIDEMILL_HOME"] = submission["home"]
    try:
        work.perform(submission["work"], period, is_catchup, force)
    except SystemExit as end:
        if end.code:
            raise


def run_period(ledger: Ledger, revision: int, start: dt.datetime) -> None:
    record = _require_revision(ledger, revision)
    period, began = schedule_of(record).at(start), time.monotonic()
    if period.end > periods.now():
        raise Error(f"the period {period} has not ended")
    attempts = (ledger.outcome("tried", start) or {"attempts": 0})["attempts"] + 1
    submission, is_catchup = submission_for(record, period)
    facts = {"attempts": attempts, "started": text_of(periods.now()), "is_catchup": is_catchup}
    ledger.put("tried", start, facts | {"error": None})
    is_repeat = ledger.outcome("done", start) is not None
    schedule.current = scheduled = schedule.Scheduled(ledger.name, str(period), revision, is_repeat)
    try:
        # The last period of a rerun publishes, whatever is cached.
        _perform(submission, period, is_catchup, str(period) == record["catch_up_before"])
    except (Exception, SystemExit) as error:
        ledger.put("tried", start, facts | {"error": _cause(error)})
        raise
    _require_revision(ledger, revision)
    facts["seconds"] = round(time.monotonic() - began, 3)
    made = pruning.placed(scheduled.made)
    earlier = record["published_before"].get(str(period), [])
    made["published"] += [each for each in earlier if each not in made["published"]]
    ledger.put("done", start, facts | made)
    ledger.drop("tried", start)
    scheduled.finish()
    if record["keep"]:
        try:
            pruning.prune(ledger, record["keep"])
        except Error as error:
            print(f"tidemill: the period is done, but pruning failed: {error}", file=sys.stderr)


def main(store: str, name: str, revision: str, start: str, *flags: str) -> int:
    ledger, moment = Ledger(store, name), dt.datetime.fromisoformat(start).astimezone(dt.UTC)
    try:
        if "--is-ready" in flags:
            record = ledger.read()
            return int(ledger.awaited(record, schedule_of(record).at(moment)) is not None)
        with ledger.locked("periods", None, shared=True):
            run_period(ledger, int(revision), moment)
    except Error as error:
        print(f"tidemill: {_cause(error)}", file=sys.stderr)
        return 1
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if not f.filename.startswith(os.path.dirname(__file__))]
        print(*traceback.format_list(own), _cause(error), sep="", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
