"""What a certificate rests on: whatever would void it, how to mend that, and what it assumes."""

from typing import cast

from sklearn.calibration import CalibratedClassifierCV

from fairorth._input.levels import key_of
from fairorth._inspect.locate import NO_GROUPS, Located
from fairorth._inspect.monotone import is_monotone, passes_order_on
from fairorth._inspect.observing import Observations
from fairorth._messages import listing, warn
from fairorth._model import Model
from fairorth.exceptions import FairnessWarning

_FRESH_SAMPLE = 'output="sample" with noise="fresh"'


def why_output_fails(model: Model) -> str | None:
    if model.reader.grouping is None:
        return NO_GROUPS
    if model.output.name in ("balanced", "score"):
        return None
    if model.output.name == "mean":
        cause = "output='mean' is continuous and has no noise, so rows cannot show what it hides"
    elif not getattr(model.scoring, "variational", False):
        cause = "With variational=False a sample has no learned noise to hide the group behind"
    elif not getattr(model.output, "fresh", False):
        cause = "With noise='row' the noise follows from the row, so it hides nothing for certain"
    else:
        return None
    return (
        f'{cause}. Refit an OrthogonalFairTransformer with output="balanced", output="score", or '
        f"{_FRESH_SAMPLE} and variational=True."
    )


def why_steps_fail(located: Located) -> str | None:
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
    if located.model.output.name == "score":
        doubtful = [step for step in located.later if not is_monotone(step)]
        doubtful += [wrapper for wrapper in located.wrappers if not passes_order_on(wrapper)]
        if doubtful:
            return (
                "A score's certificate covers its cut-offs and monotone functions, and "
                f"{listing(type(step).__name__ for step in doubtful)} could not be shown to be "
                "monotone. Follow the score with a linear model or with trees under "
                'monotonic_cst=, certify the transformer alone, or use output="balanced", which '
                "covers any model."
            )
    return None


def why_rows_fail(observed: Observations) -> str | None:
    provenance, groups = cast(Model, observed.model).provenance, observed.groups
    if observed.has_training_persons:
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
    if absent := {key for key, _ in provenance.support} - set(map(key_of, strata.labels)):
        return (
            f"y has no rows of {listing(absent)}, which {provenance.constraint} covers. Pass rows "
            "from every class."
        )
    sizes = (strata.group_sizes(part.codes, len(part.labels)) for part in groups.factors)
    if all((size > 0).sum(axis=1).max() < 2 for size in sizes):
        return "No constrained class of y has rows from two groups. Pass more rows."
    return None


def warn_of_what_is_lacking(observed: Observations, lacking: list[str]) -> None:
    model, labels = cast(Model, observed.model), observed.groups.labels
    if lacking:
        warn(
            f"These rows lack groups that fit saw: {listing(lacking, quote=False, most=50)}. "
            "Nothing is proved about them, so their bound is 1. See by_pair for the others.",
            FairnessWarning,
        )
    fitted = model.reader.grouping
    if fitted and not observed.attribution.is_fitted and set(labels) < set(fitted.labels):
        warn(
            f"These rows hold only some of the groups that fit saw in {listing(fitted.columns)}, "
            f"under another name. Nothing is proved about "
            f"{listing(label for label in fitted.labels if label not in labels)}.",
            FairnessWarning,
        )
    if model.provenance.persons is not None and observed.sample.person_hashes is None:
        warn(
            "fit was told whose rows it saw, but these rows come without ids. The bound is too "
            "tight if a person has several of them, and void if fit saw that person. Pass "
            "person_ids=, or keep the person_column in X.",
            FairnessWarning,
        )
