"""Fit a fair pipeline on Adult, and compare it with the same model without the fair step."""

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fairorth import OrthogonalFairTransformer, certify, leakage_score
from fairorth.datasets import load_adult
from fairorth.metrics import demographic_parity_score

X, y = load_adult("train", return_X_y=True)
X_test, y_test = load_adult("test", return_X_y=True)
sex, sex_test = X.pop("sex"), X_test.pop("sex")

encode = make_column_transformer(
    (StandardScaler(), make_column_selector(dtype_include="number")),
    remainder=OneHotEncoder(handle_unknown="ignore"),
    sparse_threshold=0,
)
before = make_pipeline(encode, LogisticRegression(max_iter=1000)).fit(X, y)

after = Pipeline(
    [("fair", OrthogonalFairTransformer(random_state=0)), ("clf", LogisticRegression())]
)
after.fit(X, y, fair__sensitive_features=sex)

print(f"Adult by sex: {len(X):,} training rows, {len(X_test):,} held-out rows\n")
print(f"{'':28}accuracy  parity gap  leakage")
for name, model in [("before (column dropped)", before), ("after (fairorth)", after)]:
    gap = -demographic_parity_score(model, X_test, sensitive_features=sex_test)
    leakage = -leakage_score(model, X_test, sensitive_features=sex_test)
    print(f"{name:28}{model.score(X_test, y_test):8.3f}{abs(gap):12.3f}{abs(leakage):9.3f}")
print(f"\n{certify(after, X_test, sensitive_features=sex_test)}")
