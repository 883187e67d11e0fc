"""Runs the benchmarks: python -m bench [SUITE...]"""

import argparse
import subprocess
import sys
from pathlib import Path

from bench import (
    events,
    expressions,
    features,
    memory,
    networks,
    online,
    pipelines,
    serving,
    shapes,
    spark_jobs,
    spark_training,
    sweep,
    training,
)
from bench.harness import Settings

# Each suite prints its figures, and returns whether its answers were right.
SUITES = {
    "lr": training.logistic_regression,
    "fm": training.factorization_machine,
    "ffm": training.field_aware_machine,
    "predict": training.prediction,
    "inputs": training.inputs,
    "shapes": shapes.shapes,
    "towers": networks.towers,
    "large-tower": networks.large_tower,
    "memory": memory.memory,
    "score": serving.single_rows,
    "rank": serving.ranking,
    "start": serving.start,
    "grouped": expressions.grouped_mutate,
    "window": expressions.time_window,
    "asof": expressions.asof_join,
    "verbs": expressions.verbs,
    "small-verbs": expressions.small_verbs,
    "ingest": events.ingestion,
    "clean": events.cleaning,
    "event-jobs": events.other_jobs,
    "retrieval": features.retrieval,
    "feast-retrieval": features.against_feast,
    "small-commits": features.small_commits,
    "online": online.online,
    "kafka": online.kafka_to_delta,
    "limited-retrieval": features.limited_retrieval,
    "convert": pipelines.conversion,
    "idle-pipeline": pipelines.nothing_to_do,
    "pipeline-shapes": pipelines.shapes,
    "spark-retrieval": spark_jobs.retrieval,
    "spark-ingestion": spark_jobs.ingestion,
    "spark-training": spark_training.rate,
    "spark-costs": spark_training.costs,
    "sweep": sweep.sweep,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", type=Path, default=Path("build/bench"))
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    settings = Settings(arguments.folder.resolve(), arguments.rows, arguments.rounds)
    if len(arguments.suites) == 1:
        sys.exit(None if SUITES[arguments.suites[0]](settings) else "Wrong answers")
    # A process for each, so that none inherits another's Spark session or memory.
    options = [f"--{name}={value}" for name, value in vars(settings).items()]
    failed = [
        name
        for name in arguments.suites or SUITES
        if subprocess.call([sys.executable, "-m", "bench", name, *options])
    ]
    if failed:
        sys.exit(f"\nThese failed or had wrong answers: {', '.join(failed)}")


main()
