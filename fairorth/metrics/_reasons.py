"""Name the columns that held each person's score down, by changing one column at a time."""

from collections.abc import Callable
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import is_classifier

from fairorth._balance.score import Score
from fairorth._data.table import Table, read_table
from fairorth._data.target import favourable_classes
from fairorth._utils.messages import collecting, listing, note, reporting
from fairorth._utils.parameters import COUNT, check
from fairorth.exceptions import InputWarning
from fairorth.metrics._locate import Located, decider_in, last_step, locate
from fairorth.metrics._observing import read_beside_the_table

_ROWS_PER_PERSON = 3000
_ROUNDING = 1e-9  # fewer points are no reason
_LEAST_CHANCE = 1e-12


@reporting()
def explain_decisions(
    estimator: Any, X: Any, *, reference: Any, n_reasons: int = 4
) -> pd.DataFrame:
    """Give each person's principal reasons: the columns in which they fall furthest short.

    A column's points are how much the person's score would rise, on average, if that column alone
    held the values of the `reference` rows. The score is the one that decides, adjustment included.
    Nothing is drawn at random, and nobody's reasons depend on the other rows of X.

    For an additive model, the points are exactly the reference's mean term minus the person's. At
    most about 3,000 rows are scored for each person. If the reference has more distinct values than
    that, its most varied columns are reduced to evenly spaced quantiles.

    Parameters
    ----------
    estimator : fitted estimator, or callable
        A :class:`FairDecisionClassifier`, a transformer with ``output="score"``, any other
        classifier or regressor, or a pipeline or search that ends in one of them. The favourable
        class is the `pos_label` of our estimator in it, or else 1 or "yes"; of a quantity, more is
        better. If that is not so, pass a function from rows to scores that are higher for the
        better, such as ``lambda rows: -risk.transform(rows)``.
    X : data frame or 2-D array
        The people to explain, as the estimator takes them. Usually they are those who were refused;
        for the others, the reasons say what kept their score from being higher still.
    reference : data frame or 2-D array
        The people to compare them with, in the same columns: a few hundred or more who only just
        passed. With controls, take them from the same stratum, or the stratum can be a reason.
    n_reasons : int, default=4
        The most reasons for one person.

    Returns
    -------
    DataFrame
        A row for each reason, under X's index, or the position if X has none: its "rank" from 1,
        the "column", the person's own "value" in it, and the "points", in log-odds or y's units.
        Only a column that costs points is a reason, so a person can have fewer, or none. The
        attribute is never a reason of a blind model. It can be one of a group-aware model.

    Examples
    --------
    >>> from fairorth import FairScoreTransformer, explain_decisions
    >>> from fairorth.datasets import load_german
    >>> X, y = load_german(return_X_y=True)
    >>> fair = FairScoreTransformer(sensitive_columns="sex", pos_label=1, random_state=0).fit(X, y)
    >>> worst_first = X.iloc[fair.transform(X)[:, 0].argsort()]
    >>> reasons = explain_decisions(fair, worst_first[:1], reference=worst_first[300:500])
    >>> list(reasons), reasons["rank"].tolist()
    (['rank', 'column', 'value', 'points'], [1, 2, 3, 4])
    """
    check({"n_reasons": n_reasons}, {"n_reasons": COUNT})
    people, others = read_table(X), read_table(reference, "reference")
    mix, located = _mixer(people, others), locate(estimator, X)
    score = _scorer(estimator, located)
    own = score(X)
    columns, donors, shares = _changes(people, others, _unread(people, located))
    points = np.zeros((len(people), people.n_columns))
    for span in people.spans(len(columns) * people.n_columns):
        persons = np.arange(len(people))[span]
        sources = np.tile(persons[:, None, None], (1, len(columns), people.n_columns))
        sources[:, np.arange(len(columns)), columns] = len(people) + donors
        with collecting():  # findings about these made-up rows would only mislead
            changed = score(mix(sources.reshape(-1, people.n_columns)))
        gains = changed.reshape(len(persons), -1) - own[span, None]
        points[span] = [np.bincount(columns, gain * shares, people.n_columns) for gain in gains]

    ranked = np.argsort(-points, axis=1, kind="stable")[:, :n_reasons]
    rows, ranks = np.nonzero(np.take_along_axis(points, ranked, axis=1) > _ROUNDING)
    if decider_in(estimator) and (lost := np.setdiff1d(np.nonzero(own < 0), rows)).size:
        note(
            f"The refused people at the positions {listing(lost)} of X fall short of the reference "
            "in no column, so they get no reason. Take as the reference people who were selected.",
            InputWarning,
        )
    named = ranked[rows, ranks]
    values = pd.DataFrame(people.data).astype(object).to_numpy()[rows, named]
    reasons = {"rank": ranks + 1, "column": list(map(people.label, named)), "value": values}
    index = rows if people.index is None else people.index[rows]
    return pd.DataFrame(reasons | {"points": points[rows, named]}, index=index)


def _scorer(estimator: Any, located: Located | None) -> Callable[[Any], np.ndarray]:
    """Return the function from rows to the score that decides, which is higher for the better."""
    if located and (beside := read_beside_the_table(located.model)):
        raise ValueError(
            f"The model reads {listing(beside)} beside X, so its reasons cannot be found from X. "
            "Keep those columns in X, and name them in the transformer's constructor."
        )
    last = last_step(estimator)
    if callable(estimator):
        ask = estimator
    elif located and located.transformer is last and isinstance(located.model.output, Score):
        ask = estimator.transform
    elif not hasattr(estimator, "predict"):
        raise ValueError(
            f"This {type(estimator).__name__} gives no score to explain. Pass a classifier, a "
            'regressor or a transformer with output="score", or a pipeline that ends in one.'
        )
    elif is_classifier(estimator):
        pos_label = located.model.provenance.pos_label if located else None
        if decider := decider_in(estimator):
            pos_label = decider.classes_[decider._proven.favourable]
        classes = estimator.classes_
        ask = _log_odds(estimator, np.isin(classes, favourable_classes(list(classes), pos_label)))
    else:
        ask = estimator.predict

    def score(rows: Any) -> np.ndarray:
        scores = np.asarray(ask(rows), dtype=float).ravel()
        if len(scores) != len(rows) or not np.isfinite(scores).all():
            raise ValueError("estimator must give one finite score for each row. Check it on X.")
        return scores

    return score


def _log_odds(classifier: Any, is_favourable: np.ndarray) -> Callable[[Any], np.ndarray]:
    if len(is_favourable) == 2 and hasattr(classifier, "decision_function"):
        return lambda rows: classifier.decision_function(rows) * (1 if is_favourable[1] else -1)
    limits = _LEAST_CHANCE, 1 - _LEAST_CHANCE
    return lambda rows: logit((classifier.predict_proba(rows) @ is_favourable).clip(*limits))


def _unread(people: Table, located: Located | None) -> np.ndarray:
    """Return the positions in X of the persons' ids, and of the attribute if the model is blind."""
    if located is None or located.earlier or located.bypassed_by:
        return np.empty(0)
    layout = located.model.reader.encoding.layout
    readings = ["person"] if located.model.reads_groups else ["person", "sensitive"]
    return layout.locate(people, "the transformer")[layout.positions(*readings)]


def _changes(people: Table, others: Table, unread: np.ndarray) -> list[np.ndarray]:
    """Return for each change its column, a reference row with the new value, and its weight."""
    codes = {}
    for at in np.setdiff1d(np.arange(people.n_columns), unread):
        column = others.column(others.labels.index(people.label(at)) if others.labels else at)
        codes[at] = pd.factorize(column, sort=True, use_na_sentinel=False)[0]
    changes, left = [], _ROWS_PER_PERSON
    # Columns with few values come first, and leave what they don't need to the others.
    for done, at in enumerate(sorted(codes, key=lambda at: codes[at].max())):
        rows, room = np.argsort(codes[at]), max(left // (len(codes) - done), 1)
        if codes[at].max() >= room:
            rows = rows[((np.arange(room) + 0.5) * len(rows) / room).astype(int)]
        _, first, counts = np.unique(codes[at][rows], return_index=True, return_counts=True)
        changes.append((np.full(len(first), at), rows[first], counts / len(rows)))
        left -= len(first)
    return [np.concatenate(part) for part in zip(*changes, strict=True)]


def _mixer(people: Table, others: Table) -> Callable[[np.ndarray], Any]:
    """Return a function that builds a table like X, given the row that each cell is taken from.

    The rows of the reference are numbered after those of X.
    """
    if any(table.is_sparse or table.row_shape for table in (people, others)):
        raise ValueError("Reasons name columns, so pass data frames or dense 2-D arrays.")
    labels, theirs = (list(map(t.label, range(t.n_columns))) for t in (people, others))
    if lacking := [label for label in labels if label not in theirs]:
        raise ValueError(f"reference lacks {listing(lacking)}. Give it the columns of X.")
    if people.labels is None:
        if len(theirs) > len(labels):
            raise ValueError(f"reference has {len(theirs)} columns, but X has {len(labels)}.")
        array = np.concatenate([people.data, others.data])
        return lambda sources: np.take_along_axis(array, sources, axis=0)
    frames = [table.native[labels] for table in (people, others) if table.native is not None]
    if len(frames) == 2 and frames[0].schema == frames[1].schema:
        both = nw.concat(frames)
        return lambda sources: nw.from_dict(
            {label: both[label][sources[:, at]] for at, label in enumerate(labels)}
        ).to_native()
    frame = pd.concat([people.data, pd.DataFrame(others.data)[labels]], ignore_index=True)
    frame = frame.astype(dict.fromkeys(people.data.select_dtypes("category"), "category"))
    return lambda sources: pd.concat(
        [frame.iloc[sources[:, at], at].reset_index(drop=True) for at in range(len(labels))], axis=1
    )
