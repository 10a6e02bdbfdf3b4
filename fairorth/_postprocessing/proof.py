"""Test the candidates on rows that they have never seen, and put the result into words.

The candidates are tested in a fixed order, the likeliest to pass first, until one fails. A false
claim then needs the first candidate that is truly under the line to pass, so the whole search has
the risk of one test (Angelopoulos et al., Learn then Test, 2021).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from html import escape
from itertools import compress
from typing import ClassVar

import numpy as np
import pandas as pd

from fairorth._postprocessing.requirement import Requirement
from fairorth._stats.means import averages, per
from fairorth._stats.ranks import auc
from fairorth._utils.messages import note
from fairorth.exceptions import FairnessWarning

_RATE_MISSED = 0.015  # beyond the noise; a larger miss is reported
_LOPSIDED = 0.05  # a threshold that leaves fewer on one side may be meant for the other class
_ON_ITS_OWN = 0.1  # the share of the risk for the unadjusted model, if the order is only a guess
_AS_IF_INDEPENDENT = 0.99  # of the rows' worth; a few chance duplicates cost less than this


class Proof(pd.DataFrame):
    """A table that prints with the sentence that sums it up."""

    _metadata: ClassVar = ["statement"]
    statement = ""

    def __repr__(self) -> str:
        return f"{self.statement}\n\n{self.to_string()}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self.statement)}</p>{self.to_html()}"


@dataclass(frozen=True)
class Trial:
    """The candidates on the rows of the proof, from the unadjusted one to the most adjusted."""

    requirement: Requirement
    chances: np.ndarray  # (candidates, rows)
    thresholds: np.ndarray
    ordered_on_data: bool  # whether other rows showed each candidate likelier to pass than the last
    must_adjust: bool = False  # whether those rows ruled out the unadjusted model

    @cached_property
    def selected(self) -> np.ndarray:
        return self.chances >= self.thresholds[:, None]

    @cached_property
    def rates(self) -> np.ndarray:
        return np.average(self.selected, axis=1, weights=self.requirement.proof_rows.weights)

    @cached_property
    def tables(self) -> list[pd.DataFrame]:
        return [self._table(selected) for selected in self.selected]

    @property
    def risk(self) -> float:
        """That of the tests in order. The rest is for the unadjusted model on its own."""
        is_a_guess = not self.ordered_on_data and len(self.chances) > 1
        return (1 - self.requirement.confidence) * (1 - _ON_ITS_OWN * is_a_guess)

    @cached_property
    def passed(self) -> np.ndarray:
        passed = np.zeros(len(self.chances), dtype=bool)
        for at in reversed(range(self.must_adjust, len(passed))):
            if not self._meets(self.selected[at], self.risk):
                break
            passed[at] = True
        # Full balance can fail where the unadjusted model is far above the line.
        spared = 1 - self.requirement.confidence - self.risk
        passed[0] |= spared > 0 and self._meets(self.selected[0], spared)
        return passed

    @property
    def chosen(self) -> int:
        """The least adjusted candidate that passed."""
        return int(self.passed.argmax())

    def alternatives(self) -> pd.DataFrame:
        rows = self.requirement.proof_rows
        weights, known = rows.weights, rows.target.known
        favourable = rows.target.among([self.requirement.favoured])

        def among_the_selected(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
            return per(self.selected @ (weights * values), self.selected @ weights)

        # An adjustment selects people who were refused before, so the known outcomes hide its cost.
        expected = among_the_selected(np.where(known, favourable, self.chances[0]), weights)
        of_gaps = {
            "outcome_known": among_the_selected(known, weights),
            "expected_precision": expected,
        }
        aucs = [np.nan] * len(self.chances)
        if 0 < favourable.sum() < known.sum():
            aucs = [auc(own[known], favourable[known], weights[known]) for own in self.chances]
        columns = {
            "selection_rate": self.rates,
            "changed": (self.selected != self.selected[0]) @ weights / weights.sum(),
            "precision": among_the_selected(favourable, weights * known),
            **({} if known.all() else of_gaps),
            "auc": aucs,
            "cost": expected[0] - expected,
            "impact_ratio": [table["impact_ratio"].min() for table in self.tables],
            "impact_ratio_low": [table["impact_ratio_low"].min() for table in self.tables],
            "passed": self.passed,
            "chosen": np.arange(len(self.passed)) == self.chosen,
        }
        return pd.DataFrame(columns)

    def statement(self, frozen: list[str]) -> str:
        """Say what was proven of the chosen candidate, for whom, and on what assumptions.

        `frozen` names the parts that were trained elsewhere.
        """
        requirement, sample = self.requirement, self.requirement.proof_rows
        lowest = self.tables[self.chosen]["impact_ratio"].min()
        claims = [str(claim) for claim in requirement.claims if not claim.strata]
        sentences = [
            f"With {100 * requirement.confidence:g}% confidence, the "
            f"{'adjusted' if self.chosen else 'unadjusted'} model has an impact ratio of at least "
            f"{requirement.min_ratio:g}{requirement.among} for {', and for '.join(claims)}.",
            f"It selects those who are likeliest to have {requirement.outcome}, the favourable "
            "outcome.",
            f"Of the {len(sample):,} rows of the proof it selected {self.rates[self.chosen]:.1%}, "
            f"and the lowest of these ratios was {lowest:.3f}.",
        ]
        if n_gaps := np.sum(~sample.target.known):
            sentences.append(
                f"The ratios count all these rows, also the {n_gaps:,} without a known outcome."
            )
        if requirement.among:
            sentences.append(
                "That is equal opportunity, which leaves the groups' overall selection rates free."
            )
        if sample.strata:
            proven = [str(claim) for claim in requirement.claims if claim.strata]
            sentences.append(
                f"The ratios are pooled within {sample.strata.name}, and may not hold overall."
            )
            if proven:
                sentences.append(f"They also hold in single strata: {'; '.join(proven)}.")
            sentences.append(
                "Where a stratum is too small to be proven on its own, the proof is about the "
                "average, in which opposite gaps can cancel."
            )
        left_out = list(self._left_out())
        if left_out:
            sentences.append(f"The proof leaves out {', '.join(left_out)}.")
        n_known = min(len(claim.rows.rows) for claim in requirement.overall)
        if n_unknown := requirement.is_compared.sum() - n_known:
            sentences.append(f"It says nothing of {n_unknown:,} rows whose group is unknown.")
        if sample.strata or sample.effective_size < _AS_IF_INDEPENDENT * len(sample):
            sentences.append(
                "It is approximate, since it rests on weights, repeated persons or controls."
            )
        if frozen:
            sentences.append(
                f"It assumes that {' and '.join(frozen)} never learned from the rows of the proof, "
                "which cannot be checked."
            )
        return " ".join(sentences)

    def note_the_rate(self) -> None:
        """Warn if the chosen candidate does not select as many as were meant to be."""
        requirement, rate = self.requirement, self.rates[self.chosen]
        wish, size = requirement.selection_rate, requirement.proof_rows.effective_size
        if wish is None and min(rate, 1 - rate) < _LOPSIDED:
            note(
                f"threshold={requirement.threshold} selects {rate:.1%} of the rows. It is the "
                f"least chance of {requirement.outcome} that earns a selection, and not the most "
                "risk. If that is not what you meant, change it, or pass selection_rate=.",
                FairnessWarning,
            )
        elif wish and abs(rate - wish) > _RATE_MISSED + 4 * np.sqrt(wish * (1 - wish) / size):
            note(
                f"selection_rate={wish} was asked for, but the model selects {rate:.1%} of the "
                "rows of the proof, and is proven at that rate. Many rows may share one score, or "
                "these rows differ from those that the transformer learned from.",
                FairnessWarning,
            )

    def _left_out(self) -> Iterator[str]:
        """Name the groups that only an earlier fit saw, and those under `min_share`."""
        for factor in self.requirement.sample.factors:
            for label in compress(factor.labels, factor.counts == 0):
                yield f"{factor.name} = {label!r} (no rows)"
        for claim in self.requirement.overall:
            rates = averages(claim.rows, self.selected[self.chosen, claim.rows.rows])
            for group in np.flatnonzero(~claim.covered).tolist():
                n_own = claim.rows.counts[group]
                seen = f"{rates[group]:.1%} of {n_own:,} selected" if n_own else "no rows"
                yield f"{claim.name(group)} ({seen})"

    def _meets(self, selected: np.ndarray, risk: float) -> bool:
        claims = self.requirement.claims
        return all((c.verdict(selected, risk).words[c.covered] == "meets").all() for c in claims)

    def _table(self, selected: np.ndarray) -> pd.DataFrame:
        tables = []
        for claim in self.requirement.claims:
            verdict, rows = claim.verdict(selected, claim.standard.risk), claim.lineup.rows
            labels = pd.Series(rows.factor.labels, dtype=object)
            columns = {
                "attribute": rows.factor.name,
                "group": labels,
                "reference": labels[verdict.against].reset_index(drop=True),
                "rows": rows.counts,
                "impact_ratio": verdict.ratios.values,
                "impact_ratio_low": np.nan_to_num(verdict.ratios.low),
            }
            if self.requirement.sample.strata:
                strata = claim.strata.labels if claim.strata else [None]
                columns["stratum"] = pd.Series(strata, dtype=object)[claim.lineup.stratum].array
            tables.append(pd.DataFrame(columns)[claim.covered])
        return pd.concat(tables, ignore_index=True)
