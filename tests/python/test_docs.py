import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tidemill as tm
from clicks import make_clicks

PAGES = "training scoring publishing expressions events cleaning features windows streams online"
PAGES += " networks operators spark experiments"


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES.split())])
def test_the_examples_run(page, root, clicks):
    make_clicks(1000, seed=1).to_csv("tomorrow.csv", index=False)
    Path("clicks").mkdir()
    for day in range(1, 5):
        make_clicks(200, day).to_csv(f"clicks/2026-03-0{day}.csv", index=False)
    tm.train(clicks, "click", out="model")
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (root / page).read_text(), re.DOTALL)
    examples = [
        (kind, code)
        for kind, code in blocks
        if code.startswith(("tidemill", "import", "from tidemill import _"))
    ]
    assert examples
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for kind, code in examples:
        subprocess.run(
            [kind, "-Ec" if kind == "python" else "-ec", code],
            env={**os.environ, "PATH": path},
            check=True,
        )


def test_the_client_example_runs(root, clicks, serve):
    tm.train(clicks, "click").export("export")
    (code,) = re.findall(r"```python\n(.*?)```", (root / "docs/serving.md").read_text(), re.DOTALL)
    names = {}
    exec(code.replace("http://127.0.0.1:8080", serve("export").url), names)
    assert len(names["answer"]["scores"]) == len(names["best"]["ranking"]) == 1


def test_the_pipeline_example_runs(root, clicks):
    page = (root / "docs/pipelines.md").read_text()
    settings, code, commands, calls = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    Path("conf").mkdir()
    Path("clicks").mkdir()
    Path("clicks.csv").rename("clicks/2026-03-01.csv")
    Path("conf/connections.props").write_text(settings)
    Path("pipeline.py").write_text(code)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-ec", commands], env={**os.environ, "PATH": path}, check=True)
    exec(calls, {})
    assert Path("reports/2026-03-01.csv").read_text().startswith("item,clicks")
