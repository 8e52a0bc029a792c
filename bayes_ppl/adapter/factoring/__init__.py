"""A model as factors over its latent elements, for the exact engine."""
