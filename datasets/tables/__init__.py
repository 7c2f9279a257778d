"""Tables of numbers, categories and dates, from CSV or TSV."""

from singa.datasets.tables.examples import read_table

__all__ = ["read_table"]
