"""`python -m amos_py` is the `amos` command."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())
