"""The same as `widerperson test`."""

import sys

from widerperson.cli import main

if __name__ == "__main__":
    main(["test", *sys.argv[1:]])
