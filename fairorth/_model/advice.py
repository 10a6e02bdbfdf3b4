"""What a fit tells its user: who is left unprotected, and what fairness cost."""

import numpy as np

from fairorth._balance.cells import Cells
from fairorth._balance.code import BalancedCode
from fairorth._balance.gaps import Gaps
from fairorth._balance.score import Score
from fairorth._data.comparisons import GroupedRows, note_of_revealing_controls, supported_axes
from fairorth._data.sample import Sample
from fairorth._stats.sizes import RELIABLE_GROUP
from fairorth._utils.messages import listing, note
from fairorth._utils.parameters import Settings
from fairorth.exceptions import CollapseWarning, FairnessWarning

_ROWS_PER_CELL = 8  # that a group needs, if that is more than any group does
_NO_SIGNAL = 2.5  # standard errors
_GAP_LEFT = 0.02  # beyond the budget and the noise
_MANY_MERGED = 0.1  # of the rows
_RESAMPLED = 1.2  # how much more weight one class has per person than another, at most
_FAR_WIDER = 2  # axes, which about double the bound of a certificate
_BALANCE_IT = 'discriminator="auto"'


def note_of_idle_parameters(settings: Settings) -> None:
    remedies = {
        "leakage_budget": settings.leakage_budget and not settings.balances and _BALANCE_IT,
        "group_aware": settings.group_aware and not settings.balances and _BALANCE_IT,
        "n_cells": settings.n_cells and settings.output != "balanced" and 'output="balanced"',
        "noise": settings.noise != "row" and settings.output != "sample" and 'output="sample"',
    }
    what = "" if settings.balances else " is here the paper's z_T, which is not balanced, so it"
    for name in filter(remedies.get, remedies):
        note(
            f"output={settings.output!r}{what} ignores {name}={getattr(settings, name)!r}. "
            f"Set {remedies[name]}.",
            FairnessWarning,
        )


def note_of_groups(sample: Sample, grouped: list[GroupedRows], n_cells: int) -> None:
    """Name the groups that are too small to be balanced."""
    note_of_revealing_controls(sample)
    n_strata = len(grouped) // max(len(sample.factors), 1)
    enough = max(RELIABLE_GROUP, _ROWS_PER_CELL * n_cells // max(n_strata, 1))
    alone: list[str] = []
    crossed: list[str] = []
    for own in grouped:
        (crossed if len(own.factor.columns) > 1 else alone).extend(own.describe(own.sizes < enough))

    sentences = []
    if alone or crossed:
        rows = "rows" if sample.effective_size == len(sample) else "rows' worth of evidence"
        sentences.append(
            f"Too small to balance reliably, with fewer than {enough} {rows} to balance on."
        )
    if alone:
        names = listing(alone, quote=False, most=50)
        sentences.append(f"Unprotected, so the output may reveal them: {names}.")
    if crossed:
        names = listing(crossed, quote=False, most=20)
        sentences.append(f"Protected only through their attributes: {names}.")
    if sentences:
        fewer_cells = ", or use fewer classes or n_cells" if enough > RELIABLE_GROUP else ""
        note(f"{' '.join(sentences)} Add rows or merge groups{fewer_cells}.", FairnessWarning)


def note_of_resampling(sample: Sample, settings: Settings) -> None:
    """Copies that favour a class shift the population for which parity is then reached."""
    if sample.person_hashes is not None or settings.constraint != "demographic_parity":
        return
    for target in (target for target in sample.targets if target.labels and sample.groups):
        classes = target.values + 1  # the first holds the rows without an outcome
        n_persons = np.bincount(classes[sample.first_rows], minlength=classes.max() + 1)
        seen = np.flatnonzero(n_persons)
        copies, weight = (
            np.bincount(classes, w)[seen] / n_persons[seen] for w in (None, sample.weights)
        )
        if min(copies.max() / copies.min(), weight.max() / weight.min()) > _RESAMPLED:
            note(
                f"Rows with y = {[None, *(target.labels or [])][seen[copies.argmax()]]!r} occur "
                f"{copies.max():.1f} times each, as after oversampling. The output is then fair "
                "for that mix, and not for the real one. Resample after this transformer, or give "
                "the later model class_weight; sample_weight here can undo a resampling.",
                FairnessWarning,
            )


def note_of_output(
    output: Cells | Score | BalancedCode, gaps: Gaps, sample: Sample, settings: Settings
) -> None:
    looser = "a larger leakage_budget" if settings.price is None else "a lower lambda_e"
    if not isinstance(output, BalancedCode) and output.stage.drawn:
        note(
            "The groups could be balanced only by lot: similar rows get different outputs at "
            "random. A row's draw follows from its values, and repeats. FairDecisionClassifier "
            f"draws none, and neither does the output under {looser}.",
            FairnessWarning,
        )
    if gaps.excess > output.budget + _GAP_LEFT:
        worst = gaps.beyond_noise.argmax()
        first, second = gaps.names[worst]
        remedies = (
            "fewer groups or more rows" if output.calibration.group_aware else "group_aware=True"
        )
        if isinstance(output, BalancedCode):
            blurred = "" if output.fresh else 'output="sample" with noise="fresh", '
            remedies = f'{blurred}fewer n_components or output="balanced"'
        note(
            f"Balancing fell short: on held-out rows a gap of {gaps.observed[worst]:.2f} is left "
            f"between {first} and {second}. Try {remedies}, and certify the result.",
            FairnessWarning,
        )
    elif 0 < settings.leakage_budget < gaps.floor.max(initial=0):
        note(
            f"leakage_budget={output.budget:g} changes nothing: sampling error alone leaves a gap "
            f"of about {gaps.floor.max():.3f} between groups of these sizes, so the output is that "
            "of full balance. Raise the budget to buy accuracy, or set it to 0.",
            FairnessWarning,
        )
    if isinstance(output, BalancedCode) and sample.groups:
        _note_if_too_wide(output, sample)
    for at, (before, after) in enumerate(
        zip(output.unbalanced_quality, output.stage.quality, strict=True)
    ):
        y = f"column {at} of y" if len(sample.targets) > 1 else "y"
        if before.signal < -_NO_SIGNAL * before.noise:
            note(
                f"The model ranks backwards: its held-out {before.metric} for {y} is "
                f"{before.value:.2f}. If it is frozen or a column of scores, check that a high "
                "score means the positive class, and that y is coded as it was for the model.",
                CollapseWarning,
            )
        elif before.signal < _NO_SIGNAL * before.noise:
            note(
                f"The output has nothing to predict with: no signal for {y} was found even before "
                f"balancing. Chance can explain a held-out {before.metric} of {before.value:.2f} "
                f"on {sample.effective_size:,.0f} persons. Add rows or columns.",
                CollapseWarning,
            )
        elif after.signal < before.signal / 2:
            left = "little" if after.signal > before.signal / 5 else "nothing"
            note(
                f"Fairness leaves {left} to "
                f"predict with: the held-out {before.metric} for {y} falls from {before.value:.2f} "
                f'to {after.value:.2f}. Try group_aware=True, constraint="equalized_odds", '
                f"{looser}, intersections=False, or columns less tied to the group.",
                CollapseWarning,
            )
        elif isinstance(output, Score) and output.stage.merged_share > _MANY_MERGED:
            note(
                f"The score gave up resolution: about {output.stage.merged_share:.0%} of the rows "
                "tie with their neighbours, since a cut-off between them would part the groups. "
                f"On new rows, expect a gap near {gaps.expected:.2f}. Columns with finer values, "
                f"or {looser}, would keep more of the order.",
                FairnessWarning,
            )


def _note_if_too_wide(output: BalancedCode, sample: Sample) -> None:
    n_axes, supported = output.axes.shape[1], supported_axes(sample, sampled=output.sampled)
    if n_axes <= supported + _FAR_WIDER:
        return
    no_bound = ", and certify will give a bound too wide to be of use" if output.fresh else ""
    note(
        f"A code of {n_axes} components is finer than these rows can balance. Expect a later model "
        f"to find a gap near {output.stage.leakage:.2f}{no_bound}. Use at most {supported} "
        'n_components or output="balanced", or add rows of the smallest group.',
        FairnessWarning,
    )
