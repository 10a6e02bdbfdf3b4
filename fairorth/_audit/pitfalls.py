"""Whatever could make an audit look better than the model is."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fairorth._audit.inputs import MAX_PROXIES, Inputs
from fairorth._audit.wording import FOUR_FIFTHS
from fairorth._evaluation.observations import Observations
from fairorth._messages import listing


def about_the_model(observed: Observations, inputs: Inputs) -> Iterator[str]:
    model = observed.model
    if model and model.reader.grouping is None:
        yield "The transformer was fitted without groups, so nothing made its output fair."
    elif model and not observed.has_fitted_groups:
        yield "The transformer was fitted to hide other groups than the ones audited here."
    if observed.has_training_rows:
        yield (
            "These rows include ones that the transformer was fitted on, so every figure is too "
            "optimistic. Audit fresh rows."
        )
    if observed.located and observed.located.bypassed_by:
        yield f"{listing(observed.located.bypassed_by)} can bypass the transformer."
    if inputs.readable_attribute:
        columns = listing(inputs.readable_attribute)
        yield f"X holds the attribute in {columns}, where the model may read it."
    if inputs.unreadable:
        yield (
            f"Probes cannot read {listing(inputs.unreadable)}, whose labels are too varied, as in "
            "free text. The raw features may reveal more than is shown; leakage_score measures "
            "them as the model's last step sees them."
        )
    if inputs.n_columns > MAX_PROXIES:
        yield f"Of {inputs.n_columns:,} columns, at most {MAX_PROXIES} were ranked as proxies."


def about_the_predictions(
    observed: Observations, predicted: np.ndarray, positive: int | None
) -> Iterator[str]:
    if (predicted == predicted[0]).all():
        yield "The model is a constant predictor: it has no gaps, and no use."
    if positive is None:
        return
    truth, groups = observed.target.values, observed.groups
    if predicted.min() < predicted.max() and (predicted == truth).mean() <= np.bincount(
        truth
    ).max() / len(truth):
        yield "The model is no more accurate than always predicting the commonest class."
    for side, rate, rows in [
        ("positives", "true", truth == positive),
        ("negatives", "false", truth != positive),
    ]:
        lacking = np.setdiff1d(groups.codes[groups.codes >= 0], groups.codes[rows])
        if len(lacking):
            yield (
                f"Groups without {side}: {listing(groups.labels[code] for code in lacking)}. Their "
                f"{rate} positive rate is undefined, and equalized odds leaves it out."
            )


def about_a_guessed_class(
    observed: Observations, predicted: np.ndarray, positive: int
) -> Iterator[str]:
    """Warn if the four-fifths rule is met only because of which class was taken as selected."""
    known, labels = observed.groups.codes >= 0, observed.target.labels or []
    rates = pd.crosstab(observed.groups.codes[known], predicted[known], normalize="index")
    ratios = rates.min() / rates.max()
    ratios = ratios[ratios.index >= 0]  # without classes that y lacks
    if ratios.min() < FOUR_FIFTHS <= ratios.get(positive, 0):
        yield (
            f"No pos_label was given, so {labels[positive]!r} counts as selected. If "
            f"{labels[ratios.idxmin()]!r} is the favourable outcome, the ratio of selection rates "
            f"is {ratios.min():.3f}, below the four-fifths line."
        )
