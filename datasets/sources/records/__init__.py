"""SINGA's data files: the BinFile, the kvfile and the CSV without a header."""
