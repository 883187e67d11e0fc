"""Operators, layers and updaters against plain PyTorch."""

import copy
import gc
import io
import itertools
import pickle
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tidemill as ma
import torch
from modules import fit, small
from torch.testing import assert_close

FEATURES = ["a", "b", "c@a", "x#y"]
OPERATORS = [ma.EmbeddingSumConcat, ma.EmbeddingRangeSum, ma.EmbeddingLookup]
VALUES = [str(number) for number in range(5)]
# Every key, as the row that has it alone.
KEYS = [
    *((("a", value),) for value in VALUES),
    *((("b", value),) for value in VALUES),
    *((("x", x), ("y", y)) for x, y in itertools.product(VALUES, VALUES)),
]


def table_of(rows):
    lists = pa.list_(pa.string())
    return pa.table({name: pa.array([row.get(name) for row in rows], lists) for name in "abcxy"})


def random_rows(count, most_values, seed):
    random = np.random.default_rng(seed)
    return [
        {name: random.choice(VALUES, random.integers(most_values + 1)).tolist() for name in "abcxy"}
        for _ in range(count)
    ]


def weights_of(operator):
    """Adds every key, and gives their vectors in the order of KEYS."""
    out = operator(table_of([{column: [value] for column, value in key} for key in KEYS]))
    out = out[0] if isinstance(out, tuple) else out
    return out.detach().view(len(KEYS), -1, operator.embedding_size).sum(1)


def bags_of(rows):
    """For each row and feature, places in KEYS."""
    for row in rows:
        for column, alias in ("aa", "bb", "ca"):
            yield [KEYS.index(((alias, value),)) for value in row[column]]
        yield [KEYS.index((("x", x), ("y", y))) for x in row["x"] for y in row["y"]]


def plain(kind, bag, rows):
    bags = list(bags_of(rows))
    ids = torch.tensor([place for places in bags for place in places])
    offsets = torch.tensor([0, *itertools.accumulate(map(len, bags))])[:-1]
    if kind is ma.EmbeddingLookup:
        return bag(ids, torch.arange(len(ids))), offsets
    if kind is ma.EmbeddingRangeSum:
        return bag(ids, offsets[:: len(FEATURES)]), None
    return bag(ids, offsets).view(len(rows), -1), None


@pytest.mark.parametrize("most_values", [1, 3])
@pytest.mark.parametrize("size", [1, 16, 19])
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("kind", OPERATORS)
def test_outputs_and_gradients_equal_embedding_bag(kind, mode, size, most_values):
    torch.manual_seed(1)
    operator = kind(
        size, features=FEATURES, embedding_bag_mode=mode, updater=ma.SGDTensorUpdater(1)
    )
    before = weights_of(operator)
    assert before.abs().min() > 0
    bag = torch.nn.EmbeddingBag.from_pretrained(before.clone(), freeze=False, mode=mode)
    rows = random_rows(900, most_values, 0)
    expected, offsets = plain(kind, bag, rows)
    out = operator(table_of(rows))
    if kind is ma.EmbeddingLookup:
        out, our_offsets = out
        assert torch.equal(our_offsets, offsets)
    assert_close(out, expected)

    gradient = torch.randn_like(out)
    out.backward(gradient)
    expected.backward(gradient)
    assert_close(before - weights_of(operator), bag.weight.grad, atol=2e-4, rtol=1e-4)
    assert operator.key_count == len(KEYS)


def sgd(w, g, state):
    return w - 0.1 * g


def adagrad(w, g, state, eps=0.0, l2=0.0):
    g = g + l2 * w
    state["s"] = state.get("s", 0) + g * g
    return torch.where(state["s"] + eps > 0, w - 0.1 * g / (state["s"] + eps).sqrt(), w)


def adam(w, g, state):
    state["m"] = 0.9 * state.get("m", 0) + 0.1 * g
    state["v"] = 0.999 * state.get("v", 0) + 0.001 * g * g
    return w - 0.1 * state["m"] / (state["v"].sqrt() + 1e-8)


def ftrl(w, g, state):
    l1, l2, alpha, beta = 1, 120, 0.5, 1
    n = state.get("n", torch.zeros_like(w))
    state["n"] = n + g * g
    z = state["z"] = state.get("z", 0) + g - (state["n"].sqrt() - n.sqrt()) / alpha * w
    return torch.where(
        z.abs() <= l1, 0, -(z - z.sign() * l1) / ((beta + state["n"].sqrt()) / alpha + l2)
    )


RULES = [
    (ma.SGDTensorUpdater(0.1), sgd),
    (ma.AdaGradTensorUpdater(0.1), adagrad),
    (ma.AdaGradTensorUpdater(0.1, 0.5, 0.2), lambda *step: adagrad(*step, eps=0.5, l2=0.2)),
    (ma.AdamTensorUpdater(0.1), adam),
    (ma.FTRLTensorUpdater(), ftrl),
    (ma.EMATensorUpdater(), lambda w, g, state: 0.9 * w + 0.1 * g),
]


def gradients(shape):
    torch.manual_seed(2)
    return [torch.randn(shape) * (torch.rand(shape) < 0.7) * 2 for _ in range(5)]


@pytest.mark.parametrize(("updater", "formula"), RULES, ids=[str(rule[0]) for rule in RULES])
def test_an_embedding_steps_by_its_formula_once_for_all_uses_of_a_key(updater, formula):
    operator = ma.EmbeddingSumConcat(21, features=["a"], updater=updater)
    once, twice = {"a": ["k", "other"]}, {"a": ["k", "k"]}
    expected, state = operator(once).detach()[0].double(), {}
    for step, g in enumerate(gradients((3, 21))):
        loss = (operator(twice) * g[:2]).sum()
        if step % 2:
            loss = loss + (operator(once)[0] * g[2]).sum()
        loss.backward()
        expected = formula(expected, g[: 2 + step % 2].sum(0).double(), state)
        assert_close(operator(once)[0], expected.float(), atol=1e-5, rtol=1e-4)


class Given(torch.nn.Module):
    """Each step's gradient is the next of `steps`."""

    def __init__(self, weight, steps):
        super().__init__()
        self.cast = ma.Cast(["x"])
        self.weight = torch.nn.Parameter(weight)
        self.steps = iter(steps)

    def forward(self, x):
        return torch.full([len(x)], 0.5)

    def loss(self, predictions, labels):
        return (self.weight * next(self.steps)).sum()


# The last two go through a copy in host memory, as a parameter on a GPU does.
@pytest.mark.parametrize(
    "form", [torch.clone, torch.Tensor.double, lambda w: w.t().contiguous().t()]
)
@pytest.mark.parametrize(("updater", "formula"), RULES, ids=[str(rule[0]) for rule in RULES])
def test_a_dense_parameter_steps_in_place_by_its_formula(updater, formula, form):
    steps = gradients((130, 131))
    expected, state = torch.randn(130, 131), {}
    module = Given(form(expected), steps)
    address = module.weight.data_ptr()
    rows = pa.table({"click": [0, 1] * 5, "x": [0] * 10})
    fit(rows, module, updater=updater, loss_function=module.loss, batch_size=2, threads=2)
    for g in steps:
        expected = formula(expected.double(), g.double(), state)
    assert_close(module.weight.detach().double(), expected, atol=5e-5, rtol=1e-4)
    assert module.weight.data_ptr() == address


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((300, 37), torch.float32), ((300, 37), torch.float64), ((9, 5, 37), torch.float32)],
)
def test_normalization_follows_its_formula(shape, dtype):
    torch.manual_seed(0)
    layer = ma.nn.Normalization(37, eps=0.01, momentum=0.2).to(dtype)
    torch.nn.init.normal_(layer.weight)
    torch.nn.init.normal_(layer.bias)
    mean, var = torch.zeros(37, dtype=dtype), torch.ones(37, dtype=dtype)
    for _ in range(3):
        x = (torch.randn(shape, dtype=dtype) * 3 + 1).requires_grad_()
        inputs, g = (x, layer.weight, layer.bias), torch.randn_like(x)
        expected = layer.weight * (x - mean) / (var + 0.01).sqrt() + layer.bias
        out = layer(x)
        assert_close(out, expected)
        assert_close(layer.running_mean, mean)
        grads = (torch.autograd.grad(y, inputs, g) for y in (out, expected))
        assert_close(*grads, atol=1e-3, rtol=1e-4)
        rows = x.detach().view(-1, 37)
        mean, var = 0.8 * mean + 0.2 * rows.mean(0), 0.8 * var + 0.2 * ((rows - mean) ** 2).mean(0)
        assert_close((layer.running_mean, layer.running_var), (mean, var))
    layer.eval()(x).sum().backward()
    assert_close(layer.running_mean, mean)


@pytest.mark.parametrize(("batch_size", "offset"), [(50, 0), (1000, 0), (1000, 1e6)])
def test_the_estimator_equals_a_transcription_in_plain_pytorch(clicks, batch_size, offset):
    """At the larger batch it folds the normalisation, and may multiply through oneDNN."""
    clicks = clicks.assign(price=clicks.price.round() + offset)

    class Ours(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.sparse = ma.EmbeddingSumConcat(32, features=["user", "item"])
            self.price = ma.Cast("price")
            layers = torch.nn.Linear(65, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1)
            self.dense = torch.nn.Sequential(ma.nn.Normalization(65), *layers, torch.nn.Sigmoid())
            self.dense[0].running_mean[-1] = offset

        def forward(self, x):
            return self.dense(torch.cat([self.sparse(x), self.price(x)], 1))

    torch.manual_seed(0)
    ours = Ours()
    codes = [pd.factorize(clicks[column])[0] for column in ("user", "item")]
    ids = torch.tensor(np.stack([codes[0], codes[1] + 200], 1))
    table = torch.zeros(250, 32).index_put([ids], ours.sparse(clicks).detach().view(-1, 2, 32))
    gamma, beta, mean, var = (t.clone() for t in ours.dense[0].state_dict().values())
    rest = copy.deepcopy(ours.dense[1:])
    parameters = [p.requires_grad_() for p in (table, gamma, beta, *rest.parameters())]
    price, labels = (torch.tensor(clicks[[c]].to_numpy()).float() for c in ("price", "click"))

    def forward(rows):
        x = torch.cat([table[ids[rows]].flatten(1), price[rows]], 1)
        return x.detach(), rest(gamma * (x - mean) / (var + 1e-5).sqrt() + beta)

    for rows in torch.arange(len(clicks)).split(batch_size):
        x, predictions = forward(rows)
        loss = torch.nn.functional.binary_cross_entropy(predictions, labels[rows])
        for parameter, g in zip(parameters, torch.autograd.grad(loss, parameters), strict=True):
            parameter.data -= 0.1 * g
        var = 0.9 * var + 0.1 * ((x - mean) ** 2).mean(0)
        mean = mean + 0.1 * (x - mean).mean(0)
    model = fit(clicks, ours, updater=ma.SGDTensorUpdater(0.1), batch_size=batch_size, threads=2)
    np.testing.assert_allclose(model.predict(clicks), forward(...)[1].detach()[:, 0], atol=2e-5)
    assert not any("forward" in vars(part) for part in ours.modules())


def test_fast_linear_layers_equal_pytorchs_also_in_second_derivatives():
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(300, 200), torch.randn(4, 30, 300, requires_grad=True)

    def derivatives():
        out = layer(x).tanh()
        first = torch.autograd.grad(out.sum(), (x, *layer.parameters()), retain_graph=True)
        (again,) = torch.autograd.grad(out.sum(), x, create_graph=True)
        return out, first, torch.autograd.grad(again.square().sum(), layer.weight)

    expected = derivatives()
    with ma.fast_linear(layer):
        assert_close(derivatives(), expected, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_an_unknown_key_reads_as_zeros_and_is_not_stored(mode):
    first = ma.NormalTensorInitializer(-4, 0)
    operator = ma.EmbeddingSumConcat(2, features=["a"], initializer=first, embedding_bag_mode=mode)
    operator({"a": ["known"]})
    rows = {"a": [["known"], ["new"], ["known", "new"], []]}
    both = {"sum": -4, "mean": -2, "max": 0}[mode]
    with torch.no_grad():
        assert operator(rows)[:, 0].tolist() == [-4, 0, both, 0]
    assert operator.eval()(rows)[:, 0].tolist() == [-4, 0, both, 0]
    assert operator.key_count == 1


@pytest.mark.parametrize(
    ("initializer", "mean", "deviation"),
    [
        (None, 0, 1),
        (ma.DefaultTensorInitializer(), 0, 1),
        (ma.NormalTensorInitializer(mean=2, var=0.01), 2, 0.01),
        (ma.ZeroTensorInitializer(), 0, 0),
        (ma.OneTensorInitializer(), 1, 0),
        (ma.XavierTensorInitializer(), 0, (2 / 50) ** 0.5),
    ],
)
def test_initializers(initializer, mean, deviation):
    operator = ma.EmbeddingSumConcat(49, features=["a"])
    operator.initializer = initializer
    values = operator({"a": np.arange(2000)}).detach()
    assert values.mean() == pytest.approx(mean, abs=0.02 * deviation)
    assert values.std() == pytest.approx(deviation, rel=0.02)


def test_schema_files_name_the_columns_and_the_features():
    Path("names.txt").write_text("# columns\r\n0 click\r\n1 raw@user\r\n\r\n3 tags\r\n")
    Path("schema.txt").write_text("user\n# not a feature\n user # tags \n")
    Path("rows.tsv").write_text("1\t5\tunused\ta|b\n0\t5.0\tunused\tb\x01 a\n")
    operator = ma.EmbeddingSumConcat(4, "names.txt", "schema.txt", "|")
    assert operator.feature_count == 2
    out = operator("rows.tsv")
    assert_close(out[0], out[1])
    assert_close(operator({"user": [5], "tags": [["a", "b"]]})[0], out[0])
    assert operator.key_count == 3
    with pytest.raises(ma.Error, match=r"'item' is not among the names in names\.txt"):
        ma.EmbeddingSumConcat(4, "names.txt", features=["item"])


def test_cast_reads_numbers_however_they_arrive():
    rows = {"text": ["1.5", "", "NA"], "whole": [2**40 + 1, None, 3], "flag": [True, False, None]}
    cast = ma.Cast(["whole", "text"], dtype=torch.float64, missing=-1)
    assert cast(rows).tolist() == [[2**40 + 1, 1.5], [-1, -1], [3, -1]]
    assert ma.Cast("flag")(rows).tolist() == [[1], [0], [0]]
    with pytest.raises(ma.Error, match=r"row 2: Cast reads column .text., but .a. is not"):
        ma.Cast("text")({"text": ["1", "a"]})


@pytest.mark.slow
def test_a_loop_of_ones_own_trains_and_can_be_saved(clicks):
    module = small()
    module.wide.updater = ma.AdaGradTensorUpdater(0.1)
    optimizer = torch.optim.Adam(module.parameters(), 0.01)
    for batch in ma.read_batches("clicks.csv", module, label="click", batch_size=64, shuffle=True):
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy(module(batch), batch.labels).backward()
        optimizer.step()
    model = ma.PyTorchModel(module=module, input_label_column_name="click")
    assert model.evaluate(clicks)["auc"] > 0.75
    assert module.training
    model.save("model")
    expected = module.eval()(clicks).detach()[:, 0]
    np.testing.assert_allclose(ma.load("model", small(1)).predict(clicks), expected, atol=1e-6)
    assert fit(clicks, module).report["run"] == 1


def test_an_operator_without_an_updater_says_so_unless_frozen():
    operator = ma.EmbeddingRangeSum(2, features=["a"])
    with pytest.raises(ma.Error, match="has no updater"):
        operator({"a": [1]}).sum().backward()
    assert not operator.requires_grad_(False)({"a": [1]}).requires_grad


def test_batches_can_be_abandoned_and_report_bad_rows_in_their_turn(clicks):
    def stream():
        rows = pa.record_batch({"a": np.arange(1000)})
        return pa.RecordBatchReader.from_batches(rows.schema, itertools.repeat(rows))

    batches = ma.read_batches(stream(), ma.Cast("a"), batch_size=10)
    assert len(next(batches)) == 10
    del batches
    clicks.assign(click=clicks.click.mask(clicks.index == 5000, 7)).to_csv("bad.csv", index=False)
    with pytest.raises(ma.Error, match=r"bad\.csv, line 5002: the label"):
        list(ma.read_batches("bad.csv", ma.Cast("price"), label="click"))


def test_copies_and_state_dicts_hold_the_tables(clicks):
    module = fit(clicks).module.eval()
    file = io.BytesIO()
    torch.save(module.state_dict(), file)
    loaded = small(1).eval()
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    expected = module(clicks)
    others = loaded, copy.deepcopy(module), pickle.loads(pickle.dumps(module))
    for other in others:
        assert torch.equal(other(clicks), expected)
    continued = [fit(clicks, other).predict(clicks) for other in others]
    assert np.array_equal(continued[0], continued[1])
    assert torch.equal(module(clicks), expected)
    with pytest.raises(ma.Error, match="other features"):
        small(features=["item", "user", "slot", "price"]).load_state_dict(module.state_dict())


def test_a_trained_module_is_freed(clicks):
    module = small()
    fit(clicks, module, loss_function=lambda p, y, m=module: (p - y).square().mean()).predict(
        clicks
    )
    references = (
        weakref.ref(module),
        weakref.ref(module.sparse),
        weakref.ref(module.dense[1].weight),
    )
    del module
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_an_operator_follows_its_module_to_another_type_and_goes_on_learning():
    operator = ma.EmbeddingRangeSum(
        1, features=["a"], updater=ma.SGDTensorUpdater(1), initializer=ma.ZeroTensorInitializer()
    )
    for dtype in (torch.float32, torch.float64):
        operator.to(dtype)({"a": [1]}).sum().backward()
    assert_close(operator({"a": [1]}), torch.tensor([[-2.0]], dtype=torch.float64))
