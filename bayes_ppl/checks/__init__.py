"""Checks of models and draws against known answers."""
