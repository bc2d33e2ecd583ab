"""``python -m moosearch``."""

import sys

from moosearch.cli.process import main

if __name__ == "__main__":
    sys.exit(main())
