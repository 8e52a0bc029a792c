"""Elimination and quadrature, over plain arrays."""
