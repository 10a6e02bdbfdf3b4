"""What a certificate rests on: whatever would void it, how to mend that, and what it assumes."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import special
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

from fairorth._data.levels import key_of
from fairorth._data.partition import Factor
from fairorth._model.model import Model
from fairorth._preprocessing.base import FairTransformer
from fairorth._stats.bounds import heaviest_person
from fairorth._utils.messages import listing, note
from fairorth.exceptions import FairnessWarning
from fairorth.metrics._locate import NO_GROUPS, Located, children, parts_of, wrapped_by
from fairorth.metrics._observing import Observations, read_beside_the_table
from fairorth.metrics._responses import ask, replaying

# Kinds of step that keep the order of a score.
# By name, which spares importing them; only the libraries' own classes count, not subclasses.
_LIBRARIES = ("sklearn", "imblearn", "lightgbm", "xgboost", "fairorth")
_ALWAYS = {
    *("Binarizer", "MaxAbsScaler", "MinMaxScaler", "PowerTransformer", "QuantileTransformer"),
    *("RobustScaler", "SimpleImputer", "StandardScaler"),
    *("DummyClassifier", "DummyRegressor", "IsotonicRegression"),
    *("LinearDiscriminantAnalysis", "LinearSVC", "LinearSVR", "Pipeline"),
}
# Defined for every score: a later step could put the NaN of a logarithm anywhere.
_FUNCTIONS = (
    *(None, np.arcsinh, np.arctan, np.cbrt, np.exp, np.expm1, np.negative),
    *(np.ravel, np.sinh, np.tanh, special.expit, special.ndtr),
)
_METHODS = ("predict", "predict_proba", "decision_function", "transform")
_ROUNDING = 1e-6  # of an answer's size, since some libraries work in single precision


class NoCertificate(ValueError):
    """Something would void the bound."""


def require_covered_output(model: Model) -> None:
    reason = model.output.why_no_certificate(model.scoring) if model.reader.grouping else NO_GROUPS
    if reason:
        raise NoCertificate(reason)


def require_covered_steps(observed: Observations, emitted: np.ndarray) -> None:
    located = cast(Located, observed.located)
    for wrapper in located.wrappers:
        if isinstance(wrapper, CalibratedClassifierCV) and len(wrapper.calibrated_classifiers_) > 1:
            raise NoCertificate(
                f"CalibratedClassifierCV averages {len(wrapper.calibrated_classifiers_)} copies of "
                "the transformer, and their codes together can reveal more than any one of them. "
                "Refit it with ensemble=False, which keeps a single one."
            )
    if located.bypassed_by:
        raise NoCertificate(
            f"{listing(located.bypassed_by)} can bypass the transformer, so no bound on its code "
            "covers this estimator. Send every column through one transformer, and let no later "
            "step read the group."
        )
    if located.model.output.covers_only_monotone_models:
        doubtful = _doubtful_steps(observed, emitted)
        if doubtful:
            raise NoCertificate(
                "A score's certificate covers its cut-offs and monotone functions, and "
                f"{listing(type(step).__name__ for step in doubtful)} could not be shown to be "
                "monotone. Follow the score with a linear model or with trees under "
                "monotonic_cst= and their default loss, certify the transformer alone, or use "
                'output="balanced", which covers any model.'
            )


def require_usable_rows(observed: Observations, strata: Factor) -> None:
    provenance = cast(Model, observed.model).provenance
    if provenance.saw_persons(observed.sample):
        raise NoCertificate(
            "These rows belong to people whom the transformer was fitted on, which would void the "
            "certificate. Split by person, as GroupShuffleSplit does, and pass only new people."
        )
    if observed.has_training_rows:
        raise NoCertificate(
            "X holds rows that the transformer was fitted on, which would void the certificate. "
            "Pass rows used neither to fit nor to choose the model."
        )
    absent = {key for key, _ in provenance.support} - set(map(key_of, strata.labels))
    if absent:
        raise NoCertificate(
            f"y has no rows of {listing(absent)}, which {provenance.constraint} covers. Pass rows "
            "from every class."
        )
    sizes = (part.counts_within(strata) for part in observed.groups.factors)
    if all((size > 0).sum(axis=1).max() < 2 for size in sizes):
        raise NoCertificate("No constrained class of y has rows from two groups. Pass more rows.")


def note_of_what_is_lacking(observed: Observations, lacking: list[str]) -> None:
    model, labels = cast(Model, observed.model), observed.groups.labels
    if lacking:
        note(
            f"These rows lack groups that fit saw: {listing(lacking, quote=False, most=50)}. "
            "Nothing is proved about them, so their bound is 1. See by_pair for the others.",
            FairnessWarning,
        )
    fitted = model.reader.grouping
    if fitted and not observed.is_fitted and set(labels) < set(fitted.labels):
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
    if "control_features" in read_beside_the_table(located.model):
        found.append(
            "The output depends on the control_features, so it assumes that transform gets "
            f"{'the same ones as certify' if sample.controls else 'none, as certify got none'}."
        )
    return found + observed.doubts


def trained_elsewhere(steps: list[Any]) -> list[str]:
    """Name the parts of these steps whose training rows the transformer has no record of."""
    names = []
    for step in steps:
        frozen = (part for part in parts_of(step) if isinstance(part, FrozenEstimator))
        names += [f"the frozen {type(part.estimator).__name__}" for part in frozen]
        settings = step.get_params() if isinstance(step, FairTransformer) else {}
        if settings.get("encoder") is not None:
            names.append("the encoder, if it was pretrained,")
        if settings.get("estimator") == "passthrough":
            names.append("the model behind the scores in X")
    return list(dict.fromkeys(names))


def _doubtful_steps(observed: Observations, scores: np.ndarray) -> list[Any]:
    """Return the steps and wrappers that may not be monotone functions of the `scores`.

    A step must be of a kind that is monotone by construction, since a trial can miss a narrow dip.
    It must also prove so in a trial, since an option that we don't know of can undo that.
    """
    located = cast(Located, observed.located)
    later = [step for step in located.later if not _is_skipped(step)]
    doubtful = [step for step in later if not _is_monotone(step)]
    doubtful += [wrapper for wrapper in located.wrappers if not _passes_order_on(wrapper)]
    if doubtful or not (later or located.wrappers):
        return doubtful
    # The estimator is tried where the scores lie, and evenly between them.
    shares = np.linspace(0, 1, len(observed.sample.features))
    trials = np.quantile(scores, shares, method="nearest"), scores.min() + shares * np.ptp(scores)
    for rising in trials:
        replayed = replaying(observed, rising)
        methods = [method for method in _METHODS if hasattr(observed.estimator, method)]
        if not all(_keeps_direction(ask(replayed, method)) for method in methods):
            return later or list(located.wrappers)
    return []


def _keeps_direction(answers: np.ndarray) -> bool:
    """Tell whether each column only rises or only falls, or never returns to a label."""
    if answers.dtype.kind not in "iuf":
        answers = pd.factorize(answers.ravel())[0]
    answers = answers.reshape(len(answers), -1).astype(float)
    is_known = ~np.isnan(answers).any(axis=1)  # isotonic regression has no answer beyond its ends
    answers = answers[is_known]
    falls = (np.maximum.accumulate(answers) - answers).max(axis=0, initial=0)
    rises = (answers - np.minimum.accumulate(answers)).max(axis=0, initial=0)
    slack = _ROUNDING * np.abs(answers).max(axis=0, initial=0)
    return bool((np.minimum(falls, rises) <= slack).all())


def _is_skipped(step: Any) -> bool:
    return step is None or isinstance(step, str) or hasattr(step, "fit_resample")


def _is_monotone(step: Any) -> bool:
    """Judge a step together with all that it holds."""
    return _is_skipped(step) or (_passes_order_on(step) and all(map(_is_monotone, children(step))))


def _passes_order_on(step: Any) -> bool:
    """Judge a step, given that whatever it holds is monotone."""
    name, module = type(step).__name__, type(step).__module__
    if module.partition(".")[0] not in _LIBRARIES or len(getattr(step, "classes_", ())) > 2:
        return False
    settings = step.get_params(deep=False)
    return (
        name in _ALWAYS
        or len(wrapped_by(step)) == 1  # a mean of several fits may rise and fall
        or module.startswith("sklearn.linear_model.")
        or (name == "FunctionTransformer" and settings["func"] in _FUNCTIONS)
        or (name in ("SVC", "SVR") and settings["kernel"] == "linear")
        or (name == "KBinsDiscretizer" and settings["encode"] == "ordinal")
        or _are_constrained_trees(settings)
    )


def _are_constrained_trees(settings: dict[str, Any]) -> bool:
    """A constraint binds the leaves as they are grown, but not if they are refitted afterwards."""
    constraints: Any = settings.get("monotonic_cst", settings.get("monotone_constraints"))
    if isinstance(constraints, Mapping):
        constraints = list(constraints.values())
    loss = str(settings.get("loss", settings.get("objective")))
    to_quantiles = "absolute" in loss or "quantile" in loss
    refitted = to_quantiles or settings.get("linear_tree") or settings.get("path_smooth")
    return np.ravel(constraints).tolist() in ([1], [-1]) and not refitted
