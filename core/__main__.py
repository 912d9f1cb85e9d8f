"""The start of a `prelingual` process."""

import atexit
import os
import sys

from prelingual.allocator import restart_tuned
from prelingual.cli import main

TRAINING = {"pretrain", "finetune", "study"}


def start() -> None:
    if TRAINING.intersection(sys.argv[1:2]):
        restart_tuned()
    atexit.register(_exit_at_once)  # registered first, so it runs after every library's own clean-up
    try:
        main()
    except BaseException:
        atexit.unregister(_exit_at_once)
        raise


def _exit_at_once() -> None:
    """Python would spend two more seconds freeing the objects of torch and transformers."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


if __name__ == "__main__":
    start()
