import os

import pytest
import tidemill as tm
from backends import DATABASES, IN_MEMORY, SPARK, on
from pipeline_oracle import Pipeline

PIPELINES = int(os.environ.get("PIPELINES", "200"))


@on(*IN_MEMORY, *DATABASES, SPARK)
@pytest.mark.slow
def test_every_backend_gives_the_contracts_answer(backend):
    for seed in range(PIPELINES // 4 if backend.name == "spark" else PIPELINES):
        pipeline = Pipeline(seed)
        left = backend(pipeline.left) >> tm.arrange("id")
        right = backend(pipeline.right) >> tm.arrange("rid")
        try:
            pipeline.check(tm.collect(pipeline.run(left, right), "arrow"))
        except Exception as error:
            error.add_note(f"seed {seed}: " + "\n>> ".join(pipeline.text))
            raise
