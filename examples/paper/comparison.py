"""Fig. 2: the paper's method against LFR, VAE, VFAE, Xie et al. and Roy and Boddeti."""

from examples.common.rivals import RIVALS
from examples.common.runner import Experiment
from examples.paper import protocol

# The published weights, and three more from the paper's Fig. 5.
WEIGHTS = [{}] + [
    {"lambda_e": e, "lambda_od": od} for e, od in [(0.1, 0.01), (1, 0.063), (1, 0.09)]
]


def candidates(table):
    methods = {name: rivals for name, rivals in RIVALS.items() if name != "Mixed adversarial"}
    for output in ("mean", "sample"):
        methods[f"Sarhan et al., {output}"] = [
            protocol.preset(table, output=output, **w) for w in WEIGHTS
        ]
    return {
        name: [one for model in models for one in protocol.in_the_papers_setting(model, table)]
        for name, models in methods.items()
    }


if __name__ == "__main__":
    experiment = Experiment(__doc__, protocol.SEEDS)
    runs = protocol.compare(experiment, candidates)
    experiment.report("comparison", runs, by=["table", "method"])
    experiment.save("comparison", protocol.bars(runs))
