"""The same as `widerperson train`."""

import sys

from widerperson.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
