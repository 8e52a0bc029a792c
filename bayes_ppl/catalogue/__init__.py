"""Finding, loading and running examples."""
