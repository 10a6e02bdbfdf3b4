"""Tune the paper's four λ and γ on its own output, with GridSearchCV and leakage_score."""

import argparse

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from fairorth import OrthogonalFairTransformer, leakage_score
from fairorth.datasets import load_adult

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=10_000, help="training rows of Adult to use")
parser.add_argument("--smoke", action="store_true", help="a tiny run that proves nothing")
args = parser.parse_args()
X, y = (part[: args.rows] for part in load_adult("train", return_X_y=True))

fair = OrthogonalFairTransformer(sensitive_columns="sex", output="sample", random_state=0)
grid = {
    "fair__lambda_e": [0.1, 3.0],
    "fair__lambda_od": [0.003, 0.1],
    "fair__gamma_e": [1.0, 4.0],
    "fair__gamma_od": [0.8, 3.0],
}
search = GridSearchCV(
    Pipeline([("fair", fair), ("clf", LogisticRegression())]),
    {name: values[:1] for name, values in grid.items()} if args.smoke else grid,
    scoring={"accuracy": "accuracy", "leakage": leakage_score},
    refit="leakage",
    cv=2,
    n_jobs=1 if args.smoke else -1,
    error_score="raise",
).fit(X, y)

results = pd.DataFrame(search.cv_results_["params"]).assign(
    accuracy=search.cv_results_["mean_test_accuracy"],
    leakage=-search.cv_results_["mean_test_leakage"],
)
print(results.sort_values("leakage").round(3).to_string(index=False))
print(f"\nLeast leakage: {search.best_params_}")
