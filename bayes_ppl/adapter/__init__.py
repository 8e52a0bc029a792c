"""Everything that reads or runs PyMC, and every difference between its versions."""
