"""Rival methods, for comparison. Their codes are continuous, and cannot be certified."""

from fairorth.baselines._adversarial import AdversarialTransformer
from fairorth.baselines._variational import VariationalFairTransformer

__all__ = ["AdversarialTransformer", "VariationalFairTransformer"]
