"""The state of `partial_fit`: a bounded sample of the stream, and a network trained on the rest.

The network learns from each row as it leaves the sample. When the model is needed, it is trained
on the sample and balanced there. That sample is uniform, so the order of the stream cannot bias it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError

from fairorth._data.features import Features
from fairorth._data.fingerprints import Sketch, sketch_persons, sketch_rows
from fairorth._data.partition import Groups
from fairorth._data.reader import Reader, fit_reader, require_as_earlier
from fairorth._data.sample import Given, Sample
from fairorth._data.table import Table
from fairorth._data.target import Target, is_known
from fairorth._model.advice import note_of_idle_parameters
from fairorth._model.cross_fitting import folds_by_content, n_folds
from fairorth._model.fitting import fit_model, require_suitable_targets
from fairorth._model.model import Model
from fairorth._network.trained import Network
from fairorth._utils.messages import listing, note
from fairorth._utils.parameters import Settings, draw_seed
from fairorth.exceptions import FairnessWarning, InputWarning

if TYPE_CHECKING:
    from fairorth._network.training import Setup

_MAX_ROWS, _MIN_ROWS, _MAX_CELLS = 100_000, 2_000, 16_000_000  # the size of the sample
_SLACK = 1.25  # the sample grows by this factor before rows leave it
_SORTED = 0.25  # the distance between two mixes of classes or groups that suggests sorting


@dataclass(frozen=True)
class StoredRows:
    """A sample as a stream stores and saves it: encoded, each row with a uniform random ticket."""

    matrix: Any
    targets: np.ndarray  # (rows, columns of y): class codes or values
    groups: np.ndarray  # (rows, 1 + sensitive columns): the group, then each column's code
    weights: np.ndarray | None  # as given, so that chunks compare
    persons: np.ndarray | None  # hashes of their ids
    tickets: np.ndarray

    def __len__(self) -> int:
        return len(self.tickets)

    @classmethod
    def of(cls, chunk: Sample, tickets: np.ndarray) -> Self:
        by_column = list(chunk.groups.by_column.T) if chunk.groups else []
        return cls(
            chunk.features.encoded().cache,
            np.column_stack([np.empty((len(chunk), 0)), *(t.values for t in chunk.targets)]),
            np.column_stack([chunk.group_codes, *by_column]),
            chunk.given_weights,
            chunk.person_hashes,
            tickets,
        )

    @classmethod
    def gathered(cls, blocks: list[Self], chosen: np.ndarray) -> Self:
        """Join the `chosen` rows of some blocks."""
        masks = np.split(chosen, np.cumsum([len(block) for block in blocks])[:-1])

        def join(name: str) -> Any:
            if getattr(blocks[0], name) is None:
                return None
            parts = [getattr(block, name)[rows] for block, rows in zip(blocks, masks, strict=True)]
            return sparse.vstack(parts) if sparse.issparse(parts[0]) else np.concatenate(parts)

        return cls(*(join(field.name) for field in fields(cls)))

    def to_sample(self, reader: Reader) -> Sample:
        table, grouping = Table(self.matrix), reader.grouping
        targets = [
            Target(values if labels is None else values.astype(int), labels)
            for values, labels in zip(self.targets.T, reader.classes, strict=True)
        ]
        groups = Groups(grouping, self.groups[:, 0], self.groups[:, 1:]) if grouping else None
        features = Features(reader.encoding, table, np.empty(0, dtype=int), self.matrix)
        sample = Sample.of(
            table, targets, groups, given_weights=self.weights, person_hashes=self.persons
        )
        return sample.with_features(features)


@dataclass(frozen=True)
class Stream:
    """All that is kept of the rows seen so far."""

    reader: Reader
    seed: int
    blocks: list[StoredRows]
    n_rows: int = 0
    sketch: Sketch | None = None
    persons: np.ndarray | None = None  # a sketch of their ids' hashes
    network: Network | None = None
    cutoff: float = 1.0  # the sample is the rows with a lower ticket; the others wait to leave

    @classmethod
    def after(cls, model: Model, chunk: Sample) -> "Stream":
        """Go on from a fit, with its weights unless they learned from rows that now return."""
        fitted = model.provenance
        if len(chunk) < min(fitted.n_rows, _MIN_ROWS):
            note(
                "After fit, partial_fit retrains and balances on the new rows alone, and these "
                f"are only {len(chunk):,}. Add more chunks before you use the model.",
                FairnessWarning,
            )
        network = None if fitted.saw(chunk) else model.network
        return cls(
            model.reader, fitted.seed, [], fitted.n_rows, fitted.sketch, fitted.persons, network
        )

    @property
    def is_varied(self) -> bool:
        """Whether the sample has the two outcomes and two groups that a model needs."""
        sampled = self._joined("tickets") < self.cutoff
        targets, groups = self._joined("targets")[sampled], self._joined("groups")[sampled]
        grouping, n_groups = self.reader.grouping, max(len({*c} - {-1}) for c in groups.T.tolist())
        if grouping and (grouping.uncut or n_groups < 2):
            return False
        columns = zip(targets.T, self.reader.classes, strict=True)
        outcomes = (y if labels is None else y.astype(int) for y, labels in columns)
        return all(len(np.unique(y[is_known(y)])) > 1 for y in outcomes)

    def extended(self, reader: Reader, chunk: Sample, settings: Settings) -> "Stream":
        self._note_if_sorted(chunk, settings.sensitive_bins)
        tickets = np.random.default_rng([self.seed, self.n_rows]).random(len(chunk))
        block, sketch = StoredRows.of(chunk, tickets), sketch_rows(chunk.hashes)
        if self.blocks:
            require_as_earlier("sample_weight", block.weights, self.blocks[0].weights)
            require_as_earlier("person ids", block.persons, self.blocks[0].persons)
        known = [hashes for hashes in (self.persons, block.persons) if hashes is not None]
        stream = replace(
            self,
            reader=reader,
            blocks=[*self.blocks, block],
            n_rows=self.n_rows + len(chunk),
            sketch=self.sketch.joined(sketch) if self.sketch else sketch,
            persons=sketch_persons(*known) if known else None,
        )
        size = np.clip(_MAX_CELLS * len(chunk) // max(block.matrix.size, 1), _MIN_ROWS, _MAX_ROWS)
        tickets = stream._joined("tickets")
        if len(tickets) <= _SLACK * size:
            return stream
        cutoff = min(self.cutoff, float(np.partition(tickets, size)[size]))
        sample, setup = stream._prepare(tickets >= cutoff, settings)
        from fairorth._network.training import train_in_passing  # imports torch

        network = train_in_passing(sample, settings, setup, stream.n_rows)
        kept = StoredRows.gathered(stream.blocks, tickets < cutoff)
        return replace(stream, blocks=[kept], cutoff=cutoff, network=network)

    def finished(self, settings: Settings) -> Model:
        """Train on the sample, and balance the output on it."""
        if not self.is_varied:
            raise NotFittedError(
                "The stream so far has only one class, only one group, or only one bin of a "
                "sensitive column, so there is no fair output yet. Pass more rows."
            )
        sample, setup = self._prepare(self._joined("tickets") < self.cutoff, settings)
        if self.network is not None:
            settings = replace(settings, learning_rate_init=settings.learning_rate_init / 2)
        note_of_idle_parameters(settings)
        seen = (self.n_rows, self.sketch.of_one_pass(), self.persons) if self.sketch else None
        return fit_model(self.reader, sample, settings, setup, seen)

    def _joined(self, field: str) -> np.ndarray:
        return np.concatenate([getattr(block, field) for block in self.blocks])

    def _prepare(self, chosen: np.ndarray, settings: Settings) -> tuple[Sample, "Setup"]:
        from fairorth._network.training import orthogonal_setup  # imports torch

        sample = StoredRows.gathered(self.blocks, chosen).to_sample(self.reader)
        return sample, orthogonal_setup(
            sample,
            settings,
            self.seed,
            folds_by_content,
            n_folds(sample),
            self.network,
            whole=False,
        )

    def _note_if_sorted(self, chunk: Sample, bins: Any) -> None:
        if not self.blocks:
            return
        edges = self.reader.grouping.bins if self.reader.grouping else {}
        wishes = bins if isinstance(bins, Mapping) else dict.fromkeys(edges, bins)
        edges = {name: own for name, own in edges.items() if not np.ndim(wishes.get(name, "auto"))}
        labels = {"groups": chunk.group_codes}
        if chunk.targets and chunk.targets[0].labels:
            labels["targets"] = chunk.targets[0].values
        for field, found in labels.items():
            pair = self._joined(field)[:, 0].astype(int) + 1, found + 1
            width = max(codes.max() for codes in pair) + 1
            before, now = (np.bincount(codes, minlength=width) / len(codes) for codes in pair)
            noise = np.sqrt(width / min(map(len, pair)))
            if np.abs(before - now).sum() / 2 <= _SORTED + noise:
                continue
            if field == "groups" and edges:
                note(
                    f"The chunks seem to be sorted by the attribute, so its bins ({edges}) are "
                    "quantiles of the first chunk alone, and people within a bin are not "
                    "protected. Start anew with explicit edges in sensitive_bins=.",
                    FairnessWarning,
                )
            else:
                note(
                    f"The chunks seem to be sorted by their {field}. The balance does not depend "
                    "on their order, but scales and categories come from the first chunk "
                    "alone. For the best accuracy, make that one a random sample.",
                    InputWarning,
                )


def extend_stream(
    earlier: Stream | Model | None, chunks: Iterable[Given], settings: Settings
) -> Any:
    """Add chunks to a stream, to a fitted model, or to nothing. Empty ones change nothing."""
    stream: Any = earlier
    for given in chunks:
        has_controls = settings.control_columns is not None or given.control_features is not None
        if has_controls or (earlier and earlier.reader.stratification):
            raise ValueError(
                "control_columns cannot be used with partial_fit or Dask, nor can "
                "control_features. Call fit on a table in memory; a large one is thinned for "
                "balancing."
            )
        if given.is_empty:
            continue
        if stream is None:
            reader, chunk = fit_reader(given, settings, whole=False)
            stream = _start(reader, chunk, draw_seed(settings.random_state))
        else:
            stream.reader.require_same(settings)
            n_before = (stream.provenance if isinstance(stream, Model) else stream).n_rows
            reader, chunk = stream.reader.read_chunk(given, n_before)
        require_suitable_targets(chunk, settings)
        if isinstance(stream, Model):
            stream = Stream.after(stream, chunk)
        stream = stream.extended(reader, chunk, settings)
    return stream


def _start(reader: Reader, first: Sample, seed: int) -> Stream:
    layout = first.features.encoding.layout
    idle = layout.positions("constant", "empty")
    if len(idle):
        note(
            "Left out for the whole stream, since they do not vary in its first chunk: "
            f"{listing(map(first.features.table.label, idle))}. If they vary later, begin with a "
            "larger or shuffled chunk.",
            InputWarning,
        )
    return Stream(reader, seed, [])
