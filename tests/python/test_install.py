"""The documented ways to get Tidemill, each away from the checkout."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_a_new_venv_trains_a_model(way, root, clicks, monkeypatch):
    # With these, ccache knows most of the files from `make setup`.
    monkeypatch.setenv("SKBUILD_BUILD_DIR", "build/dev")
    monkeypatch.setenv("CCACHE_BASEDIR", tempfile.gettempdir())
    if way == "wheel":
        wheels = list(root.glob("dist/*.whl"))
        assert len(wheels) == 1, "run `make wheel` first"
    elif not (root / ".git").exists():
        pytest.skip("this is not a git checkout")
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", wheels[0] if way == "wheel" else f"git+file://{root}")
    report = json.loads(
        run(
            "venv/bin/tidemill",
            "train",
            "clicks.csv",
            "--label",
            "click",
            "--out",
            "model",
            "--json",
        )
    )
    assert report["progressive"]["auc"] > 0.65
    code = (
        "import tidemill as tm; model = tm.train('clicks.csv', from_='model');"
        "print(tm.__file__, len(model.predict('clicks.csv')))"
    )
    location, rows = run("venv/bin/python", "-c", code).split()
    assert "venv/lib" in location
    assert rows == "6000"
    run("venv/bin/tidemill", "init", "project")
    assert "CREDIT" in Path("project/demo.py").read_text()
    run("venv/bin/tidemill", "report", "model")
