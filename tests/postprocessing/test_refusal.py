"""Why nothing could be proven, and whether the ways out work."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from lending import (
    applicants,
    decide,
    linear,
    refusing_early,
    requirement_for,
    trial_of,
)
from scipy import stats

from fairorth import (
    RequirementError,
)
from fairorth._postprocessing.refusal import refusal_of


@pytest.mark.filterwarnings("ignore:Too small")
def test_a_rare_group_is_named_with_ways_out_that_work():
    X, y = applicants(16_000, shifts=(0, -1, 0), shares=(0.5, 0.49, 0.01))
    with pytest.raises(RequirementError, match=r"'c'.* rows or more.*min_share=0.0[01]") as error:
        decide().fit(X, y)
    assert "reference_group" in str(error.value)
    share, line = map(float, re.findall(r"(?:min_share=|such as )(0\.\d+)", str(error.value)))
    statement = decide(min_share=share).fit(X, y).proof_.statement
    assert "for the groups 'a', 'b' by group against each other." in statement
    assert re.search(r"leaves out group = 'c' \(\d+\.\d% of \d\d selected\)", statement)
    assert len(decide(min_ratio=line).fit(X, y).proof_) == 3


def test_a_failure_names_the_pair_with_the_lowest_limit_and_not_the_highest_rate():
    sizes, hits = [8000, 2000, 20], [5600, 1620, 16]  # 70%, 81% and 80%
    selected = np.concatenate([np.arange(n) < k for k, n in zip(hits, sizes, strict=True)])
    requirement = requirement_for(np.repeat(range(3), sizes))
    text = str(refusal_of(requirement, selected, 0.2))
    assert "against 2. With their 8,000 and 20 rows" in text
    assert "leave out group = 2 and any smaller group, with min_share=0.002" in text


def test_a_failure_gives_the_share_that_leaves_out_every_hopeless_group_at_once():
    sizes = [6000, 3000, 800, 150, 40, 10]  # at a rate of 15%, even parity needs about 330 rows
    selected = np.concatenate([np.arange(n) < 0.15 * n for n in sizes])
    codes = np.repeat(range(6), sizes)
    text = str(refusal_of(requirement_for(codes, None, 0.95), selected, 0.05))
    assert "leave out group = 3 and any smaller group, with min_share=0.016" in text
    assert "such as" not in text  # a line near 0 is no way out
    assert trial_of(selected[None, codes < 3], requirement_for(codes[codes < 3], None, 0.95)).passed


@pytest.mark.filterwarnings("ignore:Too small")
def test_a_failure_of_an_intersection_offers_to_prove_each_attribute_alone():
    X, y = applicants(5000, shifts=(0, 0, 0, 0), shares=(0.33, 0.33, 0.33, 0.01))
    groups = pd.DataFrame({"x": X["group"] > "b", "z": X.pop("group").isin(["b", "d"])})
    with pytest.raises(RequirementError, match="intersections=False"):
        decide(linear(sensitive_columns=None)).fit(X, y, sensitive_features=groups)
    alone = decide(linear(sensitive_columns=None, intersections=False), selection_rate=0.5)
    assert len(alone.fit(X, y, sensitive_features=groups).proof_) == 4


def test_what_no_model_could_prove_is_refused_before_training():
    X, y = applicants(4000, shifts=(0, 0, 0, 0))
    with pytest.raises(RequirementError, match=r"Even at its best.* rows or more"):
        decide(refusing_early(), selection_rate=0.05).fit(X, y)
    with pytest.raises(RequirementError, match=r"No row is left.*'z'.*min_share=0.001"):
        decide(refusing_early()).fit(X.assign(group=X["group"].mask(X.index == 5, "z")), y)
    with pytest.raises(RequirementError, match=r"share no stratum.*'a' and group = 'c'"):
        decide(refusing_early(control_columns="site")).fit(X.assign(site=X["group"] > "b"), y)
    with pytest.raises(ValueError, match=r"cannot rest on a guess.*sensitive_bins=\{'group'"):
        decide(refusing_early()).fit(X.assign(group=20 + X.index % 50), y)
    with pytest.raises(ValueError, match=r"sensitive_bins=\{'place_0'"):
        decide(refusing_early(control_columns="place_0")).fit(X, y)


def test_the_rows_that_a_refusal_advises_give_a_proof_nine_times_in_ten():
    wish, draw = {"selection_rate": 0.6, "proof_size": 0.4}, {"shares": (0.7, 0.3)}
    with pytest.raises(RequirementError) as refusal:
        decide(**wish).fit(*applicants(200, **draw))
    n_rows = int(re.search(r"about ([\d,]+) rows", str(refusal.value))[1].replace(",", ""))
    n_proven = 0
    for seed in range(20):
        with suppress(RequirementError):
            decide(**wish, random_state=seed).fit(*applicants(n_rows, seed, **draw))
            n_proven += 1
    assert n_proven >= stats.binom.ppf(0.02, 20, 0.9)
    assert n_rows < 5000


def test_a_frozen_model_that_fails_only_at_its_share_of_the_risk_is_refused_in_words():
    codes = np.repeat([0, 1], 1000)
    selected = np.concatenate([np.arange(1000) < hits for hits in (500, 419)])
    requirement = requirement_for(codes)
    assert trial_of(selected[None], requirement).passed
    trial = trial_of(np.array([codes == 0, selected]), requirement, ordered=False)
    assert not trial.passed.any()
    assert "as low as 0.79" in str(refusal_of(requirement, selected, trial.risk))
