"""The kernels' sources. `source.py` reads them as package data."""
