"""Pick the most accurate candidate of a search that stays within a leakage budget."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from fairorth._utils.messages import listing, note, reporting
from fairorth._utils.parameters import check
from fairorth.exceptions import FairnessWarning

_MEAN = "mean_test_"


def scoring_names(
    results: Mapping[str, Any], score: str | None, leakage: str | None
) -> tuple[str, str]:
    """Return the keys of the `scoring` dict that hold quality and leakage."""
    names = [key.removeprefix(_MEAN) for key in results if key.startswith(_MEAN)]
    leaks = [name for name in names if "leak" in name.lower()]
    leakage = _pick("leakage_key", leakage, leaks, names)
    others = [name for name in names if name != leakage]
    guesses = ["accuracy"] if "accuracy" in others else others
    return _pick("score_key", score, guesses, names), leakage


def read_means(
    results: Mapping[str, Any], score: str, leakage: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return each candidate's mean score, and its mean leakage as a positive number."""
    scores, negated = (np.asarray(results[_MEAN + name], dtype=float) for name in (score, leakage))
    if (negated > 0).any():
        raise ValueError(
            f"The scores of {leakage!r} go up to {np.nanmax(negated):.3g}, but a leakage scorer is "
            "never above 0. Set leakage_key= to the key of leakage_score in scoring."
        )
    if np.isnan(scores + negated).all():
        raise ValueError(
            f"Every candidate has a NaN score for {score!r} or {leakage!r}, so a fit or a scorer "
            'failed. Run the search with error_score="raise" to see why.'
        )
    return scores, 0.0 - negated


def _pick(argument: str, given: str | None, guesses: list[str], names: list[str]) -> str:
    if given in names or (given is None and len(guesses) == 1):
        return given or guesses[0]
    raise ValueError(
        f"{argument}={given!r} does not pick one of the search's scores: {listing(names)}. Use "
        f'scoring={{"accuracy": "accuracy", "leakage": leakage_score}}, or set {argument}=.'
    )


@dataclass(eq=False, repr=False)
class BestWithin:
    """The rule that `best_within` returns.

    A search's `score` looks up `refit` among the keys of `scoring`, even if it is a callable. So
    the rule hashes like, and is equal to, the key of the score that it maximises.
    """

    __module__ = "fairorth.metrics"  # the path that saved searches refer to

    leakage_budget: float
    score_key: str | None
    leakage_key: str | None
    _guessed_key = "accuracy"  # until the rule has seen a search's results

    @reporting()
    def __call__(self, cv_results: Mapping[str, Any]) -> int:
        score, leakage = scoring_names(cv_results, self.score_key, self.leakage_key)
        self._guessed_key = score
        scores, leakages = read_means(cv_results, score, leakage)
        scored = ~np.isnan(scores + leakages)
        if not scored.all():
            failed = listing(np.flatnonzero(~scored))
            note(f"Candidates with NaN scores were skipped: {failed}.", FairnessWarning)
        spreads = np.asarray(cv_results.get(f"std_test_{leakage}", np.zeros(len(scores))))
        self._note_if_noisy(spreads[scored])
        inside = scored & (leakages <= self.leakage_budget)
        if not inside.any():
            raise ValueError(
                f"No candidate has a leakage within {self.leakage_budget:g}; the lowest is "
                f"{leakages[scored].min():.3f}. Raise the budget, use larger folds, or search "
                'settings that leak less, such as a larger lambda_e or output="balanced".'
            )
        return int(np.where(inside, scores, -np.inf).argmax())

    def _note_if_noisy(self, spreads: np.ndarray) -> None:
        noise = float(np.sqrt(np.mean(spreads**2)))
        if 2.5 * noise > self.leakage_budget:
            note(
                f"Leakage varies by {noise:.3f} from fold to fold, so the folds are too small to "
                f"tell a budget of {self.leakage_budget:g} from noise. Use fewer folds, more rows "
                "or a larger budget, and certify the choice on fresh rows.",
                FairnessWarning,
            )

    def __hash__(self) -> int:
        return hash(self.score_key or self._guessed_key)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, BestWithin):
            return astuple(self) == astuple(other)
        return other == (self.score_key or self._guessed_key)

    def __repr__(self) -> str:
        keys = {"score_key": self.score_key, "leakage_key": self.leakage_key}
        given = [f"{name}={key!r}" for name, key in keys.items() if key is not None]
        return f"best_within({', '.join([repr(self.leakage_budget), *given])})"


def best_within(
    leakage_budget: float, *, score_key: str | None = None, leakage_key: str | None = None
) -> BestWithin:
    """Make a `refit=` rule that picks the best candidate whose leakage is within a budget.

    The rule raises if no candidate is within it or all scores are NaN. It warns if leakage
    varies so much between folds that the budget cannot be told from noise. The search's
    `score` method then gives the score that was maximised. The rule remembers which that was, so
    make a new one for a search with other scores.

    Parameters
    ----------
    leakage_budget : float
        The largest mean cross-validated leakage to accept, from 0 to 1.
    score_key : str, default=None
        The key of `scoring` to maximise. None takes "accuracy", or the only other key.
    leakage_key : str, default=None
        The key of `scoring` that holds `leakage_score`. None takes the one containing "leak".

    Returns
    -------
    callable
        Maps `cv_results_` to the index of a candidate.

    Examples
    --------
    >>> from fairorth import best_within
    >>> results = {
    ...     "mean_test_accuracy": [0.75, 0.84, 0.87],
    ...     "mean_test_leakage": [-0.0, -0.03, -0.2],
    ... }
    >>> best_within(0.05)(results)
    1
    """
    check({"leakage_budget": leakage_budget})
    return BestWithin(leakage_budget, score_key, leakage_key)
