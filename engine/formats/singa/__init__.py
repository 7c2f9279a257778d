"""Apache SINGA's binary files. docs/formats.md gives their layouts."""

from singa.engine.formats.singa.snapshot import write_snapshot

__all__ = ["write_snapshot"]
