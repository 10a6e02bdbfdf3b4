"""The rival methods, each with the settings that it is tuned over."""

from examples.common.peers import LFR
from examples.common.tables import GROUP
from fairorth.baselines import AdversarialTransformer, VariationalFairTransformer


def _adversarial(objective, weights):
    return [
        AdversarialTransformer(sensitive_columns=GROUP, objective=objective, fairness_weight=weight)
        for weight in weights
    ]


def _variational(weights):
    return [
        VariationalFairTransformer(
            sensitive_columns=GROUP,
            group_aware=True,
            output="sample",
            target_weight=target,
            fairness_weight=fairness,
        )
        for target, fairness in weights
    ]


RIVALS = {
    "LFR": [LFR(weight) for weight in (0.3, 1, 5)],
    "VAE": _variational([(1, 0), (5, 0), (20, 0), (100, 0)]),
    "VFAE": _variational([(20, 100), (20, 1000), (100, 1000), (100, 10_000)]),
    "Xie et al.": _adversarial("minimax", [0.5, 1.5, 4, 10]),
    "Roy and Boddeti": _adversarial("entropy", [0.3, 0.6, 0.85, 0.95]),
    "Mixed adversarial": _adversarial("mixed", [0.3, 0.5, 0.7, 0.9]),
}
