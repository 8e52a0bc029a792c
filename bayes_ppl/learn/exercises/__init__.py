"""The exercises, one to a file. They hold the answers; docs/exercises.md gives their form."""
