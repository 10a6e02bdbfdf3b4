"""The rival methods as transformers: an adversarial game, and the variational fair autoencoder."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fairorth._data.reader import Reader
from fairorth._data.sample import Sample
from fairorth._model.fitting import ScoreFitter, fit_model
from fairorth._model.model import Model
from fairorth._preprocessing.base import NetworkTransformer
from fairorth._utils.parameters import SHARE, Settings, check, draw_seed, options


class AdversarialTransformer(NetworkTransformer):
    """Learn a representation against an adversary that tries to name the group.

    The adversary minimises its cross-entropy CE_s. The encoder and the predictor minimise one of
    the objectives below, where w is `fairness_weight`, a is `entropy_share`, CE_y is the target
    loss and H the entropy of the adversary's output. Adam runs without momentum, which steadies
    the game. Beating one adversary does not hide the group from the next, so measure the result.

    Parameters
    ----------
    objective : {"minimax", "entropy", "mixed"}, default="minimax"
        "minimax" is CE_y − w·CE_s (Xie et al. 2017). "entropy" is (1 − w)·CE_y − w·H (Roy and
        Boddeti 2019). "mixed" is (1 − w)·CE_y − w·[(1 − a)·CE_s + a·H], our reading of a blend
        from a study of attribute pairs, whose λ is w and whose α is a.
    fairness_weight : float, default=0.5
        w; at most 1 unless the objective is "minimax".
    entropy_share : float, default=0.3
        a; read only by "mixed".
    head : torch.nn.Module, default=None
        With a head, the code is the flattened output of `encoder` itself, with no trunk. The
        predictor and the adversary each begin with a copy of the head, which gets that output in
        its own shape, so they can be convolutional.
    n_components, sensitive_columns, target_type, categorical_features, sensitive_bins
        As for :class:`fairorth.OrthogonalFairTransformer`, like the parameters below.
    encoder, hidden_layer_sizes, predictor_layer_sizes, discriminator_layer_sizes
        The networks.
    max_epochs, batch_size, learning_rate, learning_rate_init, alpha
        The optimiser.
    encoder_learning_rate_init, encoder_alpha
        The optimiser's settings for the layers before the code.
    device, callbacks, verbose, random_state
        The run.

    Attributes
    ----------
    history_ : list of dict
        Per epoch: "loss_t" (CE_y), "loss_s" (CE_s), "loss_confusion" (−CE_s) and "loss_e" (−H).
        The other attributes are those of :class:`fairorth.OrthogonalFairTransformer`.

    Examples
    --------
    >>> from fairorth.baselines import AdversarialTransformer
    >>> from fairorth.datasets import load_german
    >>> rival = AdversarialTransformer(sensitive_columns="sex", random_state=0)
    >>> rival.fit_transform(*load_german(return_X_y=True)).shape
    (1000, 2)
    """

    __module__ = "fairorth.baselines"  # the path that saved models refer to

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        sensitive_columns: Any = None,
        objective: str = "minimax",
        fairness_weight: float = 0.5,
        entropy_share: float = 0.3,
        target_type: str = "auto",
        categorical_features: Any = "auto",
        sensitive_bins: Any = "auto",
        encoder: Any = None,
        head: Any = None,
        hidden_layer_sizes: tuple[int, ...] = (64,),
        predictor_layer_sizes: tuple[int, ...] = (),
        discriminator_layer_sizes: tuple[int, ...] = (64, 64),
        max_epochs: int | str = "auto",
        batch_size: int | str = "auto",
        learning_rate: str = "one_cycle",
        learning_rate_init: float = 0.01,
        alpha: float | str = "auto",
        encoder_learning_rate_init: float | str = "auto",
        encoder_alpha: float | str = "auto",
        device: str = "auto",
        callbacks: list[Any] | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.sensitive_columns = sensitive_columns
        self.objective = objective
        self.fairness_weight = fairness_weight
        self.entropy_share = entropy_share
        self.target_type = target_type
        self.categorical_features = categorical_features
        self.sensitive_bins = sensitive_bins
        self.encoder = encoder
        self.head = head
        self.hidden_layer_sizes = hidden_layer_sizes
        self.predictor_layer_sizes = predictor_layer_sizes
        self.discriminator_layer_sizes = discriminator_layer_sizes
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.alpha = alpha
        self.encoder_learning_rate_init = encoder_learning_rate_init
        self.encoder_alpha = encoder_alpha
        self.device = device
        self.callbacks = callbacks
        self.verbose = verbose
        self.random_state = random_state

    def _fit_model(
        self, reader: Reader, sample: Sample, settings: Settings, score_fitter: ScoreFitter
    ) -> Model:
        # These import torch, which a saved model does not need.
        from fairorth._network import defaults
        from fairorth._network.backbone import adopt, seeded
        from fairorth._network.rivals import AdversarialModel, Game
        from fairorth._network.training import Setup, adopt_encoder

        if self.objective != "minimax":
            check({"fairness_weight": self.fairness_weight}, {"fairness_weight": SHARE})
        weight = self.fairness_weight if sample.groups else 0.0
        share = {"minimax": 0.0, "entropy": 1.0, "mixed": self.entropy_share}[self.objective]
        target = 1.0 if self.objective == "minimax" else 1 - weight
        game = Game(target, confusion=weight * (1 - share), entropy=weight * share)
        seed = draw_seed(self.random_state)
        backbone = adopt_encoder(sample, settings, seed)
        head = None
        if self.head is not None:
            if backbone is None:
                raise ValueError("head reads the output of encoder, which is None. Pass both.")
            with seeded(seed):
                blank = np.zeros((2, backbone.width), dtype=np.float32)
                head = adopt(self.head, blank, backbone.output_shape, "cpu", "head")
        shape = defaults.rival_architecture(replace(settings, variational=False), sample, backbone)
        build = partial(AdversarialModel, shape, game, head=head)
        return fit_model(reader, sample, settings, Setup.of(sample, build, seed, backbone))


class VariationalFairTransformer(NetworkTransformer):
    """Learn a representation with the variational fair autoencoder of Louizos et al. (2016).

    It minimises the negative evidence lower bound, plus `target_weight` times the target loss,
    plus `fairness_weight` times the squared maximum mean discrepancy (MMD) between the groups'
    codes. The decoder is told the group, so that the code need not hold it.

    Parameters
    ----------
    target_weight : float, default=20.0
        The authors' α.
    fairness_weight : float, default=100.0
        The authors' β. At 0 the model is their plain VAE.
    group_aware : bool, default=False
        Whether the encoder reads the group, as published. `transform` then needs it too.
    output : {"mean", "sample"}, default="mean"
        What to emit of the posterior; a sample's noise follows from the row.
    n_components, sensitive_columns, target_type, categorical_features, sensitive_bins
        As for :class:`fairorth.OrthogonalFairTransformer`, like the parameters below.
    hidden_layer_sizes, predictor_layer_sizes
        The networks.
    max_epochs, batch_size, learning_rate, learning_rate_init, alpha, device
        The optimiser.
    callbacks, verbose, random_state
        The run.

    Attributes
    ----------
    history_ : list of dict
        Per epoch: "loss_t", "loss_reconstruction", "loss_kl" and "loss_mmd".
        The other attributes are those of :class:`fairorth.OrthogonalFairTransformer`.

    Examples
    --------
    >>> from fairorth.baselines import VariationalFairTransformer
    >>> from fairorth.datasets import load_german
    >>> rival = VariationalFairTransformer(sensitive_columns="sex", random_state=0)
    >>> rival.fit_transform(*load_german(return_X_y=True)).shape
    (1000, 2)
    """

    __module__ = "fairorth.baselines"  # the path that saved models refer to

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        sensitive_columns: Any = None,
        target_weight: float = 20.0,
        fairness_weight: float = 100.0,
        group_aware: bool = False,
        output: str = "mean",
        target_type: str = "auto",
        categorical_features: Any = "auto",
        sensitive_bins: Any = "auto",
        hidden_layer_sizes: tuple[int, ...] = (64,),
        predictor_layer_sizes: tuple[int, ...] = (),
        max_epochs: int | str = "auto",
        batch_size: int | str = "auto",
        learning_rate: str = "one_cycle",
        learning_rate_init: float = 0.01,
        alpha: float | str = "auto",
        device: str = "auto",
        callbacks: list[Any] | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.sensitive_columns = sensitive_columns
        self.target_weight = target_weight
        self.fairness_weight = fairness_weight
        self.group_aware = group_aware
        self.output = output
        self.target_type = target_type
        self.categorical_features = categorical_features
        self.sensitive_bins = sensitive_bins
        self.hidden_layer_sizes = hidden_layer_sizes
        self.predictor_layer_sizes = predictor_layer_sizes
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.alpha = alpha
        self.device = device
        self.callbacks = callbacks
        self.verbose = verbose
        self.random_state = random_state

    def _fit_model(
        self, reader: Reader, sample: Sample, settings: Settings, score_fitter: ScoreFitter
    ) -> Model:
        # These import torch, which a saved model does not need.
        from fairorth._network import defaults
        from fairorth._network.rivals import FairAutoencoder, Penalties
        from fairorth._network.training import Setup

        check({"output": self.output}, {"output": options("mean", "sample")})
        penalties = Penalties(self.target_weight, self.fairness_weight, bool(self.group_aware))
        shape = defaults.rival_architecture(settings, sample, None)
        build, seed = partial(FairAutoencoder, shape, penalties), draw_seed(self.random_state)
        return fit_model(reader, sample, settings, Setup.of(sample, build, seed))
