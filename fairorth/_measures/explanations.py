"""Split a fair score into the model's own score and the adjustment for fairness."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import kendalltau

from fairorth._inspect.observations import Observations


def explain_scores(estimator: Any, X: Any, *, sensitive_features: Any = None) -> pd.DataFrame:
    """Show what fairness added to each person's score.

    Parameters
    ----------
    estimator : fitted estimator
        A transformer with ``output="score"``, or a pipeline or search that holds one.
    X : data frame, array or sparse matrix
        Rows as the estimator takes them.
    sensitive_features : array-like, default=None
        The attribute, unless the transformer's `sensitive_columns` name it. A blind model can do
        without it, but then no reversals are counted.

    Returns
    -------
    DataFrame
        Per row, in log-odds or y's units: the model's calibrated score, "unadjusted"; the
        "adjustment"; and their sum, "fair", which `transform` emits.

        A blind model adjusts by its estimate of the group, so it can rank a better applicant below
        a worse one of the same group. ``attrs["reversal_rate"]`` is the share of such pairs whose
        order is reversed, and ``attrs["reversal_rate_by_group"]`` has each group's.

    Examples
    --------
    >>> from fairorth import FairScoreTransformer, explain_scores
    >>> from fairorth.datasets import load_german
    >>> X, y = load_german(return_X_y=True)
    >>> fair = FairScoreTransformer(sensitive_columns="sex", group_aware=True, random_state=0)
    >>> scores = explain_scores(fair.fit(X[:700], y[:700]), X[700:])
    >>> list(scores), scores.attrs["reversal_rate"] < 0.02
    (['unadjusted', 'adjustment', 'fair'], True)
    """
    observed = Observations(estimator, X, None, sensitive_features)
    model = observed.require_model("explain_scores")
    if model.output.name != "score":
        raise ValueError(
            f'explain_scores needs output="score", but this is output={model.output.name!r}. '
            "Refit with it, or use describe_cells for cells."
        )
    unadjusted, fair = model.unadjusted_score(observed.features), observed.code[:, 0]
    columns = {"unadjusted": unadjusted, "adjustment": fair - unadjusted, "fair": fair}
    scores = pd.DataFrame(columns, index=observed.table.index)
    named = observed.features.located[model.reader.sensitive_positions]
    if sensitive_features is not None or (len(named) and (named >= 0).all()):
        groups = observed.attribution.groups
        counts = {
            groups.labels[code]: _reversals(unadjusted[own], fair[own])
            for code in groups.sorted_codes()
            if (own := groups.codes == code).sum() > 1
        }
        if counts:
            n_reversed, n_pairs = np.sum([*counts.values()], axis=0)
            scores.attrs["reversal_rate"] = float(n_reversed / n_pairs)
            scores.attrs["reversal_rate_by_group"] = {k: a / b for k, (a, b) in counts.items()}
    return scores


def _reversals(before: np.ndarray, after: np.ndarray) -> tuple[int, int]:
    """Count the pairs in opposite order, and all pairs. Ties are first put in the same order."""
    ranks = (np.lexsort(keys).argsort() for keys in [(after, before), (before, after)])
    n_pairs = len(before) * (len(before) - 1) // 2
    return round(n_pairs * (1 - kendalltau(*ranks).statistic) / 2), n_pairs
