"""Rows as the package sees them: how they are read, grouped, compared and judged."""
