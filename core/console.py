"""Terminal output. Results go to standard output, and notes and progress go to standard error."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Table

SECONDS_BETWEEN_LINES = 10


def note(message: str) -> None:
    """Print a message on standard error."""
    print(message, file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*row)
    # Markup is off so that an arm named "[red]" stays text. Piped output is wide, so that cells do not wrap.
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 200).print(table)


def duration(seconds: float) -> str:
    """Format a number of seconds as H:MM:SS."""
    return str(timedelta(seconds=round(seconds)))


@contextmanager
def progress(title: str, total: int, done: int = 0, show: bool = True) -> Iterator[Callable[[int, str], None]]:
    """Yield a function `update(done, status)` that reports progress.

    On a terminal it draws a live bar. In a log file it prints a line every few seconds.
    """
    console = Console(stderr=True)
    columns = TextColumn(title, markup=False), BarColumn(20), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=console, disable=not (show and console.is_terminal))
    task = bar.add_task("", total=total, completed=done)
    started = last_printed = time.monotonic()

    def update(now_done: int, status: str) -> None:
        nonlocal last_printed
        now = time.monotonic()
        seconds_left = (now - started) * (total - now_done) / max(now_done - done, 1)
        line = "  ".join(filter(None, [f"{now_done:,}/{total:,}", status, f"{duration(seconds_left)} left"]))
        bar.update(task, completed=now_done, description=line)
        if show and bar.disable and (now - last_printed > SECONDS_BETWEEN_LINES or now_done == total):
            last_printed = now
            note(f"{title} {line}")

    if bar.disable:
        yield update
    else:
        with bar:
            yield update
