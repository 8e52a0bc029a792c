"""Tested causes of a mismatch."""
