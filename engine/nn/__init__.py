"""Nets: layers, their parameters, the two ends, losses and metrics."""
