"""CIFAR-10, trained from scratch: Table 1, the ablation and the t-SNE figure.

The full profile has the published settings. The CPU profile takes a fifth of the images, a
ResNet-18 an eighth as wide, and a short one-cycle run at a higher rate.
"""

import pandas as pd
from sklearn.base import clone

from examples.common.images import cifar
from examples.common.runner import Experiment
from examples.paper import image_protocol as protocol
from examples.paper.ablation import VARIANTS
from fairorth import OrthogonalFairTransformer
from fairorth.networks import resnet18

CPU = {"max_epochs": 7, "learning_rate": "one_cycle", "encoder_learning_rate": 5e-3}
CPU |= {"encoder_alpha": 5e-4, "batch_size": 64}
TABLE_1 = ["Baseline", "Xie et al.", "Roy and Boddeti", protocol.SARHAN, protocol.OURS]


def methods(task):
    options = {} if task.full else CPU | {"encoder": resnet18(0.125, random_state=task.seed)}
    preset = OrthogonalFairTransformer.from_paper("cifar10", random_state=task.seed, **options)
    shared = {name: getattr(preset, name) for name in ("encoder", "max_epochs", "batch_size")}
    ours = OrthogonalFairTransformer(constraint="equalized_odds", **shared)
    rivals = protocol.adversaries(preset, minimax=[0.1], entropy=[0.1])
    variants = {name: clone(preset).set_params(**changes) for name, changes in VARIANTS.items()}
    return {protocol.OURS: ours} | {name: one for name, (one,) in rivals.items()} | variants


def evaluate(name, task):
    train, test = cifar(task)
    model = protocol.fit(methods(task)[name], train, task)
    (figures,) = protocol.judge(model, train, [test], task, (256, 128), "equalized_odds")
    return figures | {"floor": 0.2 * figures["target accuracy"]}, model


if __name__ == "__main__":
    experiment = Experiment(__doc__, {"cifar10": 1})
    first = experiment.tasks[0]
    jobs = [(name, task) for task in experiment.tasks for name in methods(task)]
    results = dict(zip(jobs, experiment.run(evaluate, jobs), strict=True))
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
