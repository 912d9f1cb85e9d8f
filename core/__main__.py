"""The start of a `prelingual` process."""

import gc
import sys

from prelingual.allocator import restart_tuned
from prelingual.cli import main

TRAINING = {"pretrain", "finetune", "study"}


def start() -> None:
    if TRAINING.intersection(sys.argv[1:2]):
        restart_tuned()
    main()
    gc.freeze()  # or Python spends a second of its exit searching torch and transformers for cycles


if __name__ == "__main__":
    start()
