"""Test the candidates on rows that they have never seen, and put the result into words.

The candidates are tested in a fixed order, the likeliest to pass first, until one fails. A false
claim then needs the first candidate that is truly under the line to pass, so the whole search has
the risk of one test (Angelopoulos et al., Learn then Test, 2021).
"""

from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fairorth._data.comparisons import GroupedRows
from fairorth._data.decisions import ratios_among
from fairorth._postprocessing.requirement import Requirement
from fairorth._stats.means import averages
from fairorth._stats.ranks import auc
from fairorth._stats.ratios import Ratios
from fairorth._utils.findings import note
from fairorth._utils.messages import at_least, listing
from fairorth.exceptions import FairnessWarning

_RATE_MISSED = 0.015  # beyond the noise; a larger miss is reported
_ON_ITS_OWN = 0.1  # the share of the risk for the unadjusted model, if the order is only a guess
_AS_IF_INDEPENDENT = 0.99  # of the rows' worth; a few chance duplicates cost less than this
_POWER = 0.9  # the chance of a proof, with the number of rows that an error suggests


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
    grouped: list[GroupedRows]  # by each factor
    weights: np.ndarray
    size: float  # the effective number of persons
    favourable: np.ndarray  # marks the rows whose y is the favourable class
    chances: np.ndarray  # (candidates, rows)
    thresholds: np.ndarray
    ordered_on_data: bool  # whether other rows showed each candidate likelier to pass than the last

    @cached_property
    def selected(self) -> np.ndarray:
        return self.chances >= self.thresholds[:, None]

    @cached_property
    def rates(self) -> np.ndarray:
        return np.average(self.selected, axis=1, weights=self.weights)

    @cached_property
    def tables(self) -> list[pd.DataFrame]:
        return [self._table(selected) for selected in self.selected]

    @cached_property
    def passed(self) -> np.ndarray:
        risk = 1 - self.requirement.confidence
        spared = 0 if self.ordered_on_data or len(self.chances) == 1 else _ON_ITS_OWN * risk
        passed = np.zeros(len(self.chances), dtype=bool)
        for at in reversed(range(len(passed))):
            if not self._meets(self.selected[at], risk - spared):
                break
            passed[at] = True
        # Full balance can fail where the unadjusted model is far above the line.
        passed[0] |= spared > 0 and self._meets(self.selected[0], spared)
        return passed

    @property
    def chosen(self) -> int:
        """The least adjusted candidate that passed."""
        return int(self.passed.argmax())

    def alternatives(self) -> pd.DataFrame:
        weights, favourable = self.weights, self.favourable
        with np.errstate(invalid="ignore"):
            precision = self.selected @ (weights * favourable) / (self.selected @ weights)
        varied = favourable.any() and not favourable.all()
        columns = {
            "selection_rate": self.rates,
            "changed": (self.selected != self.selected[0]) @ weights / weights.sum(),
            "precision": precision,
            "auc": [auc(own, favourable, weights) if varied else np.nan for own in self.chances],
            "cost": precision[0] - precision,
            "impact_ratio": [table["impact_ratio"].min() for table in self.tables],
            "impact_ratio_low": [table["impact_ratio_low"].min() for table in self.tables],
            "passed": self.passed,
            "chosen": self.passed & (np.arange(len(self.passed)) == self.chosen),
        }
        return pd.DataFrame(columns).rename_axis("candidate")

    def statement(self, favoured: Any, controls: str | None, absent: list[str]) -> str:
        """Say what was proven of the chosen candidate, for whom, and on what assumptions.

        `absent` names the groups that a frozen transformer knows, but that have no rows here.
        """
        requirement, n_rows, table = self.requirement, len(self.weights), self.tables[self.chosen]
        claims, left_out = [], list(absent)
        for coverage, rows in zip(requirement.coverage, self.grouped, strict=True):
            if coverage.covered.any():
                claims.append(coverage.claim)
            rates = averages(rows, self.selected[self.chosen][rows.rows])
            for group in np.flatnonzero(~coverage.covered).tolist():
                n_own = rows.counts[group]
                seen = f"{rates[group]:.1%} of {n_own:,} selected" if n_own else "no rows"
                left_out.append(f"{coverage.name(group)} ({seen})")
        sentences = [
            f"With {100 * requirement.confidence:g}% confidence, the "
            f"{'adjusted' if self.chosen else 'unadjusted'} model has an impact ratio of at least "
            f"{requirement.min_ratio:g} for {', and for '.join(claims)}.",
            f"On {n_rows:,} rows that it did not learn from, it gave the favourable decision "
            f"({favoured!r}) to {self.rates[self.chosen]:.1%}, and the lowest of these ratios was "
            f"{table['impact_ratio'].min():.3f}.",
        ]
        if controls is not None:
            sentences.append(f"The ratios are pooled within {controls}, and may not hold overall.")
        if left_out:
            sentences.append(f"The proof leaves out {', '.join(left_out)}.")
        n_unknown = n_rows - min(len(rows.rows) for rows in self.grouped)
        if n_unknown:
            sentences.append(f"It says nothing of {n_unknown:,} rows whose group is unknown.")
        if controls is not None or self.size < _AS_IF_INDEPENDENT * n_rows:
            sentences.append(
                "It is approximate, since it rests on weights, repeated persons or controls."
            )
        return " ".join(sentences)

    def note_of_missed_rate(self) -> None:
        wish, rate = self.requirement.selection_rate, self.rates[self.chosen]
        if wish and abs(rate - wish) > _RATE_MISSED + 4 * np.sqrt(wish * (1 - wish) / self.size):
            note(
                f"selection_rate={wish} was asked for, but the model selects {rate:.1%} of the "
                "rows of the proof, and is proven at that rate. Many rows may share one score, or "
                "these rows differ from those that the transformer learned from.",
                FairnessWarning,
            )

    def failure(self, n_rows: int) -> str:
        """Say why the first candidate to be tested failed, and what could help."""
        if not self.rates[-1]:
            return (
                "Nobody in the rows of the proof is selected, so there is no impact ratio to "
                "prove. Lower threshold, or raise selection_rate."
            )
        line, table = self.requirement.min_ratio, self.tables[-1].sort_values("impact_ratio_low")
        attribute, group, *_, low = table.iloc[0]
        at = [rows.factor.name for rows in self.grouped].index(attribute)
        coverage, rows = self.requirement.coverage[at], self.grouped[at]
        # The lowest limit is often against a small group, and not that with the highest rate.
        code = rows.factor.labels.index(group)
        ratios = self._ratios(self.selected[-1], 1 - self.requirement.confidence)[at]
        pair = [code, int(ratios.limiting[code])]
        both = rows.pair(*pair)
        own, theirs = averages(both, self.selected[-1][both.rows])[pair]
        ratio = own / theirs if theirs > 0 else np.nan
        found = "no impact ratio" if np.isnan(ratio) else f"an impact ratio of {ratio:.2f}"
        seen = (
            f"No model could be proven to meet min_ratio={line:g}. Under the most adjusted "
            f"candidate, {coverage.name(code)} has {found} against "
            f"{rows.factor.labels[pair[1]]!r}. With their {rows.counts[code]:,} and "
            f"{rows.counts[pair[1]]:,} rows in the proof, it could be as low as {at_least(low)}."
        )
        others = table["group"][table["impact_ratio_low"] < line][1:]
        if len(others):
            seen += f" Also unproven: {listing(others)}."
        ways = [self._more_rows(both.sizes[pair], ratio, n_rows), self._fewer_groups(at, pair)]
        if len(rows.factor.columns) > 1:
            ways.append("prove each attribute alone, with intersections=False on the transformer")
        ways.append("compare with one large group only, by naming it as reference_group")
        lower = np.floor(19 * low) / 20  # another line has other candidates, so leave some room
        ways.append(
            "ask for a lower min_ratio" + (f", such as {lower:g}" if lower >= line / 2 else "")
        )
        return f"{seen} You can " + "; or ".join(ways) + "."

    def _more_rows(self, sizes: np.ndarray, seen: float, n_rows: int) -> str:
        """Estimate the rows that would prove a pair at parity, or else at the ratio seen."""
        for ratio in (1, seen):
            growth = self._growth_needed(sizes, ratio, _POWER)
            if 1 < growth < np.inf:
                return f"fit on about {float(f'{growth * n_rows:.2g}'):,.0f} rows or more"
        return "let the transformer read the group (group_aware=True), as more rows may not help"

    def _fewer_groups(self, failed: int, pair: list[int]) -> str:
        """Find the `min_share` that leaves out the smaller of a pair, and all hopeless groups."""
        found = []
        for at, coverage in enumerate(self.requirement.coverage):
            sizes = self.grouped[at].sizes
            for group in np.flatnonzero(coverage.may_be_left_out).tolist():
                is_to_blame = at == failed and group == pair[coverage.shares[pair].argmin()]
                against_the_largest = np.array([sizes[group], sizes.max()])
                if is_to_blame or self._growth_needed(against_the_largest, 1, power=0.5) > 1:
                    found.append((coverage.shares[group], coverage.name(group)))
        if not found:
            return "merge groups (min_share cannot leave these out)"
        share, name = max(found)
        above = np.floor(share * 1000 + 1) / 1000
        return f"leave out {name} and any smaller group, with min_share={above:g}"

    def _growth_needed(self, sizes: np.ndarray, ratio: float, power: float) -> float:
        """Return how many times their rows two groups need, to prove this true ratio so often."""
        line, rate = self.requirement.min_ratio, self.rates[-1]
        if not ratio > line:
            return np.inf
        margin = np.log(ratio / line) / ndtri([self.requirement.confidence, power]).sum()
        return (1 - rate) / rate * (1 / sizes.clip(0.5)).sum() / margin**2

    def _ratios(self, selected: np.ndarray, risk: float) -> list[Ratios]:
        found = []
        for coverage, every in zip(self.requirement.coverage, self.grouped, strict=True):
            rows = every.where(coverage.covered[every.groups])
            ratios = ratios_among(rows, selected, coverage.references, risk)
            # Of a group that could be compared with nobody, nothing is known.
            found.append(ratios._replace(low=np.nan_to_num(ratios.low)))
        return found

    def _meets(self, selected: np.ndarray, risk: float) -> bool:
        factors = zip(self.requirement.coverage, self._ratios(selected, risk), strict=True)
        return all((r.low[c.covered] >= self.requirement.min_ratio).all() for c, r in factors)

    def _table(self, selected: np.ndarray) -> pd.DataFrame:
        records, found = [], self._ratios(selected, 1 - self.requirement.confidence)
        for coverage, rows, ratios in zip(
            self.requirement.coverage, self.grouped, found, strict=True
        ):
            labels = coverage.factor.labels
            records += [
                {
                    "attribute": coverage.factor.name,
                    "group": labels[group],
                    "reference": labels[ratios.against[group]],
                    "rows": rows.counts[group],
                    "impact_ratio": ratios.values[group],
                    "impact_ratio_low": ratios.low[group],
                }
                for group in np.flatnonzero(coverage.covered)
            ]
        kinds = {"rows": int, "impact_ratio": float, "impact_ratio_low": float}
        return pd.DataFrame(records, dtype=object).astype(kinds)
