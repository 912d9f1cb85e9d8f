"""Turn Ctrl-C and a scheduler's signals into a request to stop. Training runs and studies both use this."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

STOP_SIGNALS = tuple(number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGUSR1"))
"""They are found by name, since Windows has no SIGUSR1."""


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Yield an event that is set when a stop signal arrives.

    A second signal does not kill the process, because a launcher and a scheduler may each send one.
    """
    stop = threading.Event()

    def request_stop(number: int, frame: FrameType | None) -> None:
        stop.set()

    # Python lets only the main thread install signal handlers.
    handled = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    previous_handlers = {number: signal.signal(number, request_stop) for number in handled}
    try:
        yield stop
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
