"""CIFAR-10, trained from scratch: Table 1, the ablation and the t-SNE figure.

The full profile has the published settings. The CPU profile takes a fifth of the images, a
ResNet-18 a quarter as wide whose first layer halves the image, random flips and shifts, and a short
one-cycle run at a higher rate. Its settings were chosen on 1,500 of the training images.
"""

import pandas as pd
import torch
from sklearn.base import clone
from torch import nn

from examples.common.images import cifar
from examples.common.jitter import Jitter
from examples.common.runner import Experiment
from examples.paper import image_protocol as protocol
from examples.paper.ablation import VARIANTS
from fairorth import OrthogonalFairTransformer, tradeoff_curve
from fairorth.networks import resnet18

CPU = {"max_epochs": 20, "learning_rate": "one_cycle", "encoder_learning_rate_init": 1e-3}
CPU |= {"encoder_alpha": 5e-4, "batch_size": 64}
FASTER = {"encoder_learning_rate_init": 6e-3}  # under the paper's λ_OD, this would collapse z_T
TABLE_1 = ["Baseline", "Xie et al.", "Roy and Boddeti", protocol.SARHAN, protocol.OURS]
BUDGETS = [0.1, 0.2]
TABLE_1 += [f"fairorth, budget {budget}" for budget in BUDGETS]


def small_resnet(seed):
    network = resnet18(0.25, random_state=seed)
    network[0].stride = (2, 2)
    return nn.Sequential(Jitter(), network).to(memory_format=torch.channels_last)


def methods(task):
    options = {} if task.full else CPU | {"encoder": small_resnet(task.seed)}
    preset = OrthogonalFairTransformer.from_paper("cifar10", random_state=task.seed, **options)
    shared = {name: getattr(preset, name) for name in ("encoder", "max_epochs", "batch_size")}
    faster = {} if task.full else FASTER
    ours = OrthogonalFairTransformer(constraint="equalized_odds", n_cells=2, **shared, **faster)
    rivals = protocol.adversaries(clone(preset).set_params(**faster), minimax=[0.1], entropy=[0.1])
    variants = {name: clone(preset).set_params(**changes) for name, changes in VARIANTS.items()}
    return {protocol.OURS: ours} | {name: one for name, (one,) in rivals.items()} | variants


def evaluate(name, task):
    model = protocol.fit(methods(task)[name], cifar(task)[0], task)
    return judge(model, task), model


def judge(model, task):
    train, test = cifar(task)
    (figures,) = protocol.judge(model, train, [test], task, (256, 128), "equalized_odds")
    return figures | {"floor": 0.2 * figures["target accuracy"]}


def under_budgets(model, task):
    """Judge the same network under looser budgets. None is chosen; all are reported."""
    test = cifar(task)[1]
    curve = tradeoff_curve(model, test.X, test.y, sensitive_features=test.s)
    return {f"fairorth, budget {b}": (judge(curve.adopt(b), task), None) for b in BUDGETS}


if __name__ == "__main__":
    experiment = Experiment(__doc__, {"cifar10": 1})
    first = experiment.tasks[0]
    jobs = [(name, task) for task in experiment.tasks for name in methods(task)]
    results = dict(zip(jobs, experiment.run(evaluate, jobs), strict=True))
    ours = [(results[protocol.OURS, task][1], task) for task in experiment.tasks]
    for task, rows in zip(experiment.tasks, experiment.run(under_budgets, ours), strict=True):
        results |= {(name, task): row for name, row in rows.items()}
    runs = pd.DataFrame(
        {"method": name, "seed": task.seed} | found for (name, task), (found, _) in results.items()
    )
    train, test = cifar(first)
    title, whole = protocol.label("CIFAR-10", first, train, test), list(VARIANTS)[-1]
    table = runs.replace({whole: protocol.SARHAN}).set_index("method").loc[TABLE_1].reset_index()
    ablation = runs[runs["method"].isin(VARIANTS)]
    experiment.report("cifar10", table, by=["method"], title=title)
    experiment.report("cifar10_ablation", ablation, by=["method"], title=title)
    experiment.save("cifar10_ablation", protocol.bars(ablation, title, test))
    experiment.save("cifar10_tsne", protocol.tsne(results[whole, first][1], test, first, title))
