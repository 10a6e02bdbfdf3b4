"""Copies of a row are one person; people who happen to be alike are not."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fairorth._input.persons import persons_of_copies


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
