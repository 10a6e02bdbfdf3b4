"""The saved form of a model: dicts, lists, numbers, text and NumPy arrays."""
