"""A saved tabular model is served without torch."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import quick
from numpy.testing import assert_allclose, assert_array_equal

from fairorth import FairDecisionClassifier, certify, leakage_score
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

model, decision, X = pickle.loads(pathlib.Path("given.pickle").read_bytes())
scorers = fairorth.leakage_score, fairorth.metrics.demographic_parity_score
figures = [fairorth.certify(model, X).bound, *(scorer(model, X) for scorer in scorers)]
decided = {"selected": decision.predict(X), "proof": str(decision.proof_)}
numpy.savez("found.npz", z=model["fair"].transform(X), figures=figures, **decided)
for path in pathlib.Path(sys.argv[1]).glob("*/*.xz"):
    if path.stem != "encoder":
        pickle.dumps(pickle.loads(pickle.loads(lzma.decompress(path.read_bytes()))["model"]))
"""


def test_loading_transforming_deciding_and_certifying_need_no_torch(pipeline, fresh, tmp_path):
    X, saved = fresh[0], Path(__file__).parents[1] / "saved"
    decision = FairDecisionClassifier(
        quick(output="score"), selection_rate=0.6, pos_label=1, random_state=0
    )
    selected = decision.fit(*fresh).predict(X) == 1
    assert fresh[1][selected].mean() > fresh[1].mean() + 0.15
    (tmp_path / "given.pickle").write_bytes(pickle.dumps((pipeline, decision, X)))
    subprocess.run([sys.executable, "-c", SERVE, saved], cwd=tmp_path, check=True)
    scores = (scorer(pipeline, X) for scorer in (leakage_score, demographic_parity_score))
    with np.load(tmp_path / "found.npz") as found:
        assert_allclose(found["z"], pipeline["fair"].transform(X))
        assert_array_equal(found["selected"], selected)
        assert found["proof"] == str(decision.proof_)
        assert list(found["figures"]) == pytest.approx([certify(pipeline, X).bound, *scores])
