"""The paper's model with a balanced output, as a scikit-learn transformer."""

from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fairorth._data.dask import chunks_of, is_partitioned
from fairorth._data.reader import Reader
from fairorth._data.sample import Given, Sample
from fairorth._model.advice import note_of_idle_parameters
from fairorth._model.cross_fitting import even_folds, n_folds
from fairorth._model.fitting import ScoreFitter, fit_model, require_suitable_targets
from fairorth._model.model import Model
from fairorth._model.stream import Stream, extend_stream
from fairorth._preprocessing.base import BalancingTransformer, NetworkTransformer
from fairorth._preprocessing.presets import DATASETS, preset
from fairorth._utils.messages import reporting
from fairorth._utils.parameters import Settings, check, draw_seed, options

_LAZY = ("history_", "encoder_", "n_cells_", "quality_", "leakage_", "_model", "_stream_settings")


class OrthogonalFairTransformer(NetworkTransformer, BalancingTransformer):
    """Learn a representation that predicts the target and hides the protected group.

    It trains the model of Sarhan et al., which splits a row into a target code z_T and a
    sensitive code z_S. By default it then snaps z_T to one of a few cells, each holding the same
    share of every group, so that no later model can tell the groups apart. Use
    :func:`certify` on fresh rows to bound what is left.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        Size of z_T and of z_S. "auto" is the number of classes or of groups, whichever is
        larger, kept between 2 and 64; and at least 8 if rows are rebuilt. A balanced mean or sample
        then holds only the target, and lies on a line if that is binary. Given a number, the
        components that the target does not need hold the rest of the row. Without y, "auto" is as
        many as the smallest large group has the rows to balance: at most 8 for a table, and 8 in a
        stream. `fit` warns of a code that is much wider.
    sensitive_columns : str, int or list of them, default=None
        Names or positions of the protected columns of X; the network never sees them.
        Alternatively, pass `sensitive_features` to `fit`.
    sensitive_bins : "auto", None, int, list of float or dict, default="auto"
        How to cut a numeric attribute into groups: a number of quantile bins, inner edges such
        as ``[40]``, None for one group per value, or a dict from column to any of these. "auto"
        cuts an attribute with many distinct numbers into quartiles, and says so.
    intersections : bool, default=True
        Whether the combinations of several attributes are protected too, or only each attribute.
    control_columns : str, int or list of them, default=None
        The columns of X that make people comparable, such as a job or a product. The output
        is then balanced within those strata, and **not** overall. The columns stay features.
    person_column : str, int or list of them, default=None
        The columns of X that name the person, household or account, if one can have several rows.
        They are never features. Alternatively, pass `person_ids` to `fit`.
    target_type : {"auto", "binary", "multiclass", "continuous"}, default="auto"
        How to read y. "auto" takes fractions, and more than 20 distinct whole numbers that do
        not look like class numbers, as continuous.
    categorical_features : "auto", list, boolean mask or dict, default="auto"
        Columns to read as categories, besides those of text or categorical dtype. A dict from
        column to True or False can also force a column to be read as numbers.
    output : {"balanced", "score", "mean", "sample"}, default="balanced"
        "balanced" emits a cell's point in z_T space. "score" emits one calibrated column that
        is fair at every cut-off: the log-odds of the positive class, or a quantity in its own
        units. "mean" emits z_T itself, moved until the groups are spread alike over it and
        then a little blurred. "sample" adds more noise. Those two need no y.
    constraint : {"demographic_parity", "equalized_odds", "equal_opportunity"}, \
default="demographic_parity"
        Whether groups are balanced and measured over all rows, within each class of y, or within
        the positive class.
    pos_label : label, default=None
        The positive class. Without it, a score takes the last class in sorted order. Equal
        opportunity needs it for two classes other than 0/1 or booleans; with more classes and no
        `pos_label`, it balances the true positive rate of every class.
    leakage_budget : float, default=0.0
        The gap between groups, from 0 to 1, that the output may keep for the sake of
        accuracy. It is a training target, not a guarantee. Give it or a number for `lambda_e`.
    group_aware : bool, default=False
        Whether the output reads the true group at `transform`. Otherwise it adjusts by
        an estimate of the group, which costs more accuracy.
    n_cells : int or "auto", default="auto"
        Number of cells, and so the most distinct scores that a later model can give. More cells
        rank better and leak more sampling noise. "auto" gives 4 to 12 for a binary target.
    noise : {"row", "fresh"}, default="row"
        A sample's noise: it follows from the row and so repeats, or is drawn anew by the system.
        Only fresh noise can be certified.
    lambda_e : float or "auto", default="auto"
        The price of leakage, for every output: more gives a fairer and less accurate one. Useful
        values run from 0.1 to 100. "auto" is as high as `leakage_budget` needs. The balancing step
        charges `lambda_e` · `gamma_e`, and the network's entropy loss starts at a weight of at most
        0.1. With ``discriminator="learned"``, a number is only that weight, and has no cap.
    lambda_od : float, default=0.003
        Weight of the orthogonal-disentangled loss, which pulls z_T and z_S towards orthogonal
        priors. Values above about 0.3 collapse z_T.
    gamma_e : float, default=1.66
        Factor on the price `lambda_e`, by which its weight in training changes over each
        `step_size`.
    gamma_od : float, default=0.8
        Factor by which `lambda_od` changes over each `step_size`.
    step_size : int or "auto", default="auto"
        In epoch t, counted from 1, a weight is λ · γ^(t / step_size). With "auto" the exponent
        is the share of training done, so each weight ends at λ · γ.
    lambda_r : float or "auto", default="auto"
        Weight of rebuilding the row from z_T and the group. "auto" is 0.014 without y; 0.02 if a
        balanced mean or sample has `n_components` to spare and X can be rebuilt; or else 0.
    discriminator : {"auto", "learned"}, default="auto"
        What removes the group from z_T. With "auto" the balancing step does, at the price
        `lambda_e`. "learned" leaves it to the paper's discriminator, which can go flat while z_T
        keeps the group: a mean or a sample is then **not** balanced, though cells and scores are.
    orthogonal : bool, default=True
        Whether the priors of z_T and z_S have orthogonal means or the same one.
    variational : bool, default=True
        Whether the codes are sampled in training. False gives a deterministic network.
    encoder : torch.nn.Module, default=None
        A module in front of the trunk, which returns one tensor. A copy of it is trained, unless
        its weights are frozen. It gets the numbers of X unscaled, in float32 batches, except that
        uint8 is divided by 255. If X is a mapping of arrays, such as a tokenizer's output, it gets
        those as keyword arguments. If it learns, a fifth of the rows is held out for balancing.
    hidden_layer_sizes : tuple of int, default=(64,)
        Layers of the shared trunk.
    private_layer_sizes : tuple of int or "auto", default="auto"
        Hidden layers of a second path from x to z_S, which sharpens the estimate of the group.
        The paper has none: ``()``. "auto" is one layer of 16 units per group, from 32 to 128; or of
        32 if nothing is balanced. With such a path, a balanced fit on 10,000 rows or more trains
        the layers that estimate the group at three times the learning rate.
    predictor_layer_sizes : tuple of int, default=()
        Hidden layers of the predictor of y, which the paper calls the target discriminator.
    discriminator_layer_sizes : tuple of int, default=(32,)
        Hidden layers of the sensitive discriminator.
    max_epochs : int or "auto", default="auto"
        Passes over the data. "auto" gives a few hundred steps, and at least two passes; a
        balanced fit trains longer while the held-out loss calls for it. Its passes draw only as
        many rows as the table is worth, given its weights and persons.
    batch_size : int or "auto", default="auto"
        Most rows per step. "auto" is 4 √rows, kept between 32 and 2,048. From 10,000 rows, a
        balanced fit for two groups takes twice as many, unless y has several columns or more than
        two classes.
    learning_rate : {"one_cycle", "constant"}, default="one_cycle"
        Whether Adam's rate rises to `learning_rate_init` and falls to zero, or stays there.
    learning_rate_init : float, default=0.01
        Adam's peak or constant learning rate.
    alpha : float or "auto", default="auto"
        Weight decay. "auto" shrinks it as the table grows. For a balanced output, it also trains
        with noise on 64 or more finely graded features, such as embeddings, which the network
        would learn by heart. The held-out loss chooses how much. A number turns that noise off.
    encoder_learning_rate_init, encoder_alpha : float or "auto", default="auto"
        The same for all layers before the codes, leaving the two above to the discriminators.
        "auto" takes those values, but 0.3 of the rate if `encoder` learns.
    device : str, default="auto"
        Torch device for training; "auto" takes CUDA if it is there. `transform` needs no GPU.
    callbacks : list of skorch callbacks, default=None
        Run during training. There is no validation split, so monitor "train_loss" or one of the
        terms in `history_`, with "_best" appended for a `Checkpoint`. An `LRScheduler` takes over
        from `learning_rate`. Scoring callbacks are refused, since the net returns only losses.
    verbose : int, default=0
        Show the progress of training and of balancing, if positive.
    random_state : int, generator or None, default=None
        Seeds everything but fresh noise. Global random state is neither read nor changed.

    Attributes
    ----------
    history_ : list of dict
        Per epoch: "epoch", the means "train_loss", "loss_t", "loss_s", "loss_e" and "loss_od",
        "loss_r" if rows are rebuilt, and the weights "lambda_e" and "lambda_od" at its end.
    encoder_ : torch.nn.Module or None
        The trained copy of `encoder`, on the CPU and in evaluation mode. `transform` runs this very
        module, so copy it before you change it. Its own output is **not** balanced.
    column_types_ : dict
        How each column was read: "number", "sparse number", "date" or "category"; or why it was
        left out: "sensitive", "person", "copy of the attribute", "identifier", "constant" or
        "empty". Check it for whole-number codes, which belong in `categorical_features`.
    quality_ : dict or None
        The held-out "metric" ("AUC" or "Spearman"), "before" and "after" balancing; a list of them
        for several targets. None if nothing was balanced.
    leakage_ : float or None
        The widest gap between two groups that a later model can be expected to make on new rows,
        as found on the held-out rows of the fit. It is an estimate; :func:`certify` gives a bound.
        None if nothing was balanced.
    target_type_ : str, list of str or None
        How y, or each of its columns, was read.
    groups_ : list
        The protected groups; empty if there was no attribute. With ``intersections=False``, those
        of each attribute, such as "sex = Female".
    sensitive_bins_ : dict
        The inner bin edges of each sensitive column that was binned.
    n_components_ : int
        Size of the output.
    n_cells_ : int or None
        Number of cells, some of which may stay empty; None for a continuous output.
    n_features_in_ : int
        Number of columns seen in `fit`, sensitive ones included.
    feature_names_in_ : ndarray of str
        Their names, if X had text labels.

    References
    ----------
    Sarhan, Navab, Eslami and Albarqouni, "Fairness by Learning Orthogonal Disentangled
    Representations", ECCV 2020.

    Examples
    --------
    >>> from fairorth import OrthogonalFairTransformer
    >>> from fairorth.datasets import load_german
    >>> X, y = load_german(return_X_y=True)
    >>> fair = OrthogonalFairTransformer(sensitive_columns="sex", random_state=0).fit(X, y)
    >>> fair.groups_
    ['female', 'male']
    >>> fair.leakage_ < 0.15
    True
    >>> fair.transform(X.drop(columns="sex")).shape
    (1000, 2)
    >>> fair.transform_sensitive(X).shape
    (1000, 2)
    >>> OrthogonalFairTransformer.from_paper("german", sensitive_columns="sex").lambda_e
    1.0
    """

    # Saved models refer to the class by this path, which no reorganisation will move.
    __module__ = "fairorth"
    __metadata_request__partial_fit: ClassVar = dict.fromkeys(
        ["sensitive_features", "sample_weight", "person_ids"], True
    )

    _stream: Stream
    groups_: list[Any]

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        sensitive_columns: Any = None,
        sensitive_bins: Any = "auto",
        intersections: bool = True,
        control_columns: Any = None,
        person_column: Any = None,
        target_type: str = "auto",
        categorical_features: Any = "auto",
        output: str = "balanced",
        constraint: str = "demographic_parity",
        pos_label: Any = None,
        leakage_budget: float = 0.0,
        group_aware: bool = False,
        n_cells: int | str = "auto",
        noise: str = "row",
        lambda_e: float | str = "auto",
        lambda_od: float = 0.003,
        gamma_e: float = 1.66,
        gamma_od: float = 0.8,
        step_size: int | str = "auto",
        lambda_r: float | str = "auto",
        discriminator: str = "auto",
        orthogonal: bool = True,
        variational: bool = True,
        encoder: Any = None,
        hidden_layer_sizes: tuple[int, ...] = (64,),
        private_layer_sizes: tuple[int, ...] | str = "auto",
        predictor_layer_sizes: tuple[int, ...] = (),
        discriminator_layer_sizes: tuple[int, ...] = (32,),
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
        self.sensitive_bins = sensitive_bins
        self.intersections = intersections
        self.control_columns = control_columns
        self.person_column = person_column
        self.target_type = target_type
        self.categorical_features = categorical_features
        self.output = output
        self.constraint = constraint
        self.pos_label = pos_label
        self.leakage_budget = leakage_budget
        self.group_aware = group_aware
        self.n_cells = n_cells
        self.noise = noise
        self.lambda_e = lambda_e
        self.lambda_od = lambda_od
        self.gamma_e = gamma_e
        self.gamma_od = gamma_od
        self.step_size = step_size
        self.lambda_r = lambda_r
        self.discriminator = discriminator
        self.orthogonal = orthogonal
        self.variational = variational
        self.encoder = encoder
        self.hidden_layer_sizes = hidden_layer_sizes
        self.private_layer_sizes = private_layer_sizes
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

    @classmethod
    def from_paper(cls, dataset: str, **overrides: Any) -> Self:
        """Return a transformer with the paper's settings for one of its data sets.

        Its output is the paper's z_T, which is **not** balanced.

        Parameters
        ----------
        dataset : {"adult", "german", "yaleb", "cifar10", "cifar100"}
            Whose settings to take. The last two include a new :func:`~fairorth.networks.resnet18`.
        **overrides
            Parameters to set on top, such as `sensitive_columns`.

        Returns
        -------
        OrthogonalFairTransformer
            Not fitted yet.
        """
        check({"dataset": dataset}, {"dataset": options(*DATASETS)})
        return cls(**preset(dataset, overrides))

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        person_ids: Any = None,
    ) -> Self:
        """Learn from one more chunk of a stream, in bounded memory.

        The first chunk decides how columns are read; classes and groups may first appear later.
        A uniform sample of at most 125,000 encoded rows is kept, **and saved with the model**. The
        next use of the model, such as `transform`, finishes training on that sample and balances
        the cells on it, which takes as long as a `fit` on as many rows. The output changes with
        each call, so fit later steps afterwards.

        Parameters
        ----------
        X : data frame, array, sparse matrix or Dask DataFrame
            As for `fit`. A Dask DataFrame is read one partition at a time.
        y, sensitive_features, sample_weight, person_ids
            As for `fit`; with Dask, columns of the same DataFrame.

        Returns
        -------
        self
        """
        earlier = vars(self).get("_stream", vars(self).get("_model"))
        settings = self._checked_settings()
        chunks = chunks_of(Given(X, y, sensitive_features, sample_weight, person_ids))
        with reporting(), self._repeatable(settings):
            stream = extend_stream(earlier, chunks, settings)
        if stream is earlier:
            return self
        return self._keep(stream.reader, _stream=stream, _stream_settings=settings)

    def transform_sensitive(self, X: Any) -> np.ndarray:
        """Return the mean of z_S, which reveals the group: it is for audits, not for decisions.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            As for `transform`.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        check_is_fitted(self)
        return self._model.sensitive_code(self._model.reader.features(X, type(self).__name__))

    def _fit(self, given: Given, settings: Settings, score_fitter: ScoreFitter = None) -> Self:
        if not is_partitioned(given.X):
            return super()._fit(given, settings, score_fitter)
        with reporting(), self._repeatable(settings):
            stream = extend_stream(None, chunks_of(given), settings)
            if stream is None:
                raise ValueError("X is a Dask DataFrame without rows of any weight. Pass some.")
            model = stream.finished(settings)
        return self._keep(model.reader, _model=model)

    def _fit_model(
        self, reader: Reader, sample: Sample, settings: Settings, score_fitter: ScoreFitter
    ) -> Model:
        from fairorth._network.training import orthogonal_setup  # imports torch

        require_suitable_targets(sample, settings)
        note_of_idle_parameters(settings)
        setup = orthogonal_setup(
            sample, settings, draw_seed(settings.random_state), even_folds, n_folds(sample)
        )
        return fit_model(reader, sample, settings, setup, score_fitter=score_fitter)

    def _set_budget(self, budget: float) -> Self:
        if self.discriminator == "auto":  # a price would say the same thing in another way
            self.lambda_e = "auto"
        return super()._set_budget(budget)

    @property
    def n_components_(self) -> int:
        """The size of the output."""
        if "_model" in vars(self):
            return super().n_components_
        if self._stream_settings.output == "score":
            return 1
        from fairorth._network.defaults import n_components  # imports torch

        return n_components(self._stream_settings, self._stream.reader.classes, len(self.groups_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.output not in ("mean", "sample")
        tags.non_deterministic = self.output == "sample" and self.noise == "fresh"
        return tags

    @cached_property
    def _model(self) -> Model:  # type: ignore[override]
        """After `partial_fit`, the model is finished when it is first needed."""
        stream = self._stream
        with reporting(), self._repeatable(self._stream_settings):
            return stream.finished(self._stream_settings)

    @cached_property
    def _stream_settings(self) -> Settings:
        """Those of the last chunk. They are not saved, since saving finishes the stream."""
        return self._checked_settings()

    def __dir__(self) -> list[str]:
        # A notebook's display reads every attribute, which must not finish a stream.
        lazy = () if "_model" in vars(self) else _LAZY
        return [name for name in object.__dir__(self) if name not in lazy and hasattr(self, name)]

    def __getstate__(self) -> dict[str, Any]:
        if "_stream" in vars(self) and self._stream.is_varied:
            _ = self._model  # so that the saved model gives the same output in any release
        state = super().__getstate__()
        state.pop("_stream_settings", None)
        return state
