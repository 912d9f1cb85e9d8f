"""`python evaluation/publish.py` takes the flags of `prelingual publish`."""

import sys

from prelingual.cli import main

if __name__ == "__main__":
    main(["publish", *sys.argv[1:]])
