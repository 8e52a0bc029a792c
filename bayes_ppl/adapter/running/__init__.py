"""Running PyMC's samplers, and reading what they return."""
