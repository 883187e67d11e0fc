"""The report, as a real browser shows it."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tidemill as tm
from clicks import make_clicks
from selenium import webdriver
from services import find_program
from sklearn.metrics import roc_auc_score
from tidemill.features import FeatureSet, FeatureStore

ODD = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = find_program("chromium", "Chromium")
    quiet = ["--no-first-run", "--disable-background-networking", "--disable-component-update"]
    for argument in (
        "--headless",
        "--disable-gpu",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        *quiet,
    ):
        options.add_argument(argument)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.ChromeService(find_program("chromedriver", "Chromium's driver"))
    with webdriver.Chrome(options, service) as driver:
        yield driver


def rows_of(browser, title):
    rows = browser.find_elements("xpath", f"//section[h2='{title}']//tbody/tr")
    return [[cell.text for cell in row.find_elements("tag name", "td")] for row in rows]


@pytest.mark.parametrize("rows", [3000, 200_000])
def test_bands_sum_up_the_progressive_scores(rows):
    report = tm.train(make_clicks(rows), "click").report
    weight, positive, predicted = np.array(report["bands"]).T
    figures = report["progressive"]
    assert (len(weight), weight.sum(), positive.sum()) == (20, rows, figures["positives"])
    assert predicted.sum() / positive.sum() == pytest.approx(figures["calibration"], abs=1e-3)
    auc = roc_auc_score(
        np.repeat([1, 0], 20),
        np.tile(predicted / weight, 2),
        sample_weight=[*positive, *weight - positive],
    )
    assert auc == pytest.approx(figures["auc"], abs=0.002)


@pytest.mark.slow
def test_a_models_page(cli, browser):
    model = None
    for day in range(4):
        rows = make_clicks(3000, day).rename(columns={"user": ODD})
        rows["item"] += f"-{day // 3}"
        rows["price"] = rows.price.mask(rows.index < 2000 * (day == 2))
        model = tm.train(rows, "click", from_=model, out="model", max_feature_age=0)
        model.publish("clicks", day)
    tm.rollback("clicks")
    store = FeatureStore(quiet=True)
    store.apply(FeatureSet("users", {"user": "int64"}, {"v": "int64"}))
    store.ingest(
        "users", pd.DataFrame({"user": 1, "v": [1, ODD, ODD], "event_timestamp": "2026-03-01"})
    )
    cli("report", "model", "--name", "clicks")

    browser.get(Path("report.html").absolute().as_uri())
    runs = model.inspect()["runs"]
    assert [row[3] for row in rows_of(browser, "Runs")] == [
        f"{run['progressive']['auc']:.4f}" for run in reversed(runs)
    ]
    keys = {row[0]: row[1:5] for row in rows_of(browser, "Keys")}
    assert keys["item"] == ["50", "50", "100", "50"]
    assert keys[ODD] == ["0", "0", "200", "0"]
    jumps = rows_of(browser, "Jumps in missing or unseen values")
    assert jumps == [["run 3", "price", "missing", "0.0%", "66.7%"]]
    assert [row[1::2] for row in rows_of(browser, "Versions")] == [
        ["3", "rolled back"],
        ["2", "live, and held since a rollback"],
        ["1", ""],
        ["0", ""],
    ]
    ((name, count, _, reason),) = rows_of(browser, "Dead letters")
    assert (name, count, "<img" in reason) == ("users", "2", True)
    charts = browser.find_elements("css selector", "figure svg")
    assert len(charts) == 7
    for chart in charts:
        for dot in chart.find_elements("tag name", "circle")[::7]:
            assert 0 < dot.rect["y"] - chart.rect["y"] < chart.rect["height"]
    assert browser.find_elements("css selector", "img, script, link") == []
    assert browser.get_log("browser") == []
    browser.set_window_size(500, 800)
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.slow
def test_odd_models_and_mistakes(cli, root, clicks):
    tm.train(clicks.assign(click=0), "click").export("no-positives")
    formats = root / "tests" / "formats"
    for model in ("no-positives", formats / "checkpoint-1/lr", formats / "checkpoint-3/module"):
        cli("report", model)
        assert "Log loss" in Path("report.html").read_text()
    assert "is no model's folder" in cli.error("report", "clicks.csv")
    assert ".html file" in cli.error("report", "no-positives", "--out", "clicks.csv")
