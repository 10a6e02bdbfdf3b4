"""Fit a balanced output, cells or a score, on the held-out scores of any scoring model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.stats import gmean
from tqdm import tqdm

from fairorth._balance.calibration import calibrate
from fairorth._balance.cell_fitting import fit_cells
from fairorth._balance.cells import Cells
from fairorth._balance.held_out import Cohort, HeldOut, cohorts_of
from fairorth._balance.score import Score
from fairorth._balance.score_fitting import fit_score
from fairorth._fitting import advice
from fairorth._fitting.cross_fitting import balancing_rows, barely_trained, judging_members
from fairorth._grouped import Strata, strata_of
from fairorth._input.features import Chunk
from fairorth._input.fingerprints import row_uniforms
from fairorth._input.sample import Sample
from fairorth._input.target import Target, positive_class
from fairorth._messages import listing
from fairorth._scoring.scores import Scores
from fairorth._settings import Settings
from fairorth._threads import one_thread

_MAX_PRICES = 50_000  # cells times cohorts; beyond it, solving takes many minutes
# Gives a chunk's scores and (members, rows, components) codes, given also its rows' numbers.
Scorer = Callable[[Chunk, np.ndarray], tuple[Scores, np.ndarray]]


@dataclass(frozen=True)
class Balancing:
    """What is to be balanced. It is settled first, so that bad input fails before training."""

    sample: Sample
    settings: Settings
    strata: Strata
    folds: np.ndarray
    held: np.ndarray  # marks the rows that some member skips
    n_cells: int
    width: int  # about how many numbers the problem holds for each row

    @classmethod
    def of(cls, sample: Sample, settings: Settings, folds: np.ndarray, n_members: int) -> Self:
        strata, held = strata_of(sample, settings), folds < n_members
        weights = sample.weights * held / (sample.weights @ held)
        cohorts = cohorts_of(sample.factors, strata.of_row, weights, sample.persons)
        if sample.groups:
            _require_peers(sample, strata)
        n_cells = 0 if settings.output == "score" else _n_cells(settings, sample, cohorts)
        advice.warn_of_small_groups(sample, strata, cohorts, n_cells)
        advice.warn_of_resampling(sample, settings)
        return cls(sample, settings, strata, folds, held, n_cells, max(n_cells, 24) + len(cohorts))

    def fit(self, scorer: Scorer, scorer_width: int, seed: int, *, monotone: bool) -> Cells | Score:
        settings, budget = self.settings, self.settings.leakage_budget
        rows, codes, draws = self._held_out(scorer, scorer_width, seed)
        output: Cells | Score
        with one_thread(), tqdm(desc="Balancing", unit="step", disable=not settings.verbose) as bar:
            aware = settings.group_aware and self.sample.groups is not None
            calibration = calibrate(
                rows, bar.update, n_cells=self.n_cells, group_aware=aware, monotone=monotone
            )
            if settings.output == "score":
                positive = _positive_output(self.sample, settings)
                fitter = settings.score_fitter or fit_score
                output, gaps = fitter(rows, calibration, bar.update, positive, budget)
            else:
                _require_solvable(self.n_cells, len(calibration.constraints))
                output, gaps = fit_cells(
                    rows, calibration, bar.update, codes, draws, self.n_cells, budget, seed
                )
        advice.warn_of_output(output, gaps, self.sample, self.strata)
        return output

    def _held_out(
        self, scorer: Scorer, scorer_width: int, seed: int
    ) -> tuple[HeldOut, np.ndarray, np.ndarray]:
        """Return the rows to balance on, with their codes and their lots."""
        sample, strata = self.sample, self.strata
        chosen, weights = balancing_rows(sample, self.held, strata, self.width, seed)
        features, parts, draws = sample.features.subset(chosen), [], []
        for span in features.spans(scorer_width):
            scores, codes = scorer(chunk := Chunk(features, span), chosen[span])
            parts.append((scores.target, scores.group, codes))
            draws.append(row_uniforms(chunk.matrix, 1, seed)[:, 0])
        target, group, codes = (np.concatenate(part, axis=1) for part in zip(*parts, strict=True))
        rows = HeldOut(
            Scores(target, group),
            judging_members(sample, self.folds)[chosen],
            [Target(target.values[chosen], target.labels) for target in sample.targets],
            [outcomes[chosen] for outcomes in sample.outcomes],
            [replace(factor, codes=factor.codes[chosen]) for factor in sample.factors],
            strata.take(chosen),
            weights,
            sample.persons[chosen],
        )
        if barely_trained(rows, self.folds[chosen]):
            rows = replace(rows, folds=np.full_like(rows.folds, -1))
        return rows, np.einsum("mr,mrc->rc", rows.member_shares, codes), np.concatenate(draws)


def require_suitable_targets(sample: Sample, settings: Settings) -> None:
    if not sample.targets and (settings.balances or settings.lambda_r == 0):
        cause = f"output={settings.output!r}" if settings.balances else "lambda_r=0"
        raise ValueError(
            f"{cause} requires y to be passed, but the target y is None. To learn a code "
            'without a target, use OrthogonalFairTransformer(output="sample", noise="fresh").'
        )
    if settings.output == "score":
        _positive_output(sample, replace(settings, pos_label=None))


def _positive_output(sample: Sample, settings: Settings) -> int:
    labels: list[Any] | None = sample.targets[0].labels
    if len(sample.targets) > 1 or len(labels or []) > 2:
        found = (
            f"{len(sample.targets)} columns"
            if sample.targets[1:]
            else f"the classes {listing(labels or [])}"
        )
        raise ValueError(
            f'output="score" ranks rows by one binary target or one quantity, but y has {found}. '
            'Use output="balanced", or target_type="continuous" for ordered numbers.'
        )
    return positive_class(labels, settings.pos_label, guess=True) if labels else 0


def _n_cells(settings: Settings, sample: Sample, cohorts: list[Cohort]) -> int:
    """Choose few cells for small groups: each one adds sampling noise to the balance."""
    if settings.n_cells:
        return settings.n_cells
    # A rare group cannot be balanced well at any resolution, so it does not set it for all.
    sizes, shares = np.reshape([(cohort.size, cohort.share) for cohort in cohorts], (-1, 2)).T
    typical = gmean(sizes, weights=shares) if cohorts else sample.effective_size
    n_cells = 0
    for labels in (target.labels for target in sample.targets):
        by_size = int(np.clip(round(0.8 * typical ** (1 / 3)), 4, 12 if labels else 16))
        n_cells += max(by_size + len(labels or "..") - 2, round(1.5 * len(labels or [])))
    return round(n_cells / len(sample.targets) ** 0.15)  # targets tend to go together


def _require_peers(sample: Sample, strata: Strata) -> None:
    sizes = (strata.group_sizes(part.codes, len(part.labels) + 1) for part in sample.factors)
    if all((np.count_nonzero(counts, axis=1) < 2).all() for counts in sizes):
        raise ValueError(
            f"No constrained class of y ({listing(strata.labels)}) has rows from two groups, so "
            'there is nothing to equalise. Add such rows, or use constraint="demographic_parity".'
        )


def _require_solvable(n_cells: int, n_constraints: int) -> None:
    if n_cells * n_constraints > _MAX_PRICES:
        raise ValueError(
            f"Balancing {n_constraints:,} groups over {n_cells:,} cells takes more than "
            f"{_MAX_PRICES:,} prices. Lower n_cells, merge groups, or set intersections=False."
        )
