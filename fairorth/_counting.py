"""Contingency tables."""

import math

import numpy as np


def count_rows(codes: tuple[np.ndarray, ...], shape: tuple[int, ...]) -> np.ndarray:
    """Count the rows with each combination of codes, skipping those where one is -1."""
    complete = np.logical_and.reduce([code >= 0 for code in codes])
    flat = np.ravel_multi_index([code[complete] for code in codes], shape)
    return np.bincount(flat, minlength=math.prod(shape)).reshape(shape)
