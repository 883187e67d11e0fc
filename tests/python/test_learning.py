import math
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tidemill as tm
from clicks import make_clicks, make_pairs, sigmoid

MODELS = ("lr", "fm", "ffm")


def plain_ftrl(frame, weights):
    """McMahan et al.'s Algorithm 1 with alpha 0.07. Returns the scores before and after."""
    z, n = defaultdict(float), defaultdict(float)
    rows = [
        ["bias", *((c, v) for c, v in row.items() if pd.notna(v))]
        for row in frame.drop(columns="click").to_dict("records")
    ]

    def weight(key):
        return -z[key] / ((0.1 + math.sqrt(n[key])) / 0.07 + 1)

    before = []
    for keys, label, row_weight in zip(rows, frame.click, weights, strict=True):
        before.append(sigmoid(sum(map(weight, keys))))
        gradient = (before[-1] - label) * row_weight
        for key in keys:
            z[key] += gradient - (
                math.sqrt(n[key] + gradient**2) - math.sqrt(n[key])
            ) / 0.07 * weight(key)
            n[key] += gradient**2
    return np.array(before), np.array([sum(map(weight, keys)) for keys in rows])


def test_logistic_regression_is_weighted_ftrl_row_by_row(clicks):
    from sklearn.metrics import log_loss, roc_auc_score

    frame = clicks.drop(columns="price")
    weights = np.random.default_rng(0).choice([0, 0.5, 1, 3], len(frame))
    before, logits = plain_ftrl(frame, weights)
    model = tm.train(frame.assign(w=weights), "click", weight="w", updater="ftrl:alpha=0.07")
    expected = sigmoid(logits + model.inspect()["bias_correction"])
    np.testing.assert_allclose(model.predict(frame), expected, atol=1e-5)
    progressive = model.report["progressive"]
    assert progressive["auc"] == pytest.approx(
        roc_auc_score(frame.click, before, sample_weight=weights), abs=1e-5
    )
    assert progressive["log_loss"] == pytest.approx(
        log_loss(frame.click, before, sample_weight=weights), abs=1e-5
    )


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("numeric", "bar"), [(0, 0.748), (13, 0.755)])
def test_defaults_on_criteo(model, numeric, bar, public_data):
    folder = public_data / "criteo"
    test = tm.train(
        folder / "train.tsv.gz",
        "label",
        model=model,
        test=folder / "test.tsv.gz",
        column_names=folder / "column_name_demo.txt",
        numeric=[f"integer_feature_{n + 1}" for n in range(numeric)],
    ).report["test"]
    assert test["auc"] >= bar
    assert 0.9 < test["calibration"] < 1.1


@pytest.mark.parametrize("model", MODELS)
def test_defaults_on_avazu(model, public_data):
    folder = public_data / "avazu"
    test = tm.train(
        folder / "train.csv.gz", "click", model=model, test=folder / "test.csv.gz"
    ).report["test"]
    assert test["auc"] >= 0.733
    assert 0.9 < test["calibration"] < 1.1


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("seed", range(3))
def test_down_sampling_stays_calibrated_on_real_clicks(model, seed, public_data):
    names = public_data / "criteo" / "column_name_demo.txt"
    for pattern, options in (
        ("criteo/{}.tsv.gz", {"label": "label", "column_names": names}),
        ("avazu/{}.csv.gz", {"label": "click"}),
    ):
        train, test = (public_data / pattern.format(part) for part in ("train", "test"))
        report = tm.train(
            train, test=test, model=model, negative_rate=0.2, seed=seed, **options
        ).report
        assert 0.9 < report["test"]["calibration"] < 1.1


def test_defaults_suit_two_features_too(public_data):
    path = public_data / "movietweetings" / "ratings.dat.gz"
    names = ["user", "movie", "rating", "time"]
    rows = pd.read_csv(path, sep="::", engine="python", names=names, dtype={"movie": str})
    rows = rows.sort_values("time", kind="stable").assign(liked=lambda f: f.rating >= 8)
    model = tm.train(rows[:80_000], "liked", ignore="rating", test=rows[80_000:])
    assert model.report["test"]["auc"] > 0.76


def test_default_rates_follow_the_keys_in_a_row():
    for values, alpha in ((1, 0.4), (10, 0.1), (100, 0.07)):
        frame = pd.DataFrame({"click": [0, 1], "tags": "\x01".join(map(str, range(values)))})
        assert tm.train(frame, "click").inspect()["updater"].startswith(f"ftrl:alpha={alpha},")


def test_the_level_of_the_scores_does_not_depend_on_the_last_few_labels():
    frame = make_clicks(10_000).assign(**{f"constant{n}": 1 for n in range(15)})
    means = [
        tm.train(frame[:rows], "click").predict(frame).mean() for rows in range(8000, 10_000, 100)
    ]
    assert np.std(means) / np.mean(means) < 0.03


@pytest.mark.slow
def test_fm_and_ffm_find_planted_pairs():
    train, test = make_pairs(1_000_000, seed=1), make_pairs(50_000, seed=2)
    auc = {m: tm.train(train, "click", model=m, test=test).report["test"]["auc"] for m in MODELS}
    assert min(auc["fm"], auc["ffm"]) >= auc["lr"] + 0.01


@pytest.mark.parametrize("updater", ["ftrl", "adagrad", "adam", "sgd"])
def test_every_updater_learns_with_its_defaults(updater):
    train, test = make_clicks(50_000), make_clicks(5000, seed=1)
    model = tm.train(train, "click", model="fm", updater=updater, factor_updater=updater)
    assert model.evaluate(test, baseline=tm.train(train, "click"))["difference"]["auc"] > -0.01


def test_declared_and_changing_sampling_rates_are_corrected():
    full, later, test = (make_clicks(60_000, seed) for seed in range(3))
    sampled = full[(full.click == 1) | (np.random.default_rng(0).random(len(full)) < 0.1)]
    assert tm.train(sampled, "click").evaluate(test)["calibration"] > 2
    model = tm.train(sampled, "click", sampled_at=0.1, out="model")
    assert model.report["progressive"]["calibration"] == pytest.approx(1, abs=0.1)
    assert tm.load("model").predict(test).mean() == pytest.approx(test.click.mean(), rel=0.1)
    assert model.evaluate(sampled, sampled_at=0.1)["calibration"] == pytest.approx(1, abs=0.1)
    with pytest.raises(tm.Error, match="give sampled_at for this data too"):
        tm.train(later, from_="model")
    for options in ({"sampled_at": 1}, {"negative_rate": 0.5}):
        assert tm.train(later, from_="model", **options).evaluate(test)[
            "calibration"
        ] == pytest.approx(1, abs=0.1)


def table_bytes(folder):
    return [path.read_bytes() for path in sorted(Path(folder).glob("*/table-*.bin"))]


@pytest.mark.parametrize("model", MODELS)
def test_one_thread_repeats_bit_for_bit(model, cli, clicks):
    for out, seed in (("a", 1), ("b", 1), ("c", 2)):
        cli(
            "train",
            "clicks.csv",
            "--label",
            "click",
            "--model",
            model,
            "--threads",
            1,
            "--negative-rate",
            0.5,
            "--seed",
            seed,
            "--out",
            out,
        )
    assert table_bytes("a") == table_bytes("b") != table_bytes("c")


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"negative_rate": 0.3},
        {"min_count": 20},
        {"updater": "adam"},
        {"min_count": 20, "combine_schema": ["item@id", "slot@id", "price@id", "user#slot"]},
    ],
    ids=str,
)
def test_a_resumed_run_equals_an_unbroken_one(model, options):
    frame = make_clicks(40_000)
    frame["price"] = frame.price.astype(int)
    settings = {"label": "click", "model": model, "threads": 1, **options}
    tm.train(frame[:31_111], out="model", **settings)
    tm.train(frame[31_111:38_000], from_="model", out="model", threads=1)
    tm.train(frame[38_000:], from_="model", out="model", threads=1)
    assert np.array_equal(
        tm.load("model").predict(frame), tm.train(frame, **settings).predict(frame)
    )


@pytest.mark.parametrize(
    "options", [{}, {"min_count": 3, "negative_rate": 0.5}, {"max_memory": "1MB"}], ids=str
)
def test_logistic_regression_is_the_same_on_any_number_of_threads(options):
    frame = make_clicks(200_000).assign(visit=lambda f: f.index // 4)
    one, many = (tm.train(frame, "click", threads=n, **options).predict(frame) for n in (1, 7))
    assert np.array_equal(one, many)


def test_epochs_repeat_the_data(clicks):
    thrice = tm.train(pd.concat([clicks] * 3), "click").predict(clicks)
    assert np.array_equal(tm.train("clicks.csv", "click", epochs=3).predict(clicks), thrice)


def test_crosses_learn_what_single_columns_cannot_and_aliases_share_keys():
    a, b = np.random.default_rng(0).integers(0, 2, (2, 2000))
    frame = pd.DataFrame({"click": a ^ b, "a": a, "b": b})
    assert tm.train(frame, "click", combine_schema=["a#b"]).evaluate(frame)["auc"] == 1
    shared = tm.train(frame.assign(click=a), "click", combine_schema=["a@x", "b@x"])
    assert shared.inspect()["keys"] == 2
    assert len(set(shared.predict(pd.DataFrame({"a": [1, None], "b": [None, 1]})))) == 1


def test_a_huge_cross_is_capped_and_the_run_says_so(capfd):
    many = "\x01".join(map(str, range(2000)))
    model = tm.train(
        pd.DataFrame({"click": [1], "a": many, "b": many}), "click", combine_schema=["a#b#a"]
    )
    assert model.inspect()["keys"] == 1000
    assert "The cross a#b#a kept only its first 1000 keys in 1 rows" in capfd.readouterr().err


def known(model, *ids):
    return [
        model.evaluate(pd.DataFrame({"click": [1], "id": [i]}))["features"][0]["unseen"] == 0
        for i in ids
    ]


def test_a_key_lives_for_max_feature_age_runs_after_its_last():
    def run(ids, **options):
        return tm.train(pd.DataFrame({"click": 1, "id": ids}), "click", out="model", **options)

    run(["once", "twice"], max_feature_age=2)
    assert known(run(["twice"], from_="model"), "once", "twice") == [True, True]
    assert known(run(["other"], from_="model"), "once", "twice") == [True, True]
    fourth = run(["other"], from_="model")
    assert known(fourth, "once", "twice") == [False, True]
    assert fourth.report["keys_expired"] == 1
    assert known(run(["new"], from_="model", max_feature_age=0), "twice", "other", "new") == [
        False,
        False,
        True,
    ]


def test_min_count_admits_a_key_across_runs():
    tm.train(pd.DataFrame({"click": 1, "id": list("aaabbc")}), "click", min_count=3, out="model")
    assert known(tm.load("model"), "a", "b", "c") == [True, False, False]
    assert known(
        tm.train(pd.DataFrame({"click": 1, "id": list("bc")}), from_="model"), "b", "c"
    ) == [True, False]


@pytest.mark.parametrize("model", ["lr", "ffm"])
def test_a_memory_cap_evicts_the_stalest_keys_and_says_so(model, capfd):
    frame = pd.DataFrame({"click": np.arange(400_000) % 2, "id": np.arange(400_000), "slot": 1})
    capped = tm.train(frame, "click", model=model, max_memory="4MB", threads=6)
    assert 2e6 < capped.inspect()["bytes"] <= 4e6
    assert capped.report["keys_evicted"] + capped.report["keys"] == 400_001
    unseen = [
        capped.evaluate(part)["features"][0]["unseen"] for part in (frame[:100_000], frame[-1000:])
    ]
    assert unseen[0] == 1
    assert unseen[1] < 1
    assert "stalest keys to stay under 4.0 MB" in capfd.readouterr().err


def test_each_run_records_missing_and_unseen_values():
    tm.train(pd.DataFrame({"click": 1, "id": ["a", "b", "a", None]}), "click", out="model")
    tm.train(
        pd.DataFrame({"click": 0, "id": ["a\x01b\x01c", "a", "none", ""]}),
        from_="model",
        out="model",
    )
    shares = [
        (f["missing"], f["unseen"])
        for run in tm.load("model").inspect()["runs"]
        for f in run["features"]
    ]
    assert shares == [(0.25, 2 / 3), (0.5, 0.25)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "deep"}, "model must be lr, fm or ffm"),
        ({"negative_rate": 0}, "negative_rate must be"),
        ({"negative_rate": 0.5, "sampled_at": 0.5}, "not both"),
        ({"epochs": 0}, "epochs must be"),
        ({"threads": -1}, "threads must be"),
        ({"factors": 4}, "factors is for the fm and ffm"),
        ({"max_memory": "lots"}, "'lots' is not a size"),
        ({"max_memory": "10kB"}, "one batch of these rows needs"),
        ({"updater": "ema"}, "cannot train"),
        ({"numeric": ["cost"]}, "no column 'cost'"),
        ({"ignore": ["cost"]}, "no column 'cost'"),
        ({"weight": "user"}, "row 1: the weight in column 'user' is 'u"),
        ({"numeric": ["user"]}, "row 1: column 'user' is numeric"),
        ({"combine_schema": ["user#cost"]}, "no column 'cost'"),
        ({"combine_schema": ["user#click"]}, "the label 'click' cannot also be a feature"),
        ({"model": "fm", "factor_updater": "sgd:learning_rate=1e6"}, r"row \d+: training diverged"),
        ({"from_": "model", "model": "fm"}, "keeps its kind: it has lr, not fm"),
        ({"from_": "model", "updater": "adam"}, "keeps its updater"),
        ({"from_": "model", "numeric": ["slot"]}, "keeps its features"),
        ({"from_": "model", "combine_schema": ["user"]}, "keeps its features"),
    ],
    ids=str,
)
def test_a_bad_setting_is_named_and_the_old_model_stays(options, message, clicks):
    before = tm.train(clicks, "click", out="model").predict(clicks)
    with pytest.raises(tm.Error, match=message):
        tm.train(clicks, "click", out="model", **options)
    assert np.array_equal(tm.load("model").predict(clicks), before)
