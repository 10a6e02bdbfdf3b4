"""The state of `partial_fit`: a bounded sample of the stream, and a network trained on the rest.

The network learns from each row as it leaves the sample. When the model is needed, it is trained
on the sample and balanced there. That sample is uniform, so the order of the stream cannot bias it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError

from fairorth._estimator import defaults
from fairorth._estimator.cross_fitting import folds_by_content
from fairorth._estimator.fitting import fit_orthogonal, plan_orthogonal
from fairorth._estimator.learning import train_network
from fairorth._estimator.model import Model
from fairorth._estimator.plan import Plan
from fairorth._estimator.sketch import Sketch, sketch_rows
from fairorth._input.reader import Reader
from fairorth._input.training_data import TrainingData, read_training_data
from fairorth._messages import listing, warn
from fairorth._network.frozen import FrozenNetwork
from fairorth._parameters import draw_seed
from fairorth.exceptions import FairnessWarning, InputWarning

_MAX_ROWS, _MIN_ROWS, _MAX_CELLS = 100_000, 2_000, 16_000_000  # the size of the sample
_SLACK = 1.25  # the sample grows by this factor before rows leave it
_SORTED = 0.25  # the distance between two mixes of classes or groups that suggests sorting


@dataclass(frozen=True)
class Block:
    """Encoded rows, each with a uniform random ticket."""

    matrix: Any
    targets: np.ndarray
    groups: np.ndarray
    tickets: np.ndarray

    def __len__(self) -> int:
        return len(self.tickets)


@dataclass(frozen=True)
class Stream:
    """All that is kept of the rows seen so far."""

    reader: Reader
    seed: int
    blocks: list[Block]
    n_rows: int = 0
    sketch: Sketch | None = None
    network: FrozenNetwork | None = None
    cutoff: float = 1.0  # the sample is the rows with a lower ticket; the others wait to leave

    @classmethod
    def after(cls, model: Model, chunk: TrainingData) -> "Stream":
        """Go on from a fit, with its weights unless they learned from rows that now return."""
        if len(chunk) < min(model.n_rows, _MIN_ROWS):
            warn(
                "After fit, partial_fit retrains and balances on the new rows alone, and these "
                f"are only {len(chunk):,}. Add more chunks before you use the model.",
                FairnessWarning,
            )
        returning = model.sketch.recognises(model.sketch.probe(chunk.hashes))
        network = None if returning else model.network
        return cls(model.reader, model.seed, [], model.n_rows, model.sketch, network)

    @property
    def is_varied(self) -> bool:
        """Whether the sample has the two outcomes and two groups that a model needs."""
        sampled = self._joined("tickets") < self.cutoff
        targets, groups = self._joined("targets")[sampled], self._joined("groups")[sampled]
        grouping = self.reader.grouping
        if grouping and (grouping.uncut or len(np.unique(groups[groups >= 0])) < 2):
            return False
        return len(np.unique(targets)) > 1

    def extended(self, chunk: TrainingData, params: dict[str, Any]) -> "Stream":
        self._warn_if_sorted(chunk, params["sensitive_bins"])
        tickets = np.random.default_rng([self.seed, self.n_rows]).random(len(chunk))
        matrix, sketch = chunk.features.encoded().cache, sketch_rows(chunk.hashes)
        stream = replace(
            self,
            reader=Reader.of(chunk),
            blocks=[*self.blocks, Block(matrix, chunk.target.values, chunk.group_codes, tickets)],
            n_rows=self.n_rows + len(chunk),
            sketch=self.sketch.joined(sketch) if self.sketch else sketch,
        )
        size = np.clip(_MAX_CELLS * len(chunk) // max(matrix.size, 1), _MIN_ROWS, _MAX_ROWS)
        if len(tickets := stream._joined("tickets")) <= _SLACK * size:
            return stream
        cutoff = min(self.cutoff, float(np.partition(tickets, size)[size]))
        data, plan = stream._prepare(stream._select(tickets >= cutoff), params)
        alpha = defaults.weight_decay(params, data, stream.n_rows)
        one_pass = {"max_epochs": 1, "alpha": alpha, "callbacks": None, "verbose": 0}
        network, _ = train_network(data, params | one_pass, plan)
        kept = stream._select(tickets < cutoff)
        return replace(stream, blocks=[kept], cutoff=cutoff, network=network)

    def finished(self, params: dict[str, Any]) -> Model:
        """Train on the sample, and balance the codebook on it."""
        if not self.is_varied:
            raise NotFittedError(
                "The stream so far has only one class, only one group, or only one bin of a "
                "sensitive column, so there is no fair output yet. Pass more rows."
            )
        data, plan = self._prepare(self._select(self._joined("tickets") < self.cutoff), params)
        if self.network is not None:
            params = params | {"learning_rate_init": params["learning_rate_init"] / 2}
        model = fit_orthogonal(data, params, plan)
        sketch = (self.sketch or model.sketch).of_one_pass()
        return replace(model, sketch=sketch, n_rows=self.n_rows)

    def _joined(self, field: str) -> np.ndarray:
        return np.concatenate([getattr(block, field) for block in self.blocks])

    def _select(self, chosen: np.ndarray) -> Block:
        ends = np.cumsum([len(block) for block in self.blocks])[:-1]
        pairs = zip(self.blocks, np.split(chosen, ends), strict=True)
        matrices = [block.matrix[rows] for block, rows in pairs]
        stack = sparse.vstack if sparse.issparse(matrices[0]) else np.vstack
        labels = (self._joined(field)[chosen] for field in ("targets", "groups", "tickets"))
        return Block(stack(matrices), *labels)

    def _prepare(self, block: Block, params: dict[str, Any]) -> tuple[TrainingData, Plan]:
        data = self.reader.training_data(block.matrix, block.targets, block.groups)
        return data, plan_orthogonal(data, params, self.seed, self.network, folds_by_content)

    def _warn_if_sorted(self, chunk: TrainingData, bins: Any) -> None:
        if not self.blocks:
            return
        labels = {"groups": chunk.group_codes, "targets": chunk.target.values}
        for field in ["groups"] + ["targets"] * (chunk.target.labels is not None):
            pair = self._joined(field) + 1, labels[field] + 1
            width = max(codes.max() for codes in pair) + 1
            before, now = (np.bincount(codes, minlength=width) / len(codes) for codes in pair)
            noise = np.sqrt(width / min(map(len, pair)))
            if np.abs(before - now).sum() / 2 <= _SORTED + noise:
                continue
            if field == "groups" and (edges := self._quantile_edges(bins)):
                warn(
                    f"The chunks seem to be sorted by the attribute, so its bins ({edges}) are "
                    "quantiles of the first chunk alone, and people within a bin are not "
                    "protected. Start anew with explicit edges in sensitive_bins=.",
                    FairnessWarning,
                )
            else:
                warn(
                    f"The chunks seem to be sorted by their {field}. The balance does not depend "
                    "on their order, but scales and categories come from the first chunk "
                    "alone. For the best accuracy, make that one a random sample.",
                    InputWarning,
                )

    def _quantile_edges(self, bins: Any) -> dict[Any, list[float]]:
        binned = self.reader.grouping.bins if self.reader.grouping else {}
        return {
            column: edges
            for column, edges in binned.items()
            if np.ndim(bins.get(column, "auto") if isinstance(bins, Mapping) else bins) == 0
        }


def extend_stream(
    earlier: Stream | Model | None, chunks: Iterable[tuple[Any, ...]], params: dict[str, Any]
) -> Stream:
    """Add chunks of X, y and the attribute to a stream, to a fitted model, or to nothing."""
    stream: Any = earlier
    for X, y, sensitive_features in chunks:
        if stream is None:
            chunk = read_training_data(X, y, sensitive_features, params, whole=False)
            stream = _start(chunk, draw_seed(params["random_state"]))
        else:
            stream.reader.require_same(params)
            chunk = stream.reader.read_chunk(X, y, sensitive_features, stream.n_rows)
        if isinstance(stream, Model):
            stream = Stream.after(stream, chunk)
        if chunk.groups:
            chunk.groups.warn_of_missing()
        stream = stream.extended(chunk, params)
    return stream


def _start(first: TrainingData, seed: int) -> Stream:
    layout = first.features.encoder.layout
    if len(idle := layout.positions("constant", "empty")):
        warn(
            "Left out for the whole stream, since they do not vary in its first chunk: "
            f"{listing(map(first.features.table.label, idle))}. If they vary later, begin with a "
            "larger or shuffled chunk.",
            InputWarning,
        )
    return Stream(Reader.of(first), seed, [])
