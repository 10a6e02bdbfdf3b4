"""Rival methods, for comparison. Their codes are continuous, and cannot be certified."""

from fairorth.baselines._rivals import AdversarialTransformer, VariationalFairTransformer

__all__ = ["AdversarialTransformer", "VariationalFairTransformer"]
