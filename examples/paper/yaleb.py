"""Extended YaleB: Fig. 2's comparison, the ablation and the t-SNE figure.

The published settings are cheap, so the two profiles are the same.
"""

import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.base import clone
from torch import nn

from examples.common.images import yaleb
from examples.common.runner import Experiment
from examples.paper import image_protocol as protocol
from examples.paper.ablation import VARIANTS
from fairorth import OrthogonalFairTransformer
from fairorth.baselines import VariationalFairTransformer

PUBLISHED = OrthogonalFairTransformer.from_paper("yaleb")
# The published recipe is far from converged, so every method also gets a longer, faster one.
LONGER = clone(PUBLISHED).set_params(learning_rate_init=1e-3, alpha=5e-4, max_epochs=100)
BALANCED = OrthogonalFairTransformer(
    target_type="multiclass", encoder=nn.Flatten(), hidden_layer_sizes=(), n_cells=38
)


def normalise_contrast(faces):
    """Remove slow changes of brightness, then even out the local contrast."""
    detail = np.log(faces + 2.0)
    detail -= gaussian_filter(detail, (0, 0.7, 0.7))
    return np.tanh(detail / (np.sqrt(gaussian_filter(detail**2, (0, 1.4, 1.4))) + 0.03))


def splits(task, normalised):
    parts = yaleb(task.smoke)
    return [part._replace(X=normalise_contrast(part.X)) for part in parts] if normalised else parts


def comparison():
    """Return each method's candidates, with whether they get normalised images."""
    autoencoder = VariationalFairTransformer(output="sample", target_weight=200)
    methods = {
        "Logistic regression": [None],
        "VFAE": [
            protocol.in_the_setting_of(LONGER, autoencoder).set_params(fairness_weight=weight)
            for weight in (10, 100)
        ],
        **protocol.adversaries(LONGER, minimax=(0.5, 2), entropy=(0.3, 0.6)),
        f"{protocol.SARHAN}, as published": [PUBLISHED],
        protocol.SARHAN: [LONGER, clone(LONGER).set_params(lambda_od=0.01)],
        protocol.OURS: [BALANCED],
        "fairorth, cells only": [clone(BALANCED).set_params(leakage_budget=1.0)],
    }
    also_normalised = (
        "Logistic regression",
        protocol.SARHAN,
        protocol.OURS,
        "fairorth, cells only",
    )
    return [(name, one, False) for name in methods for one in methods[name]] + [
        (f"{name}, normalised", one, True) for name in also_normalised for one in methods[name]
    ]


def evaluate(transformer, normalised, task):
    train, *held = splits(task, normalised)
    model = transformer and protocol.fit(transformer, train, task)
    validation, test = protocol.judge(model, train, held, task, (100, 100), "demographic_parity")
    # The validation images of the published split are lit from none of the five directions.
    return validation["target accuracy"], test


if __name__ == "__main__":
    experiment = Experiment(__doc__, {"yaleb": 3})
    ablation = [(name, clone(LONGER).set_params(**v), False) for name, v in VARIANTS.items()]
    first = experiment.tasks[0]
    train, _, test = splits(first, normalised=False)
    title = protocol.label("YaleB", first, train, test)
    for name, candidates in (("yaleb", comparison()), ("yaleb_ablation", ablation)):
        jobs = [(task, *candidate) for task in experiment.tasks for candidate in candidates]
        results = experiment.run(evaluate, [(*job[2:], job[0]) for job in jobs])
        runs = protocol.best_runs([job[:2] for job in jobs], results)
        experiment.report(name, runs, by=["method"], title=title)
        experiment.save(name, protocol.bars(runs, title, test))
    model = protocol.fit(LONGER, train, first)
    experiment.save("yaleb_tsne", protocol.tsne(model, test, first, title))
