"""Persons, by their ids or by copies of a row."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from frames import CONTAINERS, THREE
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fairorth._data.fingerprints import persons_of_copies, read_persons


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", [int, float, str, Decimal, "{:04}".format, b"%d".__mod__])
def test_an_id_has_one_hash_however_it_is_stored(container, kind):
    hashes = read_persons(container([kind(n) for n in (17, 5, 17)]), THREE, None)
    seventeen, five = 0xDC0DB5D81704A1B8, 0x8208D8BC12786D62  # saved models hold such hashes
    assert hashes.tolist() == [seventeen, five, seventeen]


@pytest.mark.parametrize(
    "ids",
    [
        ["aB", "Ab", "aB"],
        [2**62, 2**62 + 1, 2**62],
        [1.00000001, 1.00000002, 1.00000001],
        [b"\xff", b"\xfe", b"\xff"],
        [[1, 2], [2, 1], [1, 2]],
    ],
)
def test_distinct_ids_stay_distinct(ids):
    assert pd.factorize(read_persons(ids, THREE, None))[0].tolist() == [0, 1, 0]


@pytest.mark.parametrize("blank", [None, np.nan, " ", "?"])
def test_a_missing_id_is_refused(blank):
    with pytest.raises(ValueError, match=r"person_ids, the person is missing in 1 row.*position 1"):
        read_persons(["a", blank, "b"], THREE, None)


def population(rng, n_patterns, n=2000, minority=0.4):
    """Return features with so many possible values, and a group that they hint at."""
    features = rng.integers(n_patterns, size=n)
    return features, (rng.random(n) < minority * (0.5 + features % 2)).astype(int)


def same_split(a, b):
    return len(set(a)) == len(set(b)) == len(set(zip(a, b, strict=True)))


@given(st.integers(0, 999), st.sampled_from([4, 50, 1000, 10**5]), st.sampled_from([0.02, 0.4]))
def test_people_who_are_alike_by_chance_stay_independent(seed, n_patterns, minority):
    features, groups = population(np.random.default_rng(seed), n_patterns, minority=minority)
    assert_array_equal(persons_of_copies(features, [groups]), np.arange(2000))


def test_a_handful_of_patterns_may_determine_their_labels():
    features = np.random.default_rng(0).integers(24, size=2000)
    assert_array_equal(persons_of_copies(features, [features % 2]), np.arange(2000))


@given(st.integers(0, 999), st.integers(100, 6000))
def test_rows_drawn_again_are_their_originals(seed, n_extra):
    rng = np.random.default_rng(seed)
    features, groups = population(rng, 2**62)
    rows = rng.permutation(np.r_[:2000, rng.integers(500, size=n_extra)])
    assert same_split(persons_of_copies(features[rows], [groups[rows]]), rows)


@pytest.mark.parametrize("n_patterns", [50, 2**62])
def test_a_join_that_multiplies_every_row_adds_no_people(n_patterns):
    features, groups = population(np.random.default_rng(0), n_patterns)
    persons = persons_of_copies(np.tile(features, 7), [np.tile(groups, 7)])
    assert np.bincount(persons).tolist() == [7] * 2000


def test_a_common_row_is_many_people_even_beside_copies():
    features, groups = population(np.random.default_rng(0), 2**62)
    features[:600] = 0
    rows = np.r_[:2000, 1500:2000]
    assert same_split(persons_of_copies(features[rows], [groups[rows]]), rows)
