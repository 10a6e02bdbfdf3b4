"""Scoring models, which estimate each row's target and group. They need no torch."""
