"""`python -m singa_cli` is the `singa` command."""

import sys

from singa_cli.main import main

if __name__ == "__main__":
    sys.exit(main())
