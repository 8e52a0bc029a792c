"""Pictures of closed forms, posteriors and reports."""
