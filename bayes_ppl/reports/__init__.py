"""What a check returns, and how it prints."""
