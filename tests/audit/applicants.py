"""The rows that the tests of the audit share."""

import numpy as np
import pandas as pd
from scipy.special import expit

from fairorth import audit_predictions


def applicants(n=3000, seed=0, shift=0.6):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"sex": rng.choice(["f", "m"], n), "race": rng.choice(list("abc"), n)})
    table["score"] = expit(rng.normal(size=n) + shift * (table["sex"] == "m"))
    table["y"] = 1 * (rng.random(n) < table["score"])
    table["weight"] = rng.lognormal(size=n)
    table["day"] = pd.Timestamp("2024-09-01") + pd.to_timedelta(rng.integers(181, size=n), "D")
    return table


ROWS = applicants()


SCORE, SEX, BOTH, Y = ROWS["score"], ROWS["sex"], ROWS[["sex", "race"]], ROWS["y"]


def counted(counts, **options):
    """Audit decisions that select k of n rows in each group, given {group: (k, n)}."""
    hired = [row < k for k, n in counts.values() for row in range(n)]
    groups = pd.DataFrame([group for group, (_, n) in counts.items() for _ in range(n)])
    groups.columns = ["race", "sex"][: groups.shape[1]]
    return audit_predictions(hired, sensitive_features=groups, **options)


def verdicts(report):
    return dict(zip(report.impact["group"], report.impact["verdict"], strict=True))


FAVOURED = audit_predictions(SCORE, sensitive_features=SEX, y=Y, threshold=0.6)


def verdict_of(report):
    """Return the verdict on the first attribute."""
    return report.summary[0].split(": ")[1].split(".")[0]
