"""Apache SINGA's binary files. docs/formats.md gives their layouts."""
