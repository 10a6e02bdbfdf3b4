"""The transformers: short outlines over reading, fitting and saving."""
