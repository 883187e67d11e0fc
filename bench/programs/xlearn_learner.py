"""xLearn's FM or FFM: MODEL FILE DATA trains for one pass; with a SCORES file, it predicts."""

import os
import sys

import xlearn

# xLearn names its log after the user, and crashes if there is none.
os.environ.setdefault("USER", "bench")

kind, model_file, data, *scores = sys.argv[1:]
learner = xlearn.create_fm() if kind == "fm" else xlearn.create_ffm()
if scores:
    learner.setTest(data)
    learner.predict(model_file, scores[0])
else:
    learner.setTrain(data)
    learner.setQuiet()
    settings = {"task": "binary", "epoch": 1, "lr": 0.2, "lambda": 0.00002, "opt": "adagrad"}
    threads = len(os.sched_getaffinity(0))
    learner.fit({**settings, "k": 8 if kind == "fm" else 4, "nthread": threads}, model_file)
