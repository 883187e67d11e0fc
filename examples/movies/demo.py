"""The whole loop on real ratings: events in, features, periods, publishing, serving, a report."""

import datetime as dt
import json
import os
import subprocess
import sys
from pathlib import Path

import movielens
import tidemill as tm

TIDEMILL = [sys.executable, "-m", "tidemill"]


def tidemill(arguments):
    print(f"\n$ tidemill {arguments}", flush=True)
    subprocess.run([*TIDEMILL, *arguments.split()], check=True)


os.chdir(Path(__file__).parent)
print(movielens.CREDIT)

# 1. Events. In production they arrive at `tidemill events serve`.
is_new = not Path("imported").exists()
if is_new:
    Path("events.jsonl").write_text("\n".join(map(json.dumps, movielens.events())))
    tidemill("events app new movies")
    tidemill("events import --app movies events.jsonl")
    tidemill("events clean engine.json --now 2016-10-17")
    Path("imported").touch()

# 2. Each year continues the model of the year before, and publishes it. See pipeline.py.
# With submit_online() and `experiments run --follow`, it would go on as the years end.
tm.experiment.Experiment(
    business_name="demo",
    experiment_name="movies",
    job_name="train",
    owner="demo",
    schedule_interval="@yearly",
    func="pipeline.py",
    start_date=dt.datetime(2009, 1, 1, tzinfo=dt.UTC),
    end_date=dt.datetime(2016, 1, 1, tzinfo=dt.UTC),
    extra_dag_conf={"retries": 0},
).submit_backfill()
# A model keeps its first features, so a changed pipeline starts from the first year again.
tidemill(f"experiments {'run' if is_new else 'rerun movies --from 2009-01-01'} --quiet")
tidemill("experiments list movies")

# 3. The server looks the features up, so a request has only ids.
registry = os.environ.get("MODEL_REGISTRY", ".tidemill/registry")
command = [*TIDEMILL, "serve", "--watch", registry, "--port", "0", "--json", "--quiet"]
with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
    try:
        user, ratings = "15", movielens.ratings
        seen = ratings.movie[ratings.user == user]
        unseen = ratings.movie[~ratings.movie.isin(seen)].value_counts().index[:1000]
        with tm.Client(json.loads(server.stdout.readline())["url"]) as client:
            answer = client.rank({"user": user}, [{"movie": m} for m in unseen], "movies", top=5)
    finally:
        server.terminate()
print(f"\nFor user {user}, version {answer['version']} ranks these first of {len(unseen):,}:")
for ranked in answer["ranking"]:
    print(f"  {ranked['score']:.3f}  {movielens.films.title[unseen[ranked['index']]]}")

# 4. How the model has fared.
tidemill("report movies")
print(f"It is in {Path.cwd()}, with the project.")
