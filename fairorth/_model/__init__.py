"""A whole model: how it is fitted, at once or from a stream, and how it is applied."""
