"""The same model behind FastAPI, as fast as Python readily goes: no validation, orjson, a dict from
value to row, NumPy for the FM, and ONNX Runtime for dense layers. `usual_app` has the same
scoring behind a handler in the style of FastAPI's tutorial.
"""

import os
import pickle

import numpy as np
import onnxruntime
import orjson
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel

with open(os.environ["MODEL"], "rb") as file:
    vocabularies, tables, bias, graph = pickle.load(file)
if graph:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options)
else:
    linear, factors = tables[""][:, 0], tables[""][:, 1:].copy()
    alone = linear - (factors * factors).sum(1) / 2
app, usual_app = FastAPI(), FastAPI()


def score_row(row):
    ids = np.array([vocabulary.get(row.get(name), 0) for name, vocabulary in vocabularies])
    if graph:
        inputs = {
            "vectors:wide": tables["wide"].take(ids, 0).sum(0, keepdims=True),
            "vectors:deep_sparse": tables["deep_sparse"].take(ids, 0).reshape(1, -1),
        }
        return float(session.run(None, inputs)[0][0])
    total = factors.take(ids, 0).sum(0)
    return float(1 / (1 + np.exp(-bias - alone.take(ids).sum() - total @ total / 2)))


@app.post("/v1/models/default/score")
async def score(request: Request):
    scores = [score_row(row) for row in orjson.loads(await request.body())["rows"]]
    return Response(orjson.dumps({"scores": scores, "version": "1"}), media_type="application/json")


class Body(BaseModel):
    rows: list[dict[str, str | int | None]]


@usual_app.post("/v1/models/default/score")
def score_as_usual(body: Body):
    return {"scores": [score_row(row) for row in body.rows], "version": "1"}
