"""How often people keep their reasons under another sample of reference rows, and the work."""

import numpy as np
import pandas as pd

from examples.common.runner import Experiment
from examples.common.tables import GROUP, final_split
from fairorth import FairDecisionClassifier, FairScoreTransformer, explain_decisions

RATES = {"adult": 0.4, "german": 0.7}
N_PEOPLE, N_REFERENCE = 100, 500


def stability(score, refused, references):
    """Explain a function's scores against two references, and count the rows that it is asked."""
    asked = []

    def counted(rows):
        asked.append(len(rows))
        return score(rows)

    refused = refused.reset_index(drop=True)
    first, second = (
        explain_decisions(counted, refused, reference=reference)
        .pivot(columns="rank", values="column")
        .reindex(refused.index)
        for reference in references
    )
    pairs = zip(first.fillna("").to_numpy(), second.fillna("").to_numpy(), strict=True)
    return {
        "same first reason": (first[1] == second[1]).mean(),
        "same four": np.mean([set(ours) == set(theirs) for ours, theirs in pairs]),
        "rows per person": sum(asked) / 2 / len(refused),
    }


def measure(task):
    """The references are two halves of those who only just passed."""
    split, rng = final_split(task), np.random.default_rng(task.seed)
    model = FairScoreTransformer(sensitive_columns=GROUP, random_state=task.seed)
    if task.table == "adult" and not task.smoke:  # elsewhere, the rows are too few for a proof
        rule = {"selection_rate": RATES[task.table], "pos_label": 1, "random_state": task.seed}
        score = FairDecisionClassifier(model, **rule).fit(split.X, split.y).decision_function
    else:
        score = model.fit(split.X, split.y).transform
    scores = np.ravel(score(split.X))
    cutoff = np.quantile(scores, 1 - RATES[task.table])
    passed = np.argsort(scores)[np.sort(scores) >= cutoff][: 2 * N_REFERENCE]
    references = [split.X.iloc[rows] for rows in np.array_split(rng.permutation(passed), 2)]
    refused = split.X_held[np.ravel(score(split.X_held)) < cutoff]
    return stability(score, refused.iloc[rng.permutation(len(refused))[:N_PEOPLE]], references)


if __name__ == "__main__":
    experiment = Experiment(__doc__, dict.fromkeys(RATES, 3))
    found = experiment.run(measure, [(task,) for task in experiment.tasks])
    runs = pd.DataFrame(
        {"table": task.table, "seed": task.seed} | figures
        for task, figures in zip(experiment.tasks, found, strict=True)
    )
    experiment.report("reasons", runs, by=["table"])
