"""The same as `widerperson light sweep`."""

import sys

from widerperson.cli import main

if __name__ == "__main__":
    main(["light", "sweep", *sys.argv[1:]])
