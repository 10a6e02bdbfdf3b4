"""Run every notebook, and every script at a tiny size. Only images.md downloads: a small model."""

import contextlib
import io
import os
import re
import runpy
import subprocess
import sys
import warnings
from pathlib import Path
from unittest import mock

import nbclient
import nbformat
import pandas as pd
import pytest

from examples.benchmarks.bare_loop import loops
from examples.common.tables import GROUP, Task, final_split
from fairorth import OrthogonalFairTransformer
from fairorth.datasets import fetch_compas

ROOT = Path(__file__).parent.parent
START = ROOT / "docs/start.md"

# What the best method must beat even on 300 rows. Always guessing no scores 0.76 on Adult; one
# epoch on German credit, as the paper's scripts get, only learns to guess yes.
LEARNED = {"adult": 0.78, "field": 0.6, "comparison": 0.6, "ablation": 0.6, "sensitivity": 0.6}


def run(module, *arguments):
    """Return what a script prints. It runs here, since a new process takes seconds to import."""
    with (
        mock.patch("sys.argv", [module, *map(str, arguments)]),
        contextlib.redirect_stdout(io.StringIO()) as output,
        warnings.catch_warnings(action="ignore"),
    ):
        runpy.run_module(f"examples.{module}", run_name="__main__", alter_sys=True)
    return output.getvalue()


def run_apart(module, *arguments):
    """Likewise in a new process, for a script that starts processes of its own."""
    environment = os.environ | {"MPLBACKEND": "Agg", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", f"examples.{module}", *arguments]
    return subprocess.check_output(command, cwd=ROOT, env=environment, text=True)


def small_table():
    try:
        fetch_compas(download_if_missing=False)
    except FileNotFoundError:
        return "german"
    return "compas"


@pytest.mark.parametrize("name", ["audit_adult", "audit_scores", "proven_decision", "tune_adult"])
def test_notebook(name):
    path = ROOT / f"examples/{name}.ipynb"
    notebook = nbclient.execute(nbformat.read(path, as_version=4), timeout=600)
    last = [cell for cell in notebook.cells if cell.cell_type == "code"][-1]
    assert "With 95% confidence" in "".join(output.text for output in last.outputs)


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
        "benchmarks.decisions",
        "benchmarks.strata",
        "tune_front",
    ],
)
def test_experiment(module, tmp_path):
    name = module.split(".")[-1]
    tables = {"field": [small_table()], "comparison": ["german"], "ablation": ["german"]}
    on_adult = ("peers", "decisions", "strata", "tune_front")
    tables = (tables | {key: ["adult"] for key in on_adult}).get(name, [])
    run(module, *tables, "--smoke", "--jobs", "1", "--out", tmp_path)
    runs = pd.read_csv(tmp_path / f"{name}.csv")
    accuracy = runs.filter(regex="^(target )?accuracy$").max(axis=1)
    assert len(accuracy) > 1
    if name in ("yaleb", "cifar10", "cifar100", "attribute_pairs"):
        # Guessing gives at most 0.5 and the stand-in images allow 0.8, each with an error of 0.06.
        assert accuracy[runs["method"].str.startswith("fairorth")].min() > 0.62
        assert accuracy.max() < 0.95  # or test rows have leaked
    else:
        assert accuracy.max() > LEARNED.get(name, LEARNED["adult"])
        assert accuracy.nunique() > 1
    if name in ("codes", "tune_front"):  # fresh noise alone would make their accuracies differ
        weak, strong = runs["leakage"]
        assert strong < weak / 2


def test_reasons(tmp_path):
    run("benchmarks.reasons", "german", "--smoke", "--jobs", "1", "--out", tmp_path)
    assert pd.read_csv(tmp_path / "reasons.csv")["same first reason"].min() > 0.7


def test_opportunity(tmp_path):
    run("benchmarks.opportunity", "exam", "--smoke", "--jobs", "1", "--out", tmp_path)
    runs = pd.read_csv(tmp_path / "opportunity.csv", index_col="method")
    assert runs["balanced accuracy"].min() > 0.65
    assert abs(runs.loc["FairDecisionClassifier", "behind the limit on its scores"]) < 0.02


def test_embeddings(tmp_path):
    run("benchmarks.embeddings", "faces_gender", "--smoke", "--jobs", "1", "--out", tmp_path)
    runs = pd.read_csv(tmp_path / "embeddings.csv", index_col="method")
    assert runs["accuracy"].min() > 0.8
    # The group shifts the stand-ins, which LEACE undoes, and spreads them, which it does not.
    assert runs.loc["LEACE", "linear probe"] < 0.65 < runs.loc["no mitigation", "linear probe"]
    assert runs.loc["fairorth, cells", "perceptron"] < 0.6 < runs.loc["LEACE", "perceptron"]


@pytest.mark.parametrize(
    ("module", "last_row"),
    [("speed", "search"), ("scale", "0"), ("stream", "1"), ("audit_speed", "tenfold")],
)
def test_speed_benchmark(module, last_row):
    runner = run_apart if module in ("scale", "stream") else run
    assert runner(f"benchmarks.{module}", "--smoke").splitlines()[-1].startswith(last_row)


def test_the_bare_loop_takes_the_same_steps():
    split = final_split(Task("german", 0))
    fair = OrthogonalFairTransformer(sensitive_columns=GROUP, max_epochs=2)
    ours, bare = (loop().weights["trunk"][0][0] for loop in loops(fair, split.X, split.y))
    assert (ours == bare).all()


def test_demo():
    before, after = (map(float, row.split()[-3:]) for row in run("demo").splitlines()[3:5])
    assert list(after)[-1] < 0.05 < 0.5 < list(before)[-1]


def test_tuning():
    assert "Least leakage" in run("tune_paper_weights", "--rows", "600", "--smoke")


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
    """Run "Getting started", which is thereby tested too, and return the names that it defines."""
    names = {}
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(snippets(START), names)
    assert output.getvalue()
    return names


@pytest.mark.xdist_group("manual")
@pytest.mark.parametrize(
    "page",
    [page for page in sorted(ROOT.glob("docs/*.md")) if snippets(page) and page != START],
    ids=lambda path: path.stem,
)
def test_snippets(page, started, tmp_path, monkeypatch, capsys):
    """Each page's snippets run in order after those of "Getting started", without a warning."""
    monkeypatch.chdir(tmp_path)
    exec(snippets(page), dict(started))
    assert capsys.readouterr().out
