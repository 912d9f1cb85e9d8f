"""The entry point of a `prelingual` process: tune the allocator, run the command, and exit quickly."""

import atexit
import os
import sys

from prelingual.allocator import restart_tuned
from prelingual.cli import main

TRAINING_COMMANDS = {"pretrain", "finetune", "study"}


def start() -> None:
    if len(sys.argv) > 1 and sys.argv[1] in TRAINING_COMMANDS:
        restart_tuned()
    atexit.register(_exit_at_once)  # registered first, so it runs after every library's own clean-up
    try:
        main()
    except BaseException:
        atexit.unregister(_exit_at_once)
        raise


def _exit_at_once() -> None:
    """Skip the interpreter's shutdown, which spends two seconds freeing the objects of torch and transformers."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


if __name__ == "__main__":
    start()
