"""The `singa` command. Programs use `singa_cli.api`; everything else is internal."""

__version__ = "0.1.0"
