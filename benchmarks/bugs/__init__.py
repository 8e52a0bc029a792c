"""The cases, the oracle and the rival methods of the `bugs_caught` benchmark."""
