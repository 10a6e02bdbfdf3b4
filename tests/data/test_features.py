"""Encoded rows in bounded memory."""

import tracemalloc

import numpy as np
import pytest
from frames import tiny
from helpers import quick
from scipy import sparse

from fairorth._data import features
from fairorth._data.reader import fit_reader
from fairorth._data.sample import Given
from fairorth._utils.parameters import Settings


@pytest.mark.filterwarnings("ignore::fairorth.CollapseWarning")
@pytest.mark.usefixtures("fitted")  # the first fit of a process imports much of torch
def test_a_sparse_matrix_is_never_densified_whole():
    rng = np.random.default_rng(0)
    matrix = sparse.random_array((5000, 20_000), density=0.001, random_state=rng, format="csr")
    model = tiny(sensitive_columns=None, max_epochs=1, batch_size=1000)
    rows = np.arange(5000)
    tracemalloc.start()
    model.fit_transform(matrix, rows % 3 == 0, sensitive_features=rows % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 20_000


def test_rows_in_another_order_take_their_features_along(train):
    sample = fit_reader(Given(*train), Settings.of(quick().get_params()))[1]
    rows = np.arange(len(sample))
    assert np.array_equal(sample.take(rows[::-1]).features[rows], sample.features[rows[::-1]])


def test_a_table_too_large_to_keep_encoded_gives_the_same_model(monkeypatch, train):
    X, y = train[0].assign(town=np.arange(1500) % 50).astype({"town": "category"}), train[1]
    expected = quick().fit_transform(X, y)
    for limit, packed in [(130_000, True), (1000, False)]:
        monkeypatch.setattr(features, "_MAX_CACHE_BYTES", limit)
        read = fit_reader(Given(X, y), Settings.of(quick().get_params()))[1].features
        assert (read.packed, read.cache is not None) == (packed, packed)
        assert np.isclose(quick().fit_transform(X, y), expected, atol=1e-3).mean() > 0.99
