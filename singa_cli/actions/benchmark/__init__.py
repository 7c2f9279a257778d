"""Timing training steps and forward passes, whole and op by op, on random data."""
