"""Recognising and reading users' files. `choice.py` lists the sources."""
