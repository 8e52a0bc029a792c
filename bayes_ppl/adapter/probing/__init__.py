"""Points at which to compare two models' densities."""
