"""What every output can do, whether it is cells, a score or a code."""

from typing import Any, Generic, TypeVar

Stage = TypeVar("Stage")


class Budgeted(Generic[Stage]):
    """The base of an output whose dataclass has these three fields."""

    calibration: Any
    stages: list[Any]
    budget: float

    @property
    def group_aware(self) -> bool:
        return self.calibration.group_aware

    @property
    def budgets(self) -> list[float]:
        return [stage.budget for stage in self.stages]

    @property
    def stage(self) -> Stage:
        return self.stages[self.budgets.index(self.budget)]
