"""The published settings of Sarhan et al.

The paper gives the networks and the optimiser. The loss weights, batch sizes and epochs are those
of the `paulodder/fact2021` reproduction, whose team corresponded with the authors.
"""

from typing import Any

_COMMON = {
    "output": "mean",
    "discriminator": "learned",
    "step_size": 30,
    "private_layer_sizes": (),
    "predictor_layer_sizes": (),
    "batch_size": 64,
    "learning_rate": "constant",
}
_TABULAR = _COMMON | {
    "n_components": 2,
    "hidden_layer_sizes": (64,),
    "discriminator_layer_sizes": (64, 64),
    "learning_rate_init": 1e-3,
    "alpha": 5e-4,
}
_FACES = _COMMON | {
    "n_components": 100,
    "hidden_layer_sizes": (100,),
    "discriminator_layer_sizes": (100, 100),
    "learning_rate_init": 1e-4,
    "alpha": 5e-2,
}
_CIFAR = _COMMON | {
    "n_components": 128,
    "hidden_layer_sizes": (),
    "predictor_layer_sizes": (256, 128),
    "discriminator_layer_sizes": (256, 128),
    "batch_size": 128,
    "learning_rate_init": 1e-2,
    "alpha": 1e-3,
    "encoder_learning_rate_init": 1e-4,
    "encoder_alpha": 1e-2,
    "sensitive_bins": None,
}
_VARYING = ("lambda_e", "lambda_od", "gamma_e", "gamma_od", "max_epochs")
_PRESETS = {
    "adult": (_TABULAR, (0.55, 0.037, 1.66, 0.8, 2)),
    "german": (_TABULAR, (1.0, 0.01, 2.0, 1.4, 15)),
    "yaleb": (_FACES | {"target_type": "multiclass"}, (1.0, 0.037, 2.0, 1.1, 30)),
    "cifar10": (_CIFAR, (1.0, 0.063, 1.0, 1.7, 30)),
    "cifar100": (_CIFAR, (0.1, 0.0325, 1.67, 1.2, 80)),
}
DATASETS = tuple(_PRESETS)


def preset(dataset: str, overrides: dict[str, Any]) -> dict[str, Any]:
    shared, values = _PRESETS[dataset]
    params: dict[str, Any] = shared | dict(zip(_VARYING, values, strict=True)) | overrides
    if shared is _CIFAR and "encoder" not in params:
        from fairorth._network.images import resnet18  # imports torch

        params["encoder"] = resnet18(random_state=params.get("random_state", 0))
    return params
