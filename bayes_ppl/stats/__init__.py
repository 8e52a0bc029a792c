"""Statistics of draws, over plain arrays."""
