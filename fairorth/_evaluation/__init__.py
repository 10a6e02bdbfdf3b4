"""Scorers and refit rules for searches. Saved searches name these modules, so they must stay."""
