"""Integrals of log densities, one line at a time."""
