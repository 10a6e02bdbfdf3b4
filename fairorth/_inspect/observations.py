"""The former lazy interface, for the callers that have yet to move to `observe`."""

from typing import Any

from fairorth._input.sample import Given
from fairorth._inspect import responses
from fairorth._inspect.observing import observe


class Observations:
    """Forwards to the frozen observations."""

    def __init__(
        self, estimator: Any, X: Any, y: Any, s: Any, bins: Any = "auto", *whose: Any
    ) -> None:
        self.new = new = observe(estimator, Given(X, y, s, *whose), sensitive_bins=bins)
        self.X, self.y, self.table = new.given.X, new.given.y, new.sample.table
        self.attribute, self.has_fitted_groups = (
            new.attribution.attribute,
            new.attribution.is_fitted,
        )
        self.validate, self.features = new.require_varied_targets, new.sample.encoded

    def __getattr__(self, name: str) -> Any:
        if name == "code":
            return responses.code_of(self.new)
        return self.new.sample.target if name == "target" else getattr(self.new, name)

    def representation(self) -> Any:
        return responses.representation_of(self.new)

    def predictions(self, method: str = "predict") -> Any:
        return responses.ask(self.new, method)
