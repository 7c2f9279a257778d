"""Limits on a job, far above real use, that make a runaway file fail at once. docs/jobs.md states them."""

BYTES = 2 * 2**20
"""Of one file, and of all the text in a job once its aliases are expanded."""
VALUES = 50_000
"""Keys and values, over all of a job's files, with aliases expanded."""
NESTING = 64
FILES = 16
"""In one chain of `extends`."""
LAYERS = 5_000
"""With nested and repeated ones."""
MISTAKES = 20
"""Reported at once."""
