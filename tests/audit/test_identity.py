"""The name, the libraries and the digest of an audited model."""

import copy
import io
import os
import pickle
import subprocess
import sys
import threading

import joblib
import lightgbm
import numpy as np
import pytest
from helpers import people
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from torch import nn

from fairorth import FairScoreTransformer
from fairorth._audit.identity import digest_of, name_of, versions_of

X, y = people(400)
BOOSTED = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1)
COLUMNS = make_column_transformer(
    (OneHotEncoder(), ["job"]),
    (TfidfVectorizer(stop_words=["clerk"]), "job"),
    (FunctionTransformer(np.log1p), ["income"]),
    sparse_threshold=0,
)
LAST_STEPS = [
    BOOSTED,
    LogisticRegression(),
    KNeighborsClassifier(),
    RandomForestClassifier(3, random_state=0),
    HistGradientBoostingClassifier(max_iter=3, random_state=0),
]


@pytest.fixture(scope="module")
def models(pipeline):
    fair = FairScoreTransformer(BOOSTED, sensitive_columns="sex", random_state=0)
    fair = make_pipeline(fair, LogisticRegression()).fit(X.drop(columns="job"), y)
    plain = [clone(make_pipeline(COLUMNS, last)).fit(X, y) for last in LAST_STEPS]
    return [pipeline, fair, *plain]


def test_the_digest_survives_predicting_saving_and_loading(models):
    for model in models:
        digest, file = digest_of(model), io.BytesIO()
        model.predict(X)
        joblib.dump(model, file)
        for same in (
            model,
            pickle.loads(pickle.dumps(model)),
            joblib.load(io.BytesIO(file.getvalue())),
        ):
            same.predict(X)
            assert digest_of(same) == digest, name_of(model)
    assert len({digest_of(model) for model in models} - {None}) == len(models)


def test_another_process_finds_the_same_digest(models):
    program = (
        "import pickle, sys; from fairorth._audit.identity import digest_of;"
        "print(*map(digest_of, pickle.load(sys.stdin.buffer)))"
    )
    things = [*models, {"a", "set", "of", "words"}]
    found = subprocess.run(
        [sys.executable, "-c", program],
        input=pickle.dumps(things),
        env=os.environ | {"PYTHONHASHSEED": "123"},
        capture_output=True,
        check=True,
    )
    assert found.stdout.decode().split() == list(map(digest_of, things))


def test_anything_that_was_learned_changes_the_digest(models):
    for model in models[2:]:
        assert digest_of(clone(model).fit(X[1:], y[1:])) != digest_of(model)
    nudged = copy.deepcopy(models[0])
    assert digest_of(nudged) == digest_of(models[0])
    nudged[0]._model.output.points[0] += 1e-6
    assert digest_of(nudged) != digest_of(models[0])
    module = nn.Linear(2, 2)
    assert digest_of(pickle.loads(pickle.dumps(module))) == digest_of(module)
    assert digest_of(nn.Linear(2, 2)) != digest_of(module)


def test_what_cannot_be_saved_has_no_digest():
    model = LogisticRegression()
    model.itself = model
    assert digest_of(model)
    model.lock = threading.Lock()
    assert digest_of(model) is None


def test_the_parts_and_their_libraries_are_named(models):
    assert name_of(models[1]) == "FairScoreTransformer, LogisticRegression, LGBMClassifier"
    assert versions_of(models[1])["lightgbm"] == lightgbm.__version__
    assert "lightgbm" not in versions_of(models[0])
