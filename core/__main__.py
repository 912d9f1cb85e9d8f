"""The start of a `prelingual` process."""

import sys

from prelingual.allocator import restart_tuned
from prelingual.cli import main

TRAINING = {"pretrain", "finetune", "study"}


def start() -> None:
    if TRAINING.intersection(sys.argv[1:2]):
        restart_tuned()
    main()


if __name__ == "__main__":
    start()
