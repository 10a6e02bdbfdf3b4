"""A real cluster of two worker processes, bound to this machine's loopback address."""

import os
from functools import partial
from pathlib import Path

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from helpers import people, piped, quick
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fairorth import FairnessWarning, FairScoreTransformer, certify, leakage_score
from fairorth._data.dask import chunks_of
from fairorth._data.sample import Given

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


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Six files of a table, in which `row` numbers the rows."""
    X, y = people(3000, seed=3)
    spare = {f"spare {n}": 0.0 for n in range(6)}
    path = tmp_path_factory.mktemp("stored")
    dd.from_pandas(X.assign(y=y, row=X.index, **spare), npartitions=6).to_parquet(path)
    return path


STEPS = {
    "as stored": lambda table: table,
    "with empty partitions": lambda table: table[table["row"].between(700, 2020)],
    "repartitioned": lambda table: table[table["children"] > 0].repartition(npartitions=4),
    "shuffled": lambda table: table.shuffle("children", npartitions=2),
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_columns_of_stored_files_stay_paired(folder, step):
    table = step(dd.read_parquet(folder))
    rows = table["row"]
    chunks = list(chunks_of(Given(table[["row", "job"]], rows + 1, table[["row"]], None, rows * 2)))
    X, y, attribute, _, persons, *_ = zip(*chunks, strict=True)
    found = pd.concat(X)["row"]
    assert sorted(found) == sorted(rows.compute())
    for parts, expected in ((y, found + 1), (attribute, found), (persons, found * 2)):
        assert_array_equal(pd.concat(parts).squeeze(), expected)


def test_only_the_columns_in_use_are_read(folder):
    def refuse_spare(part, columns=None):
        assert sorted(columns) == ["income", "y"]
        return pd.read_parquet(part, columns=columns)

    files = sorted(folder.glob("*.parquet"))
    table = dd.from_map(refuse_spare, files, meta=pd.read_parquet(files[0])[:0])
    assert sum(len(chunk.y) for chunk in chunks_of(Given(table[["income"]], table["y"]))) == 3000


def test_stored_files_give_the_local_model_and_certificate(folder, fitted, fresh):
    table = STEPS["with empty partitions"](dd.read_parquet(folder))
    X, local = table[list(fresh[0])], quick()
    for part in np.split(np.arange(700, 2021), [300, 800, 1300]):
        rows = pd.read_parquet(folder).loc[part]
        local.partial_fit(rows[list(X)], rows["y"])
    assert_array_equal(quick().fit(X, table["y"]).transform(fresh[0]), local.transform(fresh[0]))
    sex = dd.read_parquet(folder, columns=["sex"])["sex"]  # a read of its own
    X = dd.read_parquet(folder, columns=list(X))
    assert certify(fitted, X, sensitive_features=sex) == certify(fitted, X.compute())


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


def test_weights_persons_and_copies_count_across_partitions(train):
    def coded(X):
        return X.drop(columns="job").assign(sex=1.0 * (X["sex"] == "male"))

    filler = SimpleImputer(strategy="most_frequent").set_output(transform="pandas")
    model = make_pipeline(filler, quick(max_epochs=1)).fit(coded(train[0]), train[1])
    X = coded(people(1000, seed=2)[0])
    X = pd.concat([X.assign(sex=X["sex"].mask(X.index < 9))] * 4, ignore_index=True)
    whose = {
        "sample_weight": (X.index > 1400) * (1 + X["children"]),
        "person_ids": pd.Series(X.index % 500),
    }
    for given in ({}, whose):
        spread = {name: dd.from_pandas(values, npartitions=3) for name, values in given.items()}
        with pytest.warns(FairnessWarning, match="group is missing"):
            local, found = (
                certify(model, X, **given),
                certify(model, dd.from_pandas(X, 3), **spread),
            )
        assert found == local
        assert found.by_pair["margin"][0] > 0.07  # that of 1,000 people


def test_the_attribute_is_traced_whatever_rows_come_first(train):
    fill = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(drop="first"))
    first = make_column_transformer((fill, ["sex"]), ("passthrough", ["income", "height"]))
    model = make_pipeline(first, quick(max_epochs=1, sensitive_columns=0)).fit(*train)
    X = people(1500, seed=2)[0]
    X = X.assign(sex=X["sex"].mask(X.index % 5 == 0)).sort_values("sex", ignore_index=True)
    with dask.config.set({"dataframe.convert-string": False}):
        spread = dd.from_pandas(X, npartitions=4)
        with pytest.warns(FairnessWarning, match="missing in 300 of"):
            assert certify(model, spread) == certify(model, X)


def test_strata_count_across_partitions(pipeline, fresh):
    X = fresh[0].sort_values("job", ignore_index=True)
    spread = dd.from_pandas(X, npartitions=4)
    local, found = (certify(pipeline, t, control_features=t["children"]) for t in (X, spread))
    assert found == local
    pd.testing.assert_frame_equal(found.by_stratum, local.by_stratum)


def test_fresh_noise_is_drawn_once_for_each_transform(train):
    model = quick(max_epochs=1, output="sample", noise="fresh").fit(*train)
    copies = dd.from_pandas(train[0].loc[[0] * 400].reset_index(drop=True), npartitions=2)
    codes = model.transform(copies)
    first = codes.compute()
    assert_array_equal(codes.compute(), first)
    assert_array_equal(codes.partitions[1].compute(), first[200:])
    assert first.iloc[:, 0].nunique() == 400
    assert not np.isin(model.transform(copies).compute(), first).any()
    spread = model.transform(copies.compute()).std(axis=0)
    assert first.std().tolist() == pytest.approx(spread, rel=0.2)  # four standard errors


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


def test_a_worker_trains_the_local_network(client, train):
    model = client.submit(quick().fit, *train).result()
    assert_array_equal(model.transform(train[0]), quick().fit(*train).transform(train[0]))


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

    # With a network, each worker and the dead one's successor would spend seconds importing torch.
    linear = {"estimator": LogisticRegression(), "group_estimator": LogisticRegression()}
    fair = FairScoreTransformer(
        **linear, output="balanced", sensitive_columns="sex", random_state=0
    )
    X, y = train[0].drop(columns="job"), train[1]

    def scores(n_jobs):
        grid = {"fair__leakage_budget": [0.0, 0.2]}
        scoring = {"accuracy": dies_once, "leakage": leakage_score}
        search = GridSearchCV(
            piped(fair),
            grid,
            scoring=scoring,
            refit=False,
            cv=2,
            n_jobs=n_jobs,
            error_score="raise",
        )
        return pd.DataFrame(search.fit(X, y).cv_results_).filter(like="_test_")

    with joblib.parallel_config("dask"):
        spread = scores(n_jobs=2)
    assert marker.exists()
    pd.testing.assert_frame_equal(spread, scores(n_jobs=1), check_exact=True)
