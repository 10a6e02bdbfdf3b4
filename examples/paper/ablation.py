"""Fig. 3: the six variants of the paper's ablation."""

from examples.common.runner import Experiment
from examples.paper import protocol

VARIANTS = {
    "Baseline": {"lambda_e": 0, "lambda_od": 0, "variational": False},
    "Entropy w/o KL": {"lambda_od": 0},
    "KL Orth. w/o Entropy": {"lambda_e": 0},
    "w/o Entropy w/o KL": {"lambda_e": 0, "lambda_od": 0},
    "Entropy + KL w/o Orth.": {"orthogonal": False},
    "Entropy + KL Orth.": {},
}


def candidates(table):
    balanced = {"discriminator": "auto", "lambda_e": "auto", "private_layer_sizes": "auto"}
    variants = VARIANTS | {"Entropy + KL Orth., fairorth's balance": balanced}
    return {name: [protocol.preset(table, **changes)] for name, changes in variants.items()}


if __name__ == "__main__":
    experiment = Experiment(__doc__, protocol.SEEDS)
    runs = protocol.compare(experiment, candidates)
    experiment.report("ablation", runs, by=["table", "method"])
    experiment.save("ablation", protocol.bars(runs))
