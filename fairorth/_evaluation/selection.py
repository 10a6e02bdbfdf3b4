"""Where saved searches look for the rule of `best_within`."""

from fairorth._measures.selection import BestWithin

__all__ = ["BestWithin"]
