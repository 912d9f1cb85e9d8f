"""What the user sees: results on standard output, progress on standard error."""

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
    print(message, file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*row)
    # No markup, so that an arm named "[red]" stays text. A pipe has no edge to wrap at.
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 200).print(table)


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@contextmanager
def progress(title: str, total: int, done: int = 0, show: bool = True) -> Iterator[Callable[[int, str], None]]:
    """Yield `update(done, status)`: a live bar on a terminal, and a line now and then in a log."""
    console = Console(stderr=True)
    columns = TextColumn(title, markup=False), BarColumn(20), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=console, disable=not (show and console.is_terminal))
    task = bar.add_task("", total=total, completed=done)
    started = printed = time.monotonic()

    def update(now_done: int, status: str) -> None:
        nonlocal printed
        now = time.monotonic()
        left = (now - started) * (total - now_done) / max(now_done - done, 1)
        line = "  ".join(filter(None, [f"{now_done:,}/{total:,}", status, f"{duration(left)} left"]))
        bar.update(task, completed=now_done, description=line)
        if show and bar.disable and (now - printed > SECONDS_BETWEEN_LINES or now_done == total):
            printed = now
            note(f"{title} {line}")

    if bar.disable:
        yield update
    else:
        with bar:
            yield update
