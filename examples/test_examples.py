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

from fairorth.datasets import fetch_compas

ROOT = Path(__file__).parent.parent


def run(*arguments, cwd=ROOT):
    environment = os.environ | {"MPLBACKEND": "Agg", "OMP_NUM_THREADS": "1"}
    return subprocess.check_output(
        [sys.executable, *arguments], cwd=cwd, env=environment, text=True
    )


def tables_at_hand():
    try:
        fetch_compas(download_if_missing=False)
    except FileNotFoundError:
        return ["adult", "german"]
    return ["adult", "compas", "german"]


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.ipynb")), ids=lambda path: path.stem)
def test_notebook(path):
    notebook = nbclient.execute(nbformat.read(path, as_version=4), timeout=600)
    assert "With 95% confidence" in notebook.cells[-1].outputs[-1].text


@pytest.mark.parametrize(
    "module",
    [
        "paper.comparison",
        "paper.ablation",
        "paper.sensitivity",
        "benchmarks.field",
        "benchmarks.settings",
    ],
)
def test_experiment(module, tmp_path):
    name = module.split(".")[1]
    tables = tables_at_hand() if name == "field" else []
    run("-m", f"examples.{module}", *tables, "--smoke", "--jobs", "1", "--out", tmp_path)
    assert pd.read_csv(tmp_path / f"{name}.csv")["leakage"].dropna().between(0, 1).all()


def test_demo():
    before, after = (
        map(float, row.split()[-3:]) for row in run("examples/demo.py").splitlines()[3:5]
    )
    assert list(after)[-1] < 0.05 < 0.5 < list(before)[-1]


def test_tuning():
    assert "Least leakage" in run("examples/tune_paper_weights.py", "--rows", "600")


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.stem
)
def test_snippets(page, tmp_path):
    """Each page's snippets run in order, after the README's."""
    snippets = [
        re.findall(r"```python\n(.*?)```", path.read_text(encoding="utf-8"), re.DOTALL)
        for path in dict.fromkeys([ROOT / "README.md", page])
    ]
    if not snippets[-1]:
        pytest.skip("no snippets")
    assert "With 95% confidence" in run("-c", "\n".join(map("\n".join, snippets)), cwd=tmp_path)
