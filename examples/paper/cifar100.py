"""CIFAR-100: Table 1.

The full profile trains the published ResNet-18. The CPU profile takes a fifth of the images and
works on frozen embeddings from facebook/dinov2-small, which needs `pip install transformers`.
"""

import numpy as np
from sklearn.base import clone
from torch import nn

from examples.common.images import cifar, hold_out
from examples.common.pretrained import embed_images
from examples.common.runner import Experiment
from examples.paper import image_protocol as protocol
from examples.paper.ablation import VARIANTS
from fairorth import OrthogonalFairTransformer

SIDE = 140  # 10 × 10 patches; the model's usual 224 pixels cost nearly three times as much
SHARDS = 10
CPU = {"encoder": nn.Identity(), "hidden_layer_sizes": (256,), "max_epochs": 10}
CPU |= {"learning_rate": "one_cycle", "encoder_learning_rate_init": 2e-3, "encoder_alpha": 1e-3}
# Classes are nearly linear in these embeddings; hidden layers lose four points on validation rows.
LINEAR = {"hidden_layer_sizes": (), "private_layer_sizes": (), "n_components": 32, "alpha": 5e-3}
BUDGETS = [0.0, 0.5, 1.0]


def embed(task, shard):
    """Embed a share of the training images followed by the test images."""
    images = np.array_split(np.concatenate([part.X for part in cifar(task)]), SHARDS)[shard]
    return images[:, 0, :, 0] / 255 if task.smoke else embed_images(images, SIDE)


def candidates(task):
    options = {} if task.full else CPU
    preset = OrthogonalFairTransformer.from_paper("cifar100", random_state=task.seed, **options)
    ours = OrthogonalFairTransformer(constraint="equalized_odds", sensitive_bins=None)
    full = {"encoder": preset.encoder, "max_epochs": preset.max_epochs}
    ours.set_params(n_cells=20, **full if task.full else LINEAR)
    return {
        "Baseline": [clone(preset).set_params(**VARIANTS["Baseline"])],
        **protocol.adversaries(preset, minimax=(0.3, 0.8), entropy=(0.2, 0.5)),
        protocol.SARHAN: [preset, clone(preset).set_params(lambda_e=1.0, lambda_od=0.1)],
        **{f"fairorth, budget {b}": [clone(ours).set_params(leakage_budget=b)] for b in BUDGETS},
    }


def evaluate(transformer, task, embeddings):
    """Return the validation merit and the test figures."""
    parts = cifar(task)
    if embeddings:
        parts = [part._replace(X=X) for part, X in zip(parts, embeddings, strict=True)]
    train, validation = hold_out(parts[0], 0.1)
    model = protocol.fit(transformer, train, task)
    checked, test = protocol.judge(model, train, [validation, parts[1]], task, (256, 128))
    merit = checked["target accuracy"] - checked["sensitive accuracy"]
    return merit, test | {"floor": 0.2 * test["target accuracy"]}


if __name__ == "__main__":
    experiment = Experiment(__doc__, {"cifar100": 3})
    first = experiment.tasks[0]
    embeddings = None
    if not first.full:
        shards = experiment.run(embed, [(first, shard) for shard in range(SHARDS)])
        embeddings = np.split(np.concatenate(shards), [len(cifar(first)[0].y)])
    jobs = [
        (task, name, candidate)
        for task in experiment.tasks
        for name, listed in candidates(task).items()
        for candidate in listed
    ]
    results = experiment.run(evaluate, [(one, task, embeddings) for task, _, one in jobs])
    runs = protocol.best_runs([job[:2] for job in jobs], results)
    title = protocol.label("CIFAR-100", first, *cifar(first))
    experiment.report("cifar100", runs, by=["method"], title=title)
