"""Leakage, certificates and scorers."""
