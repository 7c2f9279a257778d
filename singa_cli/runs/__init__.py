"""A training run: its folder, its record, and the loop that trains, evaluates and saves."""
