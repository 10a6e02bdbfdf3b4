"""The paths under which saved searches name their scorers and refit rules. They must stay."""
