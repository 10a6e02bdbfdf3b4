"""A saved tabular model is served without torch."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fairorth import certify, leakage_score
from fairorth.metrics import demographic_parity_score

SERVE = """
import lzma, pathlib, pickle, sys, warnings

class Absent:
    def find_spec(self, name, path=None, target=None):
        if name in ("torch", "skorch"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent())
import fairorth, numpy
assert not {"fairlearn", "jinja2", "matplotlib"} & set(sys.modules)

model, X = pickle.loads(pathlib.Path("given.pickle").read_bytes())
scorers = fairorth.leakage_score, fairorth.metrics.demographic_parity_score
figures = [fairorth.certify(model, X).bound, *(scorer(model, X) for scorer in scorers)]
numpy.savez("found.npz", z=model["fair"].transform(X), figures=figures)
for path in pathlib.Path(sys.argv[1]).glob("*/*.xz"):
    if path.stem != "encoder":
        pickle.dumps(pickle.loads(pickle.loads(lzma.decompress(path.read_bytes()))["model"]))
"""


def test_loading_transforming_and_certifying_need_no_torch(pipeline, fresh, tmp_path):
    X, saved = fresh[0], Path(__file__).parent / "saved"
    (tmp_path / "given.pickle").write_bytes(pickle.dumps((pipeline, X)))
    subprocess.run([sys.executable, "-c", SERVE, saved], cwd=tmp_path, check=True)
    scores = (scorer(pipeline, X) for scorer in (leakage_score, demographic_parity_score))
    with np.load(tmp_path / "found.npz") as found:
        assert_allclose(found["z"], pipeline["fair"].transform(X))
        assert list(found["figures"]) == pytest.approx([certify(pipeline, X).bound, *scores])
