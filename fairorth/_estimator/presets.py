"""The published settings of Sarhan et al.

The paper gives the networks and the optimiser. The loss weights, batch sizes and epochs are those
of the `paulodder/fact2021` reproduction, whose team corresponded with the authors.
"""

from typing import Any

_TABULAR = {
    "output": "mean",
    "n_components": 2,
    "step_size": 30,
    "hidden_layer_sizes": (64,),
    "private_layer_sizes": (),
    "predictor_layer_sizes": (),
    "discriminator_layer_sizes": (64, 64),
    "batch_size": 64,
    "learning_rate": "constant",
    "learning_rate_init": 1e-3,
    "alpha": 5e-4,
}

PRESETS: dict[str, dict[str, Any]] = {
    "adult": _TABULAR
    | {"lambda_e": 0.55, "lambda_od": 0.037, "gamma_e": 1.66, "gamma_od": 0.8, "max_epochs": 2},
    "german": _TABULAR
    | {"lambda_e": 1.0, "lambda_od": 0.01, "gamma_e": 2.0, "gamma_od": 1.4, "max_epochs": 15},
}
