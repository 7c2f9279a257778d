"""Compiles a training step into a fixed list of launches, and replays it."""
