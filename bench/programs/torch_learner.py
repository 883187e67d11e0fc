"""FM or FFM in PyTorch, with sparse gradients: the arguments are those of xlearn_learner.py."""

import sys

import numpy as np
import torch

kind, model_file, data, *scores = sys.argv[1:]
rows = torch.from_numpy(np.load(data))
fields = rows.shape[1] - 1


def logits(table, bias, ids):
    found = torch.nn.functional.embedding(ids, table, padding_idx=0, sparse=True)
    factors = found[..., 1:]
    if kind == "fm":
        pairs = (factors.sum(1).square() - factors.square().sum(1)).sum(1)
    else:
        grid = factors.reshape(len(ids), fields, fields, -1)
        pairs = (grid * grid.transpose(1, 2)).sum((1, 2, 3)) - grid.diagonal(0, 1, 2).square().sum(
            (1, 2)
        )
    return bias + found[..., 0].sum(1) + pairs / 2


if scores:
    saved = torch.load(model_file)
    with torch.no_grad():
        np.savetxt(
            scores[0], torch.cat([logits(*saved, b[:, 1:]) for b in rows.split(1024)]).numpy()
        )
else:
    table = torch.empty(int(rows.max()) + 1, 1 + (8 if kind == "fm" else 4 * fields))
    table.uniform_(-0.01, 0.01)[0] = 0
    parameters = [table.requires_grad_(), torch.zeros(1, requires_grad=True)]
    optimizer = torch.optim.Adagrad(parameters, lr=0.05, initial_accumulator_value=0.3)
    for batch in rows.split(4096 if kind == "fm" else 512):
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(
            logits(*parameters, batch[:, 1:]), batch[:, 0].float(), reduction="sum"
        ).backward()
        optimizer.step()
    torch.save(parameters, model_file)
