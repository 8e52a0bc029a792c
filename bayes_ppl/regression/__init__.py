"""Regression tests for models that have no known answer."""
