"""The variational fair autoencoder as a transformer."""

from functools import partial
from typing import Any

from fairorth._data.reader import Reader
from fairorth._data.sample import Sample
from fairorth._model.balancing import ScoreFitter
from fairorth._model.fitting import fit_model
from fairorth._model.model import Model
from fairorth._preprocessing.base import NetworkTransformer
from fairorth._utils.parameters import check, draw_seed, options
from fairorth._utils.settings import Settings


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
        build = partial(
            FairAutoencoder, defaults.rival_architecture(settings, sample, None), penalties
        )
        return fit_model(
            reader, sample, settings, Setup.of(sample, build, draw_seed(self.random_state))
        )
