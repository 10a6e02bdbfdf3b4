"""Run every notebook, and every script at a tiny size. Nothing here is downloaded."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pandas as pd
import pytest

from examples.benchmarks.bare_loop import loops
from examples.common.tables import GROUP, Task, final_split
from fairorth import OrthogonalFairTransformer
from fairorth.datasets import fetch_compas

ROOT = Path(__file__).parent.parent

# What the best method must beat even on 300 rows. Always guessing no scores 0.76 on Adult; one
# epoch on German credit, as the paper's scripts get, only learns to guess yes.
LEARNED = {"adult": 0.78, "field": 0.6, "comparison": 0.6, "ablation": 0.6, "sensitivity": 0.6}


def run(*arguments, cwd=ROOT):
    environment = os.environ | {"MPLBACKEND": "Agg", "OMP_NUM_THREADS": "1"}
    return subprocess.check_output(
        [sys.executable, *arguments], cwd=cwd, env=environment, text=True
    )


def small_table():
    try:
        fetch_compas(download_if_missing=False)
    except FileNotFoundError:
        return "german"
    return "compas"


@pytest.mark.parametrize("name", ["audit_adult", "audit_scores", "tune_adult"])
def test_notebook(name):
    path = ROOT / f"examples/{name}.ipynb"
    notebook = nbclient.execute(nbformat.read(path, as_version=4), timeout=600)
    assert "With 95% confidence" in "".join(output.text for output in notebook.cells[-1].outputs)


@pytest.mark.parametrize(
    "module",
    [
        "paper.comparison",
        "paper.ablation",
        "paper.sensitivity",
        "paper.yaleb",
        "paper.cifar10",
        "paper.cifar100",
        "paper.attribute_pairs",
        "benchmarks.field",
        "benchmarks.settings",
        "benchmarks.peers",
        "benchmarks.codes",
    ],
)
def test_experiment(module, tmp_path):
    name = module.split(".")[1]
    tables = {"field": [small_table()], "comparison": ["german"], "ablation": ["german"]}
    tables = (tables | {"peers": ["adult"]}).get(name, [])
    run("-m", f"examples.{module}", *tables, "--smoke", "--jobs", "1", "--out", tmp_path)
    accuracy = pd.read_csv(tmp_path / f"{name}.csv").filter(like="accuracy").max(axis=1)
    assert len(accuracy) > 1
    if name in ("yaleb", "cifar10", "cifar100", "attribute_pairs"):
        assert accuracy.mean() < 0.65  # their images are noise, so test rows have leaked if not
    else:
        assert accuracy.max() > LEARNED.get(name, LEARNED["adult"])
        assert accuracy.nunique() > 1


@pytest.mark.parametrize(
    ("module", "last_row"),
    [("speed", "search"), ("scale", "0"), ("stream", "1"), ("audit_speed", "tenfold")],
)
def test_speed_benchmark(module, last_row):
    assert (
        run("-m", f"examples.benchmarks.{module}", "--smoke").splitlines()[-1].startswith(last_row)
    )


def test_the_bare_loop_takes_the_same_steps():
    split = final_split(Task("german", 0))
    fair = OrthogonalFairTransformer(sensitive_columns=GROUP, max_epochs=2)
    ours, bare = (loop().weights["trunk"][0][0] for loop in loops(fair, split.X, split.y))
    assert (ours == bare).all()


def test_demo():
    before, after = (
        map(float, row.split()[-3:]) for row in run("examples/demo.py").splitlines()[3:5]
    )
    assert list(after)[-1] < 0.05 < 0.5 < list(before)[-1]


def test_tuning():
    assert "Least leakage" in run("examples/tune_paper_weights.py", "--rows", "600", "--smoke")


def snippets(page):
    return "\n".join(
        re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    )


def test_the_readme_shows_its_real_output(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(snippets(ROOT / "README.md"), {})
    shown = re.search(r"```text\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    # Rounding differs between processors, and training amplifies it.
    numbers = (re.findall(r"0\.\d+", text) for text in (capsys.readouterr().out, shown))
    found, expected = ([float(number) for number in listed] for listed in numbers)
    assert found == pytest.approx(expected, abs=0.015)


@pytest.fixture(scope="module")
def started():
    exec(snippets(ROOT / "docs/start.md"), names := {})
    return names


@pytest.mark.xdist_group("manual")
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:shap")
@pytest.mark.parametrize(
    "page", list(filter(snippets, sorted(ROOT.glob("docs/*.md")))), ids=lambda path: path.stem
)
def test_snippets(page, started, tmp_path, monkeypatch, capsys):
    """Each page's snippets run in order after those of "Getting started", without a warning."""
    monkeypatch.chdir(tmp_path)
    exec(snippets(page), dict(started))
    assert capsys.readouterr().out
