"""What every output can do, whether it is cells, a score or a code."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from fairorth._balance.held_out import Told
from fairorth._stats.distances import Distances

Stage = TypeVar("Stage")


@dataclass(frozen=True)
class Batch:
    """Some rows, as an output gets them."""

    scoring: Any  # the model that gives their `scores`, and if it is a network can `encode` them
    inputs: Any  # what that model reads
    told: Told
    draws: Callable[[int], np.ndarray]  # gives each row so many uniform numbers, from its values
    noise: np.ndarray | None = None  # fresh standard normal noise, if the caller has drawn it


class Output(ABC):
    """Gives each row a *place*, which is what a certificate is about, and emits it."""

    name: ClassVar[str]  # as `output=` spells it
    covers: ClassVar[str]  # the models that its certificate covers
    covers_only_monotone_models: ClassVar[bool] = False

    @staticmethod
    @abstractmethod
    def distance(
        places: np.ndarray, groups: np.ndarray, u: np.ndarray, sizes: np.ndarray, /
    ) -> Distances:
        """Return the widest gap that a covered model makes between each two groups."""

    @abstractmethod
    def place(self, batch: Batch) -> np.ndarray:
        """Return each row's cell, its score, or the mean and standard deviation of its code."""

    @abstractmethod
    def emit(self, places: np.ndarray, batch: Batch | None) -> np.ndarray:
        """Return what `transform` does. Only a sample needs the `batch`, for its noise."""

    @abstractmethod
    def reads_groups(self, scoring: Any) -> bool:
        """Tell whether rows must come with their true group."""

    def why_no_certificate(self, scoring: Any) -> str | None:
        return None


class Budgeted(Output, Generic[Stage]):
    """An output with a stage for each leakage budget, of which one is in force."""

    calibration: Any
    stages: list[Any]
    budget: float

    def reads_groups(self, scoring: Any) -> bool:
        return self.calibration.group_aware

    @property
    def budgets(self) -> list[float]:
        return [stage.budget for stage in self.stages]

    @property
    def stage(self) -> Stage:
        return self.stages[self.budgets.index(self.budget)]

    def with_budget(self, budget: float) -> Self:
        return replace(self, budget=budget)  # type: ignore[type-var]
