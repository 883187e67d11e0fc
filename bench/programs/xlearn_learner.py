"""xLearn's FM or FFM: MODEL FILE DATA trains for one pass; with a SCORES file, it predicts."""

import os
import sys

import xlearn

# xLearn names its log after the user, and crashes if there is none.
os.environ.setdefault("USER", "bench")

kind, model_file, data, *scores = sys.argv[1:]
learner = xlearn.create_fm() if kind == "fm" else xlearn.create_ffm()
learner.disableNorm()
if scores:
    learner.setTest(data)
    learner.predict(model_file, scores[0])
else:
    learner.setTrain(data)
    learner.setQuiet()
    # The most accurate of the settings tried on this data.
    settings = {"task": "binary", "epoch": 1, "lr": 0.03 if kind == "fm" else 0.05, "init": 0.02}
    threads = len(os.sched_getaffinity(0))
    learner.fit({**settings, "k": 8 if kind == "fm" else 4, "nthread": threads}, model_file)
