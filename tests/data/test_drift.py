"""Which columns differ from those of earlier rows."""

import numpy as np
import pytest
from helpers import people, quick

from fairorth._data.drift import changed_columns, histograms_of
from fairorth._data.reader import fit_reader
from fairorth._data.sample import Given, Sample

X, y = people(3000)
READER, SAMPLE = fit_reader(Given(X, y), quick()._checked_settings())
USUAL = histograms_of(SAMPLE)


def changed(table, least=0.0, weights=None):
    features = READER.features(table)
    sample = Sample.of(features.table, [], None, given_weights=weights).with_features(features)
    return changed_columns(USUAL, sample, least)


@pytest.mark.parametrize("n_rows", [20, 300, 5000])
def test_noise_names_no_column(n_rows):
    assert not any(changed(people(n_rows, seed)[0]) for seed in range(1, 21))


def test_changed_numbers_labels_and_gaps_are_named_the_most_changed_first():
    later = people(3000, seed=1)[0].drop(columns="sex")
    moved = later.assign(
        income=later["income"] - 0.45 * X["income"].std(),
        job=later["job"].replace("nurse", "clerk"),
        children=later["children"].where(later.index >= 375),
    )
    assert changed(moved) == ["job", "children", "income"]
    assert changed(moved, least=0.3) == ["job", "children"]  # 0.45² is under it


def test_weights_count():
    later = people(3000, seed=1)[0]
    assert changed(later, weights=np.where(later["children"] > 1, 2.0, 1.0)) == ["children"]
