"""Ready jobs, run by name."""
