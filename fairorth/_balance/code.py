"""z_T as a continuous code: as the paper has it, or balanced by a move along each row's contrasts.

A step draws random waves cos(W z + b), and measures the imbalance m_j of each, as `problem.py` does
for an option. With S = sin(W z + b), the least move that would cancel it is

    z  ←  z + Σ_j d_j (S ∘ a_j) W,    where  (W Wᵀ ∘ mean(d_j² SᵀS) + ridge) a_j = m_j.

That is a Gauss-Newton step on the maximum mean discrepancy between the groups. The contrasts d_j
are first made uncorrelated, so that each a_j can be solved for on its own.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.utils import gen_batches

from fairorth._balance.calibration import Calibration
from fairorth._balance.cells import nearest_centres
from fairorth._balance.gaps import GapMeter, Gaps, meet_budgets
from fairorth._balance.held_out import HeldOut, Quality
from fairorth._balance.output import Batch, Output
from fairorth._data.levels import combine
from fairorth._stats.distances import between_gaussians
from fairorth._utils.parameters import Settings

_N_STEPS, _RATE = 32, 0.35  # a full step would fold the code, which leaves detail for a probe
_WAVES_PER_AXIS, _MAX_WAVES = 32, 256  # in each step; its time grows as their square
# Frequencies, per unit of the code's spread. Noise hides what is finer than the last.
_COARSEST, _FINEST_AT_FIRST, _FINEST_UNDER_NOISE = 0.5, 2.0, 5.0
_RIDGE = 2.5  # per wave, over κ. It spares the moves that cost far more than they balance.
_SOME_ROWS = 2000  # enough to see how a move changes the waves
_TRUTH = 1 / 3  # of an imbalance comes from the true groups, which are noisier than their estimate
_BLOCK = 512  # rows whose waves fit into the cache
_FAINT = 1e-3  # of the strongest; a weaker combination of the contrasts is rounding or noise
_CHECKED_CELLS = 8  # about as many as the default output has, so that their gaps compare
_CELLS_PER_AXIS = 3  # of a mean: later models then find about the sampling error of so many
# Two sizes of noise, next to the spread along an axis. The first blurs every code, or trees find
# the group in detail that no move has reached; it is scaled as in Scott's rule for a density. The
# second is a sample's. It hides which row a point came from, and costs a target little. Without a
# target all axes count alike, and hiding or certifying them takes more.
_WITH_TARGET, _WITHOUT_TARGET = (0.7, 1 / 3), (1.05, 0.9)
_OF_AN_EMBEDDING = 0.1, 0.9  # without a target. It lacks a table's lattice, which the blur hides.


@dataclass(frozen=True)
class Code(Output):
    """Emits the mean of each row's Gaussian code, or a sample of it."""

    sampled: bool
    fresh: bool  # whether a sample's noise is new each time, or follows from the row

    covers = "every model on one draw of this code per person"
    distance = staticmethod(between_gaussians)

    @staticmethod
    def of(settings: Settings) -> "Code":
        sampled = settings.output == "sample"
        return Code(sampled, sampled and settings.noise == "fresh")

    @property
    def name(self) -> str:  # type: ignore[override]
        return "sample" if self.sampled else "mean"

    def place(self, batch: Batch) -> np.ndarray:
        groups = batch.told.groups
        codes = batch.scoring.encode(batch.inputs, None if groups is None else groups[-1])
        return np.stack([codes.mean_t[0], codes.std_t[0]], axis=1)

    def emit(self, places: np.ndarray, batch: Batch | None) -> np.ndarray:
        mean, std = places[:, 0], places[:, 1]
        if not self.sampled or batch is None:
            return mean
        if not self.fresh:
            return mean + std * ndtri(batch.draws(mean.shape[1]))
        if batch.noise is not None:
            return mean + std * batch.noise
        # Seeded by the system, since noise that can be recomputed hides nothing.
        return mean + std * np.random.default_rng().standard_normal(mean.shape)

    def reads_groups(self, scoring: Any) -> bool:
        return scoring.n_told_groups > 0

    def why_no_certificate(self, scoring: Any) -> str | None:
        if not self.sampled:
            cause = "output='mean' is continuous and has no fresh noise, so rows cannot bound it"
        elif not scoring.variational:
            cause = "With variational=False a sample has no learned noise to hide the group behind"
        elif not self.fresh:
            cause = (
                "With noise='row' the noise follows from the row, so it hides nothing for certain"
            )
        else:
            return None
        return (
            f'{cause}. Refit an OrthogonalFairTransformer with output="balanced", output="score", '
            'or output="sample" with noise="fresh" and variational=True.'
        )


@dataclass(frozen=True)
class Step:
    """One move of (rows, axes) points."""

    frequencies: np.ndarray  # W: (waves, axes)
    phases: np.ndarray  # b
    coefficients: np.ndarray  # a: (constraints, waves)

    def angles(self, points: np.ndarray) -> np.ndarray:
        """Return them in float32, whose sine is far quicker, however precise the points are."""
        return (np.dot(points, self.frequencies.T) + self.phases).astype(np.float32, copy=False)

    def move(self, points: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
        moved = points.copy()
        for own in gen_batches(len(points), _BLOCK):
            pushes = np.dot(contrasts[:, own].T, self.coefficients)
            moved[own] += (pushes * np.sin(self.angles(points[own]))) @ self.frequencies
        return moved


@dataclass(frozen=True)
class CodeStage:
    """How far rows are moved under the leakage budget."""

    strength: float  # the share of the whole way
    quality: list[Quality]
    leakage: float


@dataclass(frozen=True)
class BalancedCode(Code):
    """The members' mean z_T, on the axes that hold something, and moved."""

    calibration: Calibration
    centre: np.ndarray
    axes: np.ndarray  # (components, axes), orthonormal
    spread: float  # the root mean square of the codes' distances from the centre
    steps: list[Step]
    std: float  # of the noise, which is the same for all rows and so says nothing of them
    unbalanced_quality: list[Quality]
    stage: CodeStage
    budget: float

    def place(self, batch: Batch) -> np.ndarray:
        codes = batch.scoring.encode(batch.inputs)
        estimates = self.calibration.read(batch.scoring.scores_of(codes), batch.told)
        contrasts = self.calibration.contrasts(estimates)
        start = moved = (codes.mean_t.mean(axis=0) - self.centre) @ self.axes / self.spread
        for step in self.steps:
            moved = step.move(moved, contrasts)
        points = start + self.stage.strength * (moved - start)
        mean = self.centre + self.spread * points @ self.axes.T
        return np.stack([mean, np.full_like(mean, self.std)], axis=1)

    def emit(self, places: np.ndarray, batch: Batch | None) -> np.ndarray:
        """Add the noise to a mean as to a sample. A mean's is fainter, and follows from the row."""
        return Code(sampled=True, fresh=self.fresh).emit(places, batch)

    def reads_groups(self, scoring: Any) -> bool:
        return self.calibration.group_aware


def fit_code(
    rows: HeldOut,
    calibration: Calibration,
    progress: Callable[[], Any],
    codes: np.ndarray,
    n_axes: int,
    of_an_embedding: bool,
    settings: Settings,
    budget: float,
    seed: int,
) -> tuple[BalancedCode, Gaps]:
    """Balance the `n_axes` main axes of the (rows, components) `codes`, and check the result.

    Rows that a move was fitted on look fairer than new ones, the more so the finer a probe looks.
    So trees probe a second move, which is fitted on half of the persons, on the other half.
    """
    rng, centre = np.random.default_rng(seed), rows.weights @ codes
    variances, axes = _principal_axes(codes - centre, rows.weights)
    axes, spread = axes[:, :n_axes].copy(), float(np.sqrt(variances[:n_axes].sum())) or 1.0
    plain = Code.of(settings)
    without_target = _OF_AN_EMBEDDING if of_an_embedding else _WITHOUT_TARGET
    grain, sampling = _WITH_TARGET if rows.outcomes else without_target
    # The rows limit the detail that can be balanced, as in a histogram, and a blur hides the rest.
    finest = 3 * rows.size ** (1 / (axes.shape[1] + 2))
    blur = grain * rows.size ** (-1 / (axes.shape[1] + 4))
    n_cells = max(_CHECKED_CELLS, _CELLS_PER_AXIS * axes.shape[1])
    if plain.sampled and settings.variational:
        blur, finest, n_cells = max(blur, sampling), _FINEST_UNDER_NOISE, _CHECKED_CELLS
    std = blur * spread / axes.shape[1] ** 0.5
    start = (codes - centre) @ axes / spread
    noise = std / spread * rng.standard_normal(start.shape)

    quarters = (rng.permutation(len(start)) % 4)[rows.sample.persons]
    move = partial(_move, rows, calibration, progress, start, finest, rng)
    (steps, moved), (_, tried) = move(quarters >= 0), move(quarters >= 2)
    meter = GapMeter.of(rows, calibration.group_aware)
    told = rows.sample.group_codes * calibration.group_aware
    pattern = combine([rows.sample.hashes, told], len(start))
    first = np.unique(pattern, return_index=True)[1]

    def on_the_way(end: np.ndarray, strength: float) -> np.ndarray:
        return start + strength * (end - start) + noise

    @cache
    def gaps_of_clusters(strength: float) -> Gaps:
        cells = nearest_centres(on_the_way(moved, strength), rows.weights, n_cells, seed)
        return meter.gaps(meter.shares(cells, cells.max() + 1), ordered=False)

    @cache
    def gaps_at(strength: float, *, alike: bool = False) -> Gaps:
        """Add what trees find; with `alike`, equal rows have the very same code."""
        gaps = gaps_of_clusters(strength)
        points = on_the_way(tried, strength)[first[pattern] if alike else slice(None)]
        probed = meter.probe(points, rows.weights, quarters, seed)
        by_chance = np.where(probed > gaps.observed, 2**0.5, 1) * gaps.noise  # on half of the rows
        return replace(gaps, observed=np.maximum(gaps.observed, probed), noise=by_chance)

    # A wrong estimate of the group can make a move leak, so the path begins at its fairest point.
    path = [1.0, 0.7, 0.0] if budget else [1.0, 0.0]
    fairest = int(np.argmin([gaps_at(strength).divergence for strength in path]))
    strength = meet_budgets([*path[fairest:], 0.0], gaps_at, budget)[budget]
    # Noise that follows from the row does not hide a row that recurs, and no move can.
    recurs = not plain.fresh and len(first) < len(start)
    gaps = gaps_at(strength, alike=True) if recurs else gaps_at(strength)
    output = BalancedCode(
        sampled=plain.sampled,
        fresh=plain.fresh,
        calibration=calibration,
        centre=centre,
        axes=axes,
        spread=spread,
        steps=steps,
        std=std,
        unbalanced_quality=_linear_quality(rows, start),
        stage=CodeStage(strength, _linear_quality(rows, on_the_way(moved, strength)), gaps.leakage),
        budget=budget,
    )
    return output, gaps


def _move(
    rows: HeldOut,
    calibration: Calibration,
    progress: Callable[[], Any],
    points: np.ndarray,
    finest: float,
    rng: np.random.Generator,
    among: np.ndarray,
) -> tuple[list[Step], np.ndarray]:
    """Return the steps that balance the rows marked in `among`, and where they take all rows."""
    if not calibration.constraints or not among.any():
        return [], points
    estimated = calibration.contrasts(calibration.read(rows.scores, rows.told))
    roots = np.sqrt([constraint.penalty for constraint in calibration.constraints])
    penalties, axes = _principal_axes(estimated.T * roots, rows.weights)
    penalties = penalties[penalties > _FAINT * penalties[0]]
    whiten = (axes[:, : len(penalties)] / np.sqrt(penalties)).T * roots
    contrasts = whiten @ estimated
    truths = whiten @ np.array([*calibration.true_contrasts(rows)])
    measured = contrasts + _TRUTH * (truths - contrasts)
    weights = rows.weights[among] / rows.weights[among].sum()
    measured = weights * (measured[:, among] - measured[:, among] @ weights[:, None])
    # Drawn by w d², a plain mean over these rows stands for the mean(d² ...) of all.
    masses = rows.weights * contrasts**2
    typical = [rng.choice(len(points), _SOME_ROWS, p=own / own.sum()) for own in masses]

    points, contrasts, measured = (a.astype(np.float32) for a in (points, contrasts, measured))
    n_waves, steps = min(_WAVES_PER_AXIS * (1 + points.shape[1]), _MAX_WAVES), []
    # The bulk is moved first, and the detail once the groups overlap.
    for top in np.geomspace(_FINEST_AT_FIRST, finest, _N_STEPS):
        frequencies = rng.standard_normal((n_waves, points.shape[1]), dtype=np.float32)
        frequencies *= np.geomspace(_COARSEST, top, n_waves)[:, None]
        phases, fitted = 2 * np.pi * rng.random(n_waves, dtype=np.float32), points[among]
        step = Step(frequencies, phases, np.zeros((len(contrasts), n_waves), dtype=np.float32))
        blocks = gen_batches(len(fitted), _BLOCK)
        sums = [measured[:, own] @ np.cos(step.angles(fitted[own])) for own in blocks]
        imbalances = np.sum(sums, axis=0)
        for at, slopes in enumerate(np.sin(step.angles(points[own])) for own in typical):
            curvature = (frequencies @ frequencies.T) * (slopes.T @ slopes) / _SOME_ROWS
            ridge = _RIDGE * n_waves / penalties[at] * np.eye(n_waves)
            step.coefficients[at] = _RATE * np.linalg.solve(curvature + ridge, imbalances[at])
        points = step.move(points, contrasts)
        steps.append(replace(step, coefficients=whiten.T @ step.coefficients))
        progress()
    return steps, points


def _principal_axes(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean squares along the principal axes, largest first, and those as columns."""
    squares, axes = np.linalg.eigh((values.T * weights) @ values)
    return squares[::-1].clip(min=0), axes[:, ::-1]


def _linear_quality(rows: HeldOut, points: np.ndarray) -> list[Quality]:
    """Judge the least-squares prediction of each target from a code."""
    if not rows.outcomes:
        return []
    design = np.column_stack([np.ones(len(points)), points])
    roots = np.sqrt(rows.weights * rows.sample.labelled)[:, None]
    coefficients = np.linalg.lstsq(roots * design, roots * rows.indicators, rcond=None)[0]
    return rows.quality((design @ coefficients).T)
