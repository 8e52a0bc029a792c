"""The exact posterior of a model."""
