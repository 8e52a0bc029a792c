"""Reading an expected answer, and comparing it with an exact posterior."""
