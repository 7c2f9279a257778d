"""SINGA's data files: the BinFile, the kvfile and the CSV without a header."""

from singa.datasets.records.reader import holds_records, read_records

__all__ = ["holds_records", "read_records"]
