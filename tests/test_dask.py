"""A real cluster of two worker processes, bound to this machine's loopback address."""

import os
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from helpers import people, piped, quick
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV

from fairorth import FairnessWarning, certify, leakage_score

pytestmark = [pytest.mark.xdist_group("dask"), pytest.mark.usefixtures("client")]


@pytest.fixture(scope="module")
def client():
    address = {"host": "127.0.0.1", "protocol": "tcp", "scheduler_port": 0}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, dashboard_address=None, **address
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def partitioned(X, y, n=3):
    table = dd.from_pandas(X.assign(y=y), npartitions=n)
    return table.drop(columns="y"), table["y"]


def test_transform_is_lazy_and_matches_the_local_one(fitted, fresh):
    X, _ = partitioned(*fresh)
    codes = fitted.transform(X[X["income"] > 0].loc[:3000].repartition(npartitions=2))
    assert list(codes.columns) == list(fitted.get_feature_names_out())
    assert_array_equal(codes.compute(), fitted.transform(fresh[0].loc[:3000]))
    broken = fitted.transform(X.drop(columns="income"))
    with pytest.raises(ValueError, match="income"):
        broken.compute()


def test_partitions_train_as_chunks_do(train):
    (X, y), local = train, quick()
    for start in range(0, 1500, 500):
        local.partial_fit(X[start : start + 500], y[start : start + 500])
    for method in ("partial_fit", "fit"):
        model = getattr(quick(), method)(*partitioned(X, y))
        assert_array_equal(model.transform(X), local.transform(X))
    with pytest.raises(ValueError, match="3 partitions, but y has none"):
        quick().partial_fit(partitioned(X, y)[0], y)


@pytest.mark.parametrize(
    "constraint", ["demographic_parity", "equalized_odds", "equal_opportunity"]
)
def test_counts_by_partition_give_the_local_certificate(train, constraint):
    model = piped(quick(constraint=constraint, group_aware=True)).fit(*train)
    X, y = people(4000, seed=2)
    order = np.lexsort((y, X["sex"]))  # so that partitions lack a group or a class
    X, y = X.iloc[order].reset_index(drop=True), y[order]
    X.loc[:9, "sex"] = None
    with pytest.warns(FairnessWarning, match="missing in 10 of"):
        local, spread = certify(model, X, y), certify(model, *partitioned(X, y, 6))
    assert spread == local
    pd.testing.assert_frame_equal(spread.by_pair, local.by_pair)


def test_the_fitted_bins_are_kept_whatever_rows_come_first(train, fresh):
    model = quick(sensitive_columns="height", sensitive_bins=[182], leakage_budget=1).fit(*train)
    X = fresh[0].sort_values("height", ignore_index=True)
    assert certify(model, dd.from_pandas(X, npartitions=3)) == certify(model, X)
    with pytest.raises(ValueError, match="only one group"):
        certify(model, X[:1000])


def test_training_rows_in_one_partition_void_the_certificate(fitted, train, fresh):
    X = pd.concat([fresh[0], train[0][:400]], ignore_index=True)
    with pytest.raises(ValueError, match="fitted on"):
        certify(fitted, dd.from_pandas(X, npartitions=4))


def test_a_search_gives_the_local_scores_though_a_worker_dies(client, train, tmp_path):
    # As the manual advises; joblib by itself keeps the only copy of an array on one worker.
    client.amm.stop()
    client.scatter = partial(client.scatter, broadcast=True)
    parent, marker = os.getpid(), tmp_path / "killed"

    def dies_once(model, X, y):
        if os.getpid() != parent and model["fair"].leakage_budget > 0.15:
            try:
                Path(marker).touch(exist_ok=False)
                os._exit(1)
            except FileExistsError:
                pass
        return model.score(X, y)

    def scores(n_jobs):
        grid = {"fair__leakage_budget": [0.0, 0.1, 0.2]}
        scoring = {"accuracy": dies_once, "leakage": leakage_score}
        search = GridSearchCV(
            piped(quick()),
            grid,
            scoring=scoring,
            refit=False,
            cv=2,
            n_jobs=n_jobs,
            error_score="raise",
        )
        return pd.DataFrame(search.fit(*train).cv_results_).filter(like="_test_")

    with joblib.parallel_config("dask"):
        spread = scores(n_jobs=2)
    assert marker.exists()
    pd.testing.assert_frame_equal(spread, scores(n_jobs=1), check_exact=True)
