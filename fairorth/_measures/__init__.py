"""Leakage, certificates, curves and explanations."""
