"""Data sets for examples and benchmarks."""

from fairorth.datasets._images import (
    fetch_cifar10,
    fetch_cifar100,
    load_celeba_attributes,
    load_utkface,
    load_yaleb,
)
from fairorth.datasets._sampling import sample_to_proportions
from fairorth.datasets._tables import fetch_acs, fetch_compas, load_adult, load_german

__all__ = [
    "fetch_acs",
    "fetch_cifar10",
    "fetch_cifar100",
    "fetch_compas",
    "load_adult",
    "load_celeba_attributes",
    "load_german",
    "load_utkface",
    "load_yaleb",
    "sample_to_proportions",
]
