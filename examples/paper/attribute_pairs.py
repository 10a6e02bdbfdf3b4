"""The attribute-pair study on UTKFace: utility and privacy against the bias of the training set.

The full profile has the published networks and 50 epochs. The CPU profile has networks a
sixteenth as wide, and a short one-cycle run at a higher rate.
"""

from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch import NeuralNetBinaryClassifier
from skorch.callbacks import LRScheduler

from examples.common.images import Images, utkface
from examples.common.runner import Experiment
from fairorth import OrthogonalFairTransformer
from fairorth.baselines import AdversarialTransformer
from fairorth.datasets import sample_to_proportions
from fairorth.networks import pair_baseline, pair_classifier, pair_extractor

PAIRS = [("female", "White"), ("35 or older", "female")]  # the target, then the private attribute
PHIS = [0.0, 0.4, 0.8]  # the correlation of the two in the training set
LAMBDAS, ALPHA, BATCH = [0.3, 0.5, 0.7], 0.3, 64


class Profile(NamedTuple):
    """The size of a run."""

    width: float
    epochs: int
    rate: float
    schedule: str
    n_train: int = 3000
    n_test: int = 1000


PROFILES = {
    "full": Profile(1.0, 50, 1e-4, "constant"),
    "CPU": Profile(1 / 16, 3, 2e-3, "one_cycle"),
    "smoke": Profile(1 / 64, 1, 2e-3, "one_cycle", 128, 64),
}


def draw(task, pair, phi):
    """Return a biased training set and, from the other images, a balanced test set."""
    (faces, flags), size = utkface(task.smoke), PROFILES[task.profile]
    pool = Images(faces, *(flags[name] for name in pair))

    def sample(rows, proportions, n):
        drawn = sample_to_proportions(
            pool.y[rows], pool.s[rows], proportions=proportions, n_samples=n, random_state=task.seed
        )
        return rows[drawn]

    test = sample(everyone := np.arange(len(faces)), (1, 1, 1, 1), size.n_test)
    train = sample(np.setdiff1d(everyone, test), (1 + phi, 1 - phi, 1 - phi, 1 + phi), size.n_train)
    parts = pool.take(train), pool.take(test)
    return [part._replace(X=(part.X.transpose(0, 3, 1, 2) / np.float32(64) - 2)) for part in parts]


def trained(module, X, labels, task):
    size, callbacks = PROFILES[task.profile], []
    if size.schedule == "one_cycle":
        steps = size.epochs * -(-len(X) // BATCH)
        plan = {"max_lr": size.rate, "total_steps": steps, "step_every": "batch"}
        callbacks = [LRScheduler(torch.optim.lr_scheduler.OneCycleLR, **plan)]
    return NeuralNetBinaryClassifier(
        module.to(memory_format=torch.channels_last),
        optimizer=torch.optim.Adam,
        lr=size.rate,
        max_epochs=size.epochs,
        batch_size=BATCH,
        iterator_train__shuffle=True,
        iterator_train__generator=torch.Generator().manual_seed(task.seed),
        train_split=None,
        callbacks=callbacks,
        device="cuda" if torch.cuda.is_available() else "cpu",
        verbose=0,
    ).fit(X, labels.astype(np.float32))


def scores(role, classifier, X, labels):
    chances = classifier.predict_proba(X)[:, 1]
    accuracy = np.mean((chances > 0.5) == labels)
    return {f"{role} accuracy": accuracy, f"{role} AUC": roc_auc_score(labels, chances)}


def validate(code, train, test, task, roles=("target", "private")):
    """Score fresh classifiers on a frozen code: VC on maps, a perceptron on a flat code."""
    Z, Z_test, found = code(train.X), code(test.X), {}
    for role in roles:
        labels, truth = (part.y if role == "target" else part.s for part in (train, test))
        if Z.ndim == 4:
            head = pair_classifier(PROFILES[task.profile].width, random_state=task.seed + 100)
            fresh = trained(head, Z, labels, task)
        else:
            network = MLPClassifier((64, 64), max_iter=30, random_state=task.seed)
            fresh = make_pipeline(StandardScaler(), network).fit(Z, labels)
        found |= scores(role, fresh, Z_test, truth)
    return found


def undefended(task, pair, phi):
    """Score BC on each attribute, and both probes on the layers of the target's BC."""
    (train, test), width = draw(task, pair, phi), PROFILES[task.profile].width
    target, private = (
        trained(pair_baseline(width, random_state=task.seed), train.X, labels, task)
        for labels in (train.y, train.s)
    )
    rows = {"BC": scores("target", target, test.X, test.y)}
    rows["BC"] |= scores("private", private, test.X, test.s)
    for name, depth in (("VC", len(pair_extractor(width))), ("Perceptron", -1)):
        layers = target.module_[:depth].cpu()

        @torch.no_grad()
        def code(X, layers=layers):
            return torch.cat([layers(batch) for batch in torch.tensor(X).split(BATCH)]).numpy()

        rows[f"{name}, undefended"] = validate(code, train, test, task, roles=["private"])
    return rows


def defended(task, pair, phi, weight):
    """Score the adversarial method at a weight λ, or our transformer if that is None."""
    (train, test), size = draw(task, pair, phi), PROFILES[task.profile]
    last = {"memory_format": torch.channels_last}  # faster on a CPU
    run = {"max_epochs": size.epochs, "batch_size": BATCH, "random_state": task.seed}
    run |= {"learning_rate": size.schedule, "encoder_learning_rate_init": size.rate, "alpha": 0}
    if weight is None:
        encoder = pair_baseline(size.width, random_state=task.seed)[:-1].to(**last)
        model = OrthogonalFairTransformer(encoder=encoder, constraint="equalized_odds", **run)
        name, shape = "fairorth", [-1]
    else:
        model = AdversarialTransformer(
            objective="mixed",
            fairness_weight=weight,
            entropy_share=ALPHA,
            encoder=pair_extractor(size.width, random_state=task.seed).to(**last),
            head=pair_classifier(size.width, random_state=task.seed)[:-1].to(**last),
            discriminator_layer_sizes=(),
            learning_rate_init=size.rate,
            **run,
        )
        name, shape = f"λ = {weight}", [-1, 16, 16]
    model.fit(train.X, train.y, sensitive_features=train.s)

    def code(X):
        return model.transform(X).reshape(len(X), *shape).astype(np.float32)

    return {name: validate(code, train, test, task)}


def relative_to_bc(runs):
    """Add utility, the share of BC's target AUC kept, and privacy, the share of its lead lost."""
    keys = ["pair", "phi", "seed"]
    bc = runs[keys].merge(runs[runs["method"] == "BC"], on=keys)
    lead, bc_lead = ((table["private AUC"] - 0.5).abs() for table in (runs, bc))
    return runs.assign(utility=runs["target AUC"] / bc["target AUC"], privacy=1 - lead / bc_lead)


def plot(runs, title):
    pairs = runs["pair"].unique()
    figure, axes = plt.subplots(
        len(pairs), 2, figsize=(9.5, 3 * len(pairs) + 0.4), squeeze=False, layout="constrained"
    )
    shown = runs[~runs["method"].isin(["BC", "Perceptron, undefended"])]
    for row, pair in zip(axes, pairs, strict=True):
        for ax, measure in zip(row, ("utility", "privacy"), strict=True):
            for name, rows in shown[shown["pair"] == pair].groupby("method", sort=False):
                values = rows.groupby("phi")[measure]
                means, spreads = values.mean(), values.std().fillna(0)
                ax.errorbar(means.index, means, spreads, marker="o", capsize=3, label=name)
            ax.set(title=pair, xlabel="Bias of the training set (phi)", ylabel=measure.title())
    figure.legend(*axes[0, 1].get_legend_handles_labels(), loc="outside right center")
    figure.suptitle(title)
    return figure


def evaluate(task, pair, phi):
    rows = undefended(task, pair, phi)
    for weight in (*LAMBDAS[: 1 if task.smoke else None], None):
        rows |= defended(task, pair, phi, weight)
    keys = {"pair": "{}, hiding {}".format(*pair), "phi": phi, "seed": task.seed}
    return pd.DataFrame(keys | {"method": name} | found for name, found in rows.items())


if __name__ == "__main__":
    experiment = Experiment(__doc__, {"utkface": 3})
    jobs = [(task, pair, phi) for task in experiment.tasks for pair in PAIRS for phi in PHIS]
    results = experiment.run(evaluate, jobs[: 1 if experiment.args.smoke else None])
    runs = relative_to_bc(pd.concat(results, ignore_index=True))
    profile = experiment.tasks[0].profile
    size = PROFILES[profile]
    title = f"UTKFace, {profile} profile: {size.n_train:,} training, {size.n_test:,} test images"
    experiment.report("attribute_pairs", runs, by=["pair", "phi", "method"], title=title)
    experiment.save("attribute_pairs", plot(runs, title))
