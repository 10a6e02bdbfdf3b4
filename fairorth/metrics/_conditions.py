"""What a certificate rests on: whatever would void it, how to mend that, and what it assumes."""

from typing import Any, cast

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

from fairorth._data.levels import key_of
from fairorth._model.model import Model
from fairorth._preprocessing.base import FairTransformer
from fairorth._stats.bounds import heaviest_person
from fairorth._utils.findings import note
from fairorth._utils.messages import listing
from fairorth.exceptions import FairnessWarning
from fairorth.metrics._locate import NO_GROUPS, Located
from fairorth.metrics._monotone import doubtful_steps
from fairorth.metrics._observing import Observations


def why_output_fails(model: Model) -> str | None:
    if model.reader.grouping is None:
        return NO_GROUPS
    return model.output.why_no_certificate(model.scoring)


def why_steps_fail(observed: Observations, emitted: np.ndarray) -> str | None:
    located = cast(Located, observed.located)
    for wrapper in located.wrappers:
        if isinstance(wrapper, CalibratedClassifierCV) and len(wrapper.calibrated_classifiers_) > 1:
            return (
                f"CalibratedClassifierCV averages {len(wrapper.calibrated_classifiers_)} copies of "
                "the transformer, and their codes together can reveal more than any one of them. "
                "Refit it with ensemble=False, which keeps a single one."
            )
    if located.bypassed_by:
        return (
            f"{listing(located.bypassed_by)} can bypass the transformer, so no bound on its code "
            "covers this estimator. Send every column through one transformer, and let no later "
            "step read the group."
        )
    if located.model.output.covers_only_monotone_models:
        doubtful = doubtful_steps(observed, emitted)
        if doubtful:
            return (
                "A score's certificate covers its cut-offs and monotone functions, and "
                f"{listing(type(step).__name__ for step in doubtful)} could not be shown to be "
                "monotone. Follow the score with a linear model or with trees under "
                "monotonic_cst= and their default loss, certify the transformer alone, or use "
                'output="balanced", which covers any model.'
            )
    return None


def why_rows_fail(observed: Observations) -> str | None:
    provenance, groups = cast(Model, observed.model).provenance, observed.groups
    if provenance.saw_persons(observed.sample.person_hashes):
        return (
            "These rows belong to people whom the transformer was fitted on, which would void the "
            "certificate. Split by person, as GroupShuffleSplit does, and pass only new people."
        )
    if observed.has_training_rows:
        return (
            "X holds rows that the transformer was fitted on, which would void the certificate. "
            "Pass rows used neither to fit nor to choose the model."
        )
    strata = observed.strata()
    absent = {key for key, _ in provenance.support} - set(map(key_of, strata.labels))
    if absent:
        return (
            f"y has no rows of {listing(absent)}, which {provenance.constraint} covers. Pass rows "
            "from every class."
        )
    sizes = (part.counts_within(strata) for part in groups.factors)
    if all((size > 0).sum(axis=1).max() < 2 for size in sizes):
        return "No constrained class of y has rows from two groups. Pass more rows."
    return None


def note_of_what_is_lacking(observed: Observations, lacking: list[str]) -> None:
    model, labels = cast(Model, observed.model), observed.groups.labels
    if lacking:
        note(
            f"These rows lack groups that fit saw: {listing(lacking, quote=False, most=50)}. "
            "Nothing is proved about them, so their bound is 1. See by_pair for the others.",
            FairnessWarning,
        )
    fitted = model.reader.grouping
    if fitted and not observed.attribution.is_fitted and set(labels) < set(fitted.labels):
        note(
            f"These rows hold only some of the groups that fit saw in {listing(fitted.columns)}, "
            f"under another name. Nothing is proved about "
            f"{listing(label for label in fitted.labels if label not in labels)}.",
            FairnessWarning,
        )
    if model.provenance.persons is not None and observed.sample.person_hashes is None:
        note(
            "fit was told whose rows it saw, but these rows come without ids. The bound is too "
            "tight if a person has several of them, and void if fit saw that person. Pass "
            "person_ids=, or keep the person_column in X.",
            FairnessWarning,
        )


def heaviest_known(observed: Observations) -> float:
    """Return the most that a person weighed here or in fit, as a multiple of their group's mean."""
    sample = observed.sample
    here = heaviest_person(sample.group_codes, sample.weights, sample.persons)
    if sample.given_weights is None and sample.person_hashes is None:
        return here
    return max(here, cast(Model, observed.model).provenance.heaviest)


def assumptions(observed: Observations, heaviest: float) -> list[str]:
    """State what this bound takes on trust, beyond rows that are fresh and representative."""
    located, sample, found = cast(Located, observed.located), observed.sample, []
    trained = trained_elsewhere([*located.earlier, located.transformer])
    if trained:
        found.append(
            f"It assumes that {' and '.join(trained)} never learned from these rows. That cannot "
            "be checked, and on rows that a model has seen the bound can be far too low."
        )
    if sample.given_weights is not None or sample.person_hashes is not None:
        found.append(
            f"It assumes that nobody in the population weighs more than {heaviest:,.1f} times "
            "their group's average, counting all of a person's rows; that is the most seen so far."
        )
    return found


def trained_elsewhere(steps: list[Any]) -> list[str]:
    """Name the parts of these steps whose training rows the transformer has no record of."""
    names = []
    for step in steps:
        settings = step.get_params() if hasattr(step, "get_params") else {}
        for part in (step, *settings.values()):
            if isinstance(part, FrozenEstimator):
                names.append(f"the frozen {type(part.estimator).__name__}")
        if isinstance(step, FairTransformer) and settings.get("encoder") is not None:
            names.append("the encoder, if it was pretrained,")
        if isinstance(step, FairTransformer) and settings.get("estimator") == "passthrough":
            names.append("the model behind the scores in X")
    return list(dict.fromkeys(names))
