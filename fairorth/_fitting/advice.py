"""What a fit tells its user: who is left unprotected, and what fairness cost."""

import numpy as np

from fairorth._balance.cells import Cells
from fairorth._balance.gaps import Gaps
from fairorth._balance.held_out import Cohort
from fairorth._balance.score import Score
from fairorth._grouped import Strata
from fairorth._input.sample import Sample
from fairorth._messages import listing, warn
from fairorth._settings import Settings
from fairorth.exceptions import CollapseWarning, FairnessWarning

_ENOUGH_TO_BALANCE = 100  # a rate is then known to within 0.1
_ROWS_PER_CELL = 8  # that a group needs as well
_NO_SIGNAL = 2.5  # standard errors
_GAP_LEFT = 0.02  # beyond the budget and the noise
_RESAMPLED = 1.2  # how much more weight one class has per person than another, at most


def warn_of_idle_parameters(settings: Settings) -> None:
    used_by = {
        "leakage_budget": (0, ("balanced", "score")),
        "group_aware": (False, ("balanced", "score")),
        "n_cells": (None, ("balanced",)),
        "noise": ("row", ("sample",)),
    }
    idle = {
        f"{name}={getattr(settings, name)!r}": outputs[0]
        for name, (unset, outputs) in used_by.items()
        if getattr(settings, name) != unset and settings.output not in outputs
    }
    if idle:
        what = "" if settings.balances else " is the paper's z_T, which is not balanced, so it"
        warn(
            f"output={settings.output!r}{what} ignores {listing(idle, quote=False)}. "
            f'Set output="{next(iter(idle.values()))}".',
            FairnessWarning,
        )


def warn_of_small_groups(
    sample: Sample, strata: Strata, cohorts: list[Cohort], n_cells: int
) -> None:
    if sample.groups is None:
        return
    enough = max(_ENOUGH_TO_BALANCE, _ROWS_PER_CELL * n_cells // len(strata.labels))
    factors, sizes = sample.groups.factors, {cohort.key: cohort.size for cohort in cohorts}
    small: list[str] = []
    thin: list[str] = []
    for at, factor in enumerate(factors):
        for group, stratum in np.ndindex(len(factor.labels), len(strata.labels)):
            size = sizes.get((at, group, stratum), 0)
            if size < enough and len(small) + len(thin) < 1000:
                name = _name(sample, strata, (at, group, stratum))
                name += f" ({size:.0f} row{'s' * (round(size) != 1)})"
                (thin if len(factor.columns) > 1 else small).append(name)
    rows = "rows" if sample.effective_size == len(sample) else "rows' worth of evidence"
    found = [
        f"Unprotected, so the output may reveal them: {listing(small, quote=False, most=50)}."
        * bool(small),
        f"Protected only through their attributes: {listing(thin, quote=False, most=20)}."
        * bool(thin),
    ]
    if small or thin:
        fewer_cells = ", or use fewer classes or n_cells" * (enough > _ENOUGH_TO_BALANCE)
        warn(
            f"Too small to balance reliably, with fewer than {enough} {rows} to balance on. "
            f"{' '.join(filter(None, found))} Add rows or merge groups{fewer_cells}.",
            FairnessWarning,
        )


def warn_of_resampling(sample: Sample, settings: Settings) -> None:
    """Copies that favour a class shift the population for which parity is then reached."""
    if sample.person_hashes is not None or settings.constraint != "demographic_parity":
        return
    for target in (target for target in sample.targets if target.labels and sample.groups):
        n_persons = np.bincount(
            target.values[sample.first_rows], minlength=len(target.labels or [])
        )
        seen = np.flatnonzero(n_persons)
        copies, weight = (
            np.bincount(target.values, w)[seen] / n_persons[seen] for w in (None, sample.weights)
        )
        if min(copies.max() / copies.min(), weight.max() / weight.min()) > _RESAMPLED:
            warn(
                f"Rows with y = {(target.labels or [])[seen[copies.argmax()]]!r} occur "
                f"{copies.max():.1f} times each, as after oversampling. The output is then fair "
                "for that mix, and not for the real one. Resample after this transformer, or give "
                "the later model class_weight; sample_weight here can undo a resampling.",
                FairnessWarning,
            )


def warn_of_output(output: Cells | Score, gaps: Gaps, sample: Sample, strata: Strata) -> None:
    if isinstance(output, Cells) and output.stage.temperature:
        warn(
            "The groups could be balanced only by lot, so similar rows may get different cells. "
            "Each row's lot follows from its values, and repeats. output='score' draws none.",
            FairnessWarning,
        )
    if gaps.excess > output.budget + _GAP_LEFT:
        worst = gaps.beyond_noise.argmax()
        first, second = (_name(sample, strata, cohort.key) for cohort in gaps.pairs[worst])
        warn(
            f"Balancing fell short: on held-out rows a gap of {gaps.observed[worst]:.2f} is left "
            f"between {first} and {second}. Try "
            + ("group_aware=True, or " * (not output.group_aware))
            + 'output="balanced", which can merge cells; and certify the result.',
            FairnessWarning,
        )
    for at, (before, after) in enumerate(
        zip(output.unbalanced_quality, output.stage.quality, strict=True)
    ):
        y = f"column {at} of y" if len(sample.targets) > 1 else "y"
        if before.signal < _NO_SIGNAL * before.noise:
            warn(
                f"The output has nothing to predict with: no signal for {y} was found even before "
                f"balancing. Chance can explain a held-out {before.metric} of {before.value:.2f} "
                f"on {sample.effective_size:,.0f} persons. Add rows or columns.",
                CollapseWarning,
            )
        elif after.signal < before.signal / 2:
            left = "little" if after.signal > before.signal / 5 else "nothing"
            warn(
                f"Fairness leaves {left} to "
                f"predict with: the held-out {before.metric} for {y} falls from {before.value:.2f} "
                f'to {after.value:.2f}. Try group_aware=True, constraint="equalized_odds", a '
                "larger leakage_budget, intersections=False, or columns less tied to the group.",
                CollapseWarning,
            )


def _name(sample: Sample, strata: Strata, key: tuple[int, int, int]) -> str:
    factors = sample.factors
    factor, group, stratum = factors[key[0]], *key[1:]
    own = len(factors) > 1 and len(factor.columns) == 1
    return f"{factor.name} = " * own + strata.name(stratum, factor.labels[group])
