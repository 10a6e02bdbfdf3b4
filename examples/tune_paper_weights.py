"""Tune the paper's four λ and γ with GridSearchCV, then score and certify the winner."""

import argparse

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from fairorth import OrthogonalFairTransformer, best_within, certify, leakage_score
from fairorth.datasets import load_adult

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=10_000, help="training rows of Adult to use")
parser.add_argument("--budget", type=float, default=0.1, help="the most leakage to accept")
parser.add_argument("--smoke", action="store_true", help="a tiny run that proves nothing")
args = parser.parse_args()
X, y = (part[: args.rows] for part in load_adult("train", return_X_y=True))
X_test, y_test = load_adult("test", return_X_y=True)

fair = OrthogonalFairTransformer(sensitive_columns="sex", random_state=0)
grid = {
    "fair__lambda_e": [0.1, 1, 10],
    "fair__lambda_od": [0.003, 0.03],
    "fair__gamma_e": [1, 3],
    "fair__gamma_od": [0.8, 3],
}
search = GridSearchCV(
    Pipeline([("fair", fair), ("clf", LogisticRegression())]),
    {name: values[:1] for name, values in grid.items()} if args.smoke else grid,
    scoring={"accuracy": "accuracy", "leakage": leakage_score},
    refit=best_within(1.0 if args.smoke else args.budget),
    cv=2,
    n_jobs=1 if args.smoke else -1,
    error_score="raise",
).fit(X, y)

results = pd.DataFrame(search.cv_results_["params"]).assign(
    accuracy=search.cv_results_["mean_test_accuracy"],
    leakage=-search.cv_results_["mean_test_leakage"],
)
print("Least leakage first:")
print(results.sort_values("leakage").round(3).to_string(index=False))
print(f"\nMost accurate within the budget: {search.best_params_}")
print(f"Accuracy {search.score(X_test, y_test):.3f}.", certify(search, X_test))
