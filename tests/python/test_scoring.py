import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tidemill as tm
from clicks import make_clicks
from sklearn.metrics import log_loss, ndcg_score, roc_auc_score


@pytest.fixture
def model(clicks):
    return tm.train(clicks, "click", out="model")


def oracle(rows, weights=None):
    return {
        "rows": len(rows),
        "auc": roc_auc_score(rows.click, rows.score, sample_weight=weights),
        "log_loss": log_loss(rows.click, rows.score, sample_weight=weights),
        "calibration": np.average(rows.score, weights=weights)
        / np.average(rows.click, weights=weights),
    }


def assert_reports(report, expected):
    assert {name: report[name] for name in expected} == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize("rows", [3000, 200_000])
def test_metrics_equal_scikit_learns(rows, model):
    test = make_clicks(rows, seed=1).assign(score=model.predict, w=lambda f: 1 + f.index % 3)
    assert_reports(model.evaluate(test), oracle(test))
    assert_reports(model.evaluate(test, weight="w"), oracle(test, test.w))


@pytest.mark.slow
def test_slices_groups_and_a_baseline(cli, model, clicks):
    old = tm.train(clicks[:500], "click", ignore=["price", "user"], out="old")
    test = make_clicks(4000, seed=1)
    test.to_csv("test.csv", index=False)
    report = cli.json(
        "evaluate", "model", "test.csv", "--by", "slot", "--group", "user", "--baseline", "old"
    )
    assert report == model.evaluate(test, by="slot", group="user", baseline=old)

    losses = []
    for part, scorer in ((report, model), (report["baseline"], old)):
        rows = test.assign(score=scorer.predict)
        assert [s["value"] for s in part["slices"]] == [None, "0", "1", "2", "3", "4"]
        for found, (_, group) in zip(
            part["slices"], rows.groupby(rows.slot.fillna(-1)), strict=True
        ):
            assert_reports(found, oracle(group))
        users = [group for _, group in rows.groupby("user")]
        mixed = [g for g in users if g.click.nunique() == 2]
        clicked = [g for g in users if g.click.any()]
        expected = {
            "groups": len(users),
            "group_auc": np.average(
                [roc_auc_score(g.click, g.score) for g in mixed], weights=list(map(len, mixed))
            ),
            "ndcg": np.mean([ndcg_score([g.click], [g.score]) for g in clicked]),
            "ndcg_at_10": np.mean([ndcg_score([g.click], [g.score], k=10) for g in clicked]),
        }
        assert_reports(part, expected)
        losses.append(-np.log(np.where(rows.click, rows.score, 1 - rows.score)))
    difference = losses[0] - losses[1]
    assert_reports(
        report["difference"],
        {
            "log_loss": difference.mean(),
            "log_loss_standard_error": difference.std() / len(test) ** 0.5,
        },
    )
    text = cli(
        "evaluate", "model", "test.csv", "--by", "slot", "--group", "user", "--baseline", "old"
    )
    assert f"{report['difference']['auc']:+.4f}" in text


def test_undefined_metrics_are_null_and_ids_are_refused_as_slices(model, clicks):
    report = model.evaluate(clicks[clicks.click == 0])
    assert (report["auc"], report["calibration"]) == (None, None)
    with pytest.raises(tm.Error, match="too many to slice by"):
        model.evaluate(make_clicks(20_000).reset_index(), by="index")


@pytest.mark.parametrize("out", ["s.csv", "s.tsv", "s.csv.gz", "new/s.parquet"])
def test_predict_keeps_the_order_and_the_kept_columns(out, cli, model):
    rows = make_clicks(60_000, seed=1).drop(columns="click")
    rows["note"] = [f'{n}, "x"\n' if n % 1000 == 0 else f"-{n:06}" for n in rows.index]
    rows.to_csv("new.csv", index=False)
    report = cli.json(
        "predict", "model", "new.csv", "--keep", "note,item", "--threads", 5, "--out", out
    )
    assert report == {"rows": 60_000, "out": out}
    written = (
        pd.read_parquet(out)
        if "parquet" in out
        else pd.read_csv(out, sep="\t" if "tsv" in out else ",", dtype=str)
    )
    assert list(written) == ["note", "item", "score"]
    assert written.note.tolist() == rows.note.tolist()
    assert written.item.tolist() == rows.item.tolist()
    assert np.array_equal(written.score.astype("float32"), model.predict(rows))


def test_predict_prints_csv_or_json(cli, model, clicks):
    assert np.array_equal(
        pd.read_csv(io.StringIO(cli("predict", "model", "clicks.csv")), dtype="float32").score,
        model.predict(clicks),
    )
    assert np.array_equal(
        np.float32(cli.json("predict", "model", "clicks.csv")["scores"]), model.predict(clicks)
    )
    assert cli("predict", "model", "-", input=b"user,item,slot,price\n") == "score\n"
    assert model.predict(clicks[:0]).shape == (0,)


def test_kept_text_is_never_a_formula(cli, model, clicks):
    notes = ["=1+1", "@SUM(A1)", "+cmd|' /C calc'!A0", "-5", "-dQw4w9_WgXc"]
    clicks[:5].assign(note=notes).to_parquet("notes.parquet")
    written = pd.read_csv(io.StringIO(cli("predict", "model", "notes.parquet", "--keep", "note")))
    assert written.note.tolist() == ["'" + note for note in notes[:3]] + notes[3:]


def test_unknown_values_score_as_missing_and_are_not_stored(model):
    keys = model.inspect()["keys"]
    Path("rows.jsonl").write_text('{"user": "never seen", "item": "new"}\n{}\n{"user": "u1"}\n')
    unknown, missing, seen = model.predict("rows.jsonl")
    assert unknown == missing != seen
    assert model.inspect()["keys"] == keys


def test_ids_that_lost_their_zeros_are_pointed_out(model, clicks, capfd):
    model.predict(clicks)
    assert "unknown" not in capfd.readouterr().err
    for score in (model.predict, model.evaluate):
        score(pd.read_csv("clicks.csv"))
        assert "unknown to the model than in training: item 100%" in capfd.readouterr().err


def test_a_failed_predict_loses_no_file(cli, model):
    Path("scores.csv").write_text("earlier")
    Path("bad.csv").write_text(Path("clicks.csv").read_text() + "1,ragged\n")
    assert "bad.csv, line 6002" in cli.error("predict", "model", "bad.csv", "--out", "scores.csv")
    assert Path("scores.csv").read_text() == "earlier"
    assert "also an input" in cli.error("predict", "model", "clicks.csv", "--out", "./clicks.csv")
    assert "no column 'id'" in cli.error("predict", "model", "clicks.csv", "--keep", "id")
    assert sorted(path.name for path in Path().iterdir()) == [
        "bad.csv",
        "clicks.csv",
        "model",
        "scores.csv",
    ]
