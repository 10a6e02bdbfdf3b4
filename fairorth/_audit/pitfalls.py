"""Whatever could make an audit look better than the model is."""

from collections.abc import Iterator

import numpy as np

from fairorth._audit.inputs import MAX_PROXIES, Inputs
from fairorth._evaluation.subject import Subject
from fairorth._messages import listing


def about_the_model(subject: Subject, inputs: Inputs) -> Iterator[str]:
    model = subject.model
    if model and model.grouping is None:
        yield "The transformer was fitted without groups, so nothing made its output fair."
    elif model and not subject.has_fitted_groups:
        yield "The transformer was fitted to hide other groups than the ones audited here."
    if subject.has_training_rows:
        yield (
            "These rows include ones that the transformer was fitted on, so every figure is too "
            "optimistic. Audit fresh rows."
        )
    if subject.located and subject.located.bypassed_by:
        yield f"Features from {listing(subject.located.bypassed_by)} bypass the transformer."
    if inputs.readable_attribute:
        columns = listing(inputs.readable_attribute)
        yield f"X holds the attribute in {columns}, where the model may read it."
    if inputs.n_columns > MAX_PROXIES:
        yield f"Of {inputs.n_columns:,} columns, at most {MAX_PROXIES} were ranked as proxies."


def about_the_predictions(
    subject: Subject, predicted: np.ndarray, positive: int | None
) -> Iterator[str]:
    if (predicted == predicted[0]).all():
        yield "The model is a constant predictor: it has no gaps, and no use."
    if positive is None:
        return
    truth, groups = subject.target.values, subject.groups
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
