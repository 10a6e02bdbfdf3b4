"""The former home of `describe_cells`."""

from fairorth._measures.explanations import describe_cells

__all__ = ["describe_cells"]
