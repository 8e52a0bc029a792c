"""The built-in examples, one story to a file."""
