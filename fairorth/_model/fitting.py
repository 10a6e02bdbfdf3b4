"""Put a model together: fit a scoring model, then a balanced output on its held-out scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.stats import gmean
from tqdm import tqdm

from fairorth._balance.calibration import Calibration, calibrate
from fairorth._balance.cells import Cells, fit_cells, gap_at_price
from fairorth._balance.code import BalancedCode, Code, fit_code
from fairorth._balance.gaps import Gaps
from fairorth._balance.held_out import HeldOut
from fairorth._balance.problem import FULL_PRICE
from fairorth._balance.score import Score, fit_score
from fairorth._data.comparisons import GroupedRows, group_rows, strata_of
from fairorth._data.features import Chunk
from fairorth._data.fingerprints import Sketch, sketch_persons, sketch_rows
from fairorth._data.levels import key_of
from fairorth._data.partition import Factor
from fairorth._data.reader import Reader
from fairorth._data.sample import Sample
from fairorth._data.scores import Scores, join_scores
from fairorth._data.target import Target, scored_class
from fairorth._model import advice, cross_fitting
from fairorth._model.ensemble import fit_estimators, score_column
from fairorth._model.estimators import Estimators, Predictor
from fairorth._model.model import Model, Provenance
from fairorth._network.trained import History, Network
from fairorth._stats.bounds import heaviest_person
from fairorth._utils.messages import listing
from fairorth._utils.parameters import Settings
from fairorth._utils.threads import one_thread

if TYPE_CHECKING:
    from fairorth._network.training import Setup

_MAX_MULTIPLIERS = 50_000  # cells times groups; beyond it, solving takes many minutes
ScoreFitter = Callable[..., tuple[Score, Gaps]] | None  # a proof's own, in place of `fit_score`
# Given a chunk and its rows' numbers, it returns their scores; a network also returns their codes.
Scorer = Callable[[Chunk, np.ndarray], tuple[Scores, np.ndarray | None]]
# The number of a stream's rows, and sketches of them and of their persons.
Seen = tuple[int, Sketch, np.ndarray | None]


@dataclass(frozen=True)
class Scored:
    """The rows to balance on."""

    rows: HeldOut
    codes: np.ndarray | None  # (rows, components), which cells and codes emit


@dataclass(frozen=True)
class Balancing:
    """What is to be balanced. It is settled first, so that bad input fails before training."""

    sample: Sample
    settings: Settings
    strata: Factor
    folds: np.ndarray
    held: np.ndarray  # marks the rows that some member skips
    grouped: list[GroupedRows]  # those rows
    n_cells: int

    @classmethod
    def of(cls, sample: Sample, settings: Settings, folds: np.ndarray, n_members: int) -> Self:
        strata, held = strata_of(sample, settings), folds < n_members
        all_rows = group_rows(sample, strata)
        _require_peers(all_rows, strata, sample.strata)
        grouped = [own.where(held[own.rows]) for own in all_rows]
        n_cells = _n_cells(settings, sample, grouped) if settings.output == "balanced" else 0
        return cls(sample, settings, strata, folds, held, grouped, n_cells)

    def score(self, scorer: Scorer, scoring: Network | Estimators, seed: int) -> Scored:
        sample = self.sample
        n_groups = sum(int(np.count_nonzero(own.counts)) for own in self.grouped)
        # About how many numbers the problem has per row: for waves, cells or cut-offs, and groups.
        width = (100 if self.settings.emits_code else max(self.n_cells, 24)) + n_groups
        chosen, weights = cross_fitting.balancing_rows(sample, self.held, self.strata, width, seed)
        taken = replace(sample.take(chosen), weights=weights)
        features, scores, codes = taken.features, [], []
        for span in scoring.spans(features):
            chunk = Chunk(features, span)
            found = scorer(chunk, chosen[span])
            scores.append(found[0])
            codes += [] if found[1] is None else [found[1]]
        common, skipped_by_all = cross_fitting.common_rows(sample)[chosen], not self.held.all()
        members, folds = join_scores(scores), self.folds[chosen]
        tied = cross_fitting.tied_rows(members, folds, on_groups=not self.settings.group_aware)
        rows = HeldOut(
            members,
            np.where(common | tied | skipped_by_all, -1, folds),
            taken,
            [outcomes[chosen] for outcomes in sample.outcomes],
            self.strata.take(chosen),
            common,
            seed,
        )
        if rows.stood_in.any() and not cross_fitting.learned_by_heart(rows):
            rows = replace(rows, folds=np.full_like(rows.folds, -1))
        code = None
        if codes:
            code = np.einsum("mr,mrc->rc", rows.member_shares, np.concatenate(codes, axis=1))
        return Scored(rows, code)

    def needs_a_lone_member(self, scored: Scored, score_fitter: ScoreFitter) -> bool:
        if self.sample.groups is None:
            return False
        # A code shifts smoothly with the estimate of the group, and loses more by a lone member
        # than by the members' differences in it.
        on_groups = not (self.settings.group_aware or self.settings.emits_code)
        return cross_fitting.members_disagree(
            scored.rows, on_groups=on_groups, for_a_proof=score_fitter is not None
        )

    def fit(
        self,
        scored: Scored,
        seed: int,
        *,
        monotone: bool,
        score_fitter: ScoreFitter = None,
        n_axes: int = 0,
        of_an_embedding: bool = False,
    ) -> Cells | Score | BalancedCode:
        """Fit the output. A continuous code keeps the `n_axes` main axes of the network's."""
        settings, budget, rows = self.settings, self.settings.leakage_budget, scored.rows
        advice.note_of_groups(self.sample, self.grouped, self.n_cells)
        advice.note_of_resampling(self.sample, settings)
        output: Cells | Score | BalancedCode
        with one_thread(), tqdm(desc="Balancing", unit="step", disable=not settings.verbose) as bar:
            aware = settings.group_aware and self.sample.groups is not None
            calibration = calibrate(
                rows, bar.update, n_cells=self.n_cells, group_aware=aware, monotone=monotone
            )
            codes = self._logits(rows, calibration) if scored.codes is None else scored.codes
            if settings.price is not None:
                budget = gap_at_price(rows, calibration, codes, settings.price, seed)
                if settings.price > FULL_PRICE:
                    calibration = calibration.at_price(settings.price)
            if settings.output == "score":
                positive = _positive_output(self.sample, settings)
                may_draw = settings.monotone_columns is None  # draws read every column
                score_fitter = score_fitter or partial(fit_score, may_draw=may_draw)
                output, gaps = score_fitter(rows, calibration, bar.update, positive, budget)
            elif settings.emits_code:
                output, gaps = fit_code(
                    rows,
                    calibration,
                    bar.update,
                    codes,
                    n_axes,
                    of_an_embedding,
                    settings,
                    budget,
                    seed,
                )
            else:
                _require_solvable(self.n_cells, len(calibration.constraints))
                output, gaps = fit_cells(
                    rows, calibration, bar.update, codes, self.n_cells, budget, seed
                )
        advice.note_of_output(output, gaps, self.sample, settings)
        return output

    def _logits(self, rows: HeldOut, calibration: Calibration) -> np.ndarray:
        """Return what stands in for a code: log-odds, centred logits or a normal score."""
        expected = calibration.read(rows.scores, rows.told).expected.T
        labels = rows.sample.targets[0].labels
        if not labels:
            return expected
        logits = np.log(expected.clip(1e-12))
        logits -= logits.mean(axis=1, keepdims=True)
        if len(labels) > 2:
            return logits
        return 2 * logits[:, [scored_class(labels, self.settings.pos_label)]]


def require_suitable_targets(sample: Sample, settings: Settings) -> None:
    if not sample.targets and (not settings.emits_code or settings.lambda_r == 0):
        cause = "lambda_r=0" if settings.emits_code else f"output={settings.output!r}"
        raise ValueError(
            f"{cause} requires y to be passed, but the target y is None. To learn a code "
            'without a target, use OrthogonalFairTransformer(output="sample", noise="fresh").'
        )
    if sample.controls and not settings.balances:
        raise ValueError(
            f"control_columns needs a balanced output, but output={settings.output!r} with "
            'discriminator="learned" is the paper\'s z_T. Set discriminator="auto".'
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
    return scored_class(labels, settings.pos_label) if labels else 0


def _n_cells(settings: Settings, sample: Sample, grouped: list[GroupedRows]) -> int:
    """Choose few cells for small groups: each one adds sampling noise to the balance."""
    if settings.n_cells:
        return settings.n_cells
    # A rare group cannot be balanced well at any resolution, so it does not set it for all.
    sizes = np.concatenate([np.empty(0), *(own.sizes for own in grouped)])
    shares = np.concatenate([np.empty(0), *(own.totals for own in grouped)])
    typical = sample.effective_size
    if sizes.any():
        typical = gmean(sizes[sizes > 0], weights=shares[sizes > 0])
    n_cells = 0
    for labels in (target.labels for target in sample.targets):
        by_size = int(np.clip(round(0.8 * typical ** (1 / 3)), 4, 12 if labels else 16))
        n_cells += max(by_size + len(labels) - 2, round(1.5 * len(labels))) if labels else by_size
    return round(n_cells / len(sample.targets) ** 0.15)  # targets tend to go together


def _require_peers(grouped: list[GroupedRows], strata: Factor, controls: Factor | None) -> None:
    if not grouped or any(((g.totals_by_control > 0).sum(axis=1) > 1).any() for g in grouped):
        return
    if controls:
        raise ValueError(
            f"No stratum of control_columns ({controls.name}) has rows from two groups, so "
            "nobody can be compared. Use coarser controls, or bin them with sensitive_bins=."
        )
    raise ValueError(
        f"No constrained class of y ({listing(strata.labels)}) has rows from two groups, so "
        'there is nothing to equalise. Add such rows, or use constraint="demographic_parity".'
    )


def _require_solvable(n_cells: int, n_constraints: int) -> None:
    if n_cells * n_constraints > _MAX_MULTIPLIERS:
        raise ValueError(
            f"Balancing {n_constraints:,} groups over {n_cells:,} cells takes more than "
            f"{_MAX_MULTIPLIERS:,} multipliers. Lower n_cells, merge groups, or set "
            "intersections=False."
        )


def fit_model(
    reader: Reader,
    sample: Sample,
    settings: Settings,
    setup: "Setup",
    seen: Seen | None = None,
    score_fitter: ScoreFitter = None,
) -> Model:
    """Train a network and fit its output. `seen` describes the rows of a whole stream."""
    # This imports torch, which a saved model does not need.
    from fairorth._network.training import fit_network, orthogonal_setup

    seed = setup.seed
    if not setup.balances:
        network, history = fit_network(sample, settings, setup)
        provenance = _provenance(sample, settings, seed, history, seen)
        return Model(reader, network, Code.of(settings), provenance)

    def attempt(setup: "Setup") -> tuple[Balancing, Scored, Network, History]:
        balancing = Balancing.of(sample, settings, setup.folds, setup.n_members)
        network, history = fit_network(sample, settings, setup)
        embed = network.embedder()

        def scorer(chunk: Chunk, rows: np.ndarray) -> tuple[Scores, np.ndarray]:
            inputs = embed(chunk.matrix) if setup.embeddings is None else setup.embeddings[rows]
            codes = network.encode(inputs)
            return network.scores_of(codes), codes.mean_t

        return balancing, balancing.score(scorer, network, seed), network, history

    balancing, scored, network, history = attempt(setup)
    if setup.earlier is None and balancing.needs_a_lone_member(scored, score_fitter):
        lone = orthogonal_setup(
            sample, settings, seed, lambda *_: cross_fitting.two_parts(sample, seed), 1
        )
        balancing, scored, network, history = attempt(lone)
    output = balancing.fit(
        scored,
        seed,
        monotone=False,
        score_fitter=score_fitter,
        n_axes=setup.n_axes,
        of_an_embedding=setup.spreads is not None,
    )
    return Model(reader, network, output, _provenance(sample, settings, seed, history, seen))


def fit_model_of_estimators(
    reader: Reader,
    sample: Sample,
    settings: Settings,
    estimators: tuple[Any, Any],
    seed: int,
    score_fitter: ScoreFitter,
) -> Model:
    """Cross-fit an estimator of the target and one of the groups, and fit their output."""
    advice.note_of_idle_parameters(settings)
    provenance = _provenance(sample, settings, seed, [], None)
    if isinstance(estimators[0], str) and not sample.targets:  # the scores are their own target
        scores = Predictor(None, score_column(sample), None)
        values = scores.scores_on(Chunk(sample.features, slice(0, len(sample))))
        sample = replace(sample, targets=[Target(values[:, 0])])
    require_suitable_targets(sample, settings)

    def attempt(folds: np.ndarray, n_members: int) -> tuple[Balancing, Scored, Estimators]:
        balancing = Balancing.of(sample, settings, folds, n_members)
        scoring = fit_estimators(estimators, sample, settings, folds, n_members, seed)
        scored = balancing.score(lambda chunk, _: (scoring.scores(chunk), None), scoring, seed)
        return balancing, scored, scoring

    n_members = min(cross_fitting.n_folds(sample), len(sample.first_rows))
    balancing, scored, scoring = attempt(
        cross_fitting.even_folds(sample, n_members, seed), n_members
    )
    if balancing.needs_a_lone_member(scored, score_fitter):
        balancing, scored, scoring = attempt(cross_fitting.two_parts(sample, seed), 1)
    output = balancing.fit(scored, seed, monotone=True, score_fitter=score_fitter)
    return Model(reader, scoring, output, provenance)


def _provenance(
    sample: Sample, settings: Settings, seed: int, history: History, seen: Seen | None
) -> Provenance:
    support = []
    if sample.groups:
        strata = strata_of(sample, settings)
        # A stream's sample can lack a very rare group.
        groups = sample.groups.crossed
        known = (groups.counts_within(strata) > 0) | (groups.counts == 0)
        support = [[key_of(strata.labels[s]), np.flatnonzero(row)] for s, row in enumerate(known)]
    persons = None if sample.person_hashes is None else sketch_persons(sample.person_hashes)
    seen = seen or (len(sample), sketch_rows(sample.distinct_hashes), persons)
    heaviest = heaviest_person(sample.group_codes, sample.weights, sample.persons)
    aim = settings.constraint, settings.pos_label
    return Provenance(seed, *seen, history, *aim, support, heaviest)
