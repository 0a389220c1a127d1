"""The same as `widerperson eval`."""

import sys

from widerperson.cli import main

if __name__ == "__main__":
    main(["eval", *sys.argv[1:]])
