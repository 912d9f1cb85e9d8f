"""Run a user's language file and check its rows. This is the main module of the process that `user.py` starts.

The process has a fixed hash seed, and it draws each block in a forked copy of itself. So a block's rows cannot depend
on the order of a set, or on what another block left in a global variable.
"""

import inspect
import os
import random
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from math import isfinite
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any

import numpy as np

from prelingual.datasets_scripts.languages.base import KEYS, Dependencies, Shape
from prelingual.datasets_scripts.languages.user_sources import Sources
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID, SEPARATOR
from prelingual.errors import InputError, first_line, require, unknown
from prelingual.seeds import MAX_SEED, stream
from prelingual.signals import STOP_SIGNALS

CHECKED_ROWS = 200
SEEDING_ADVICE = "Take all randomness from its arguments `rng` and `tokens`, and keep no state between rows."
SECONDS_BETWEEN_HEARTBEATS = 0.5
RESERVED_KEYS = (*KEYS, "digest", "weight", "control")
"""These keys of a language's name already mean something, so they could never reach a parameter of `row`."""
PARAMETER_TYPES = frozendict({bool: "true or false", int: "a whole number", float: "a finite number", str: "a word"})
ANSWERED = 100
"""The exit status of a fork that has sent its answer. It is not 0, which the user's code may also exit with."""


def serve(connection: Connection, parent: int) -> None:
    """Answer each request with its result or an `InputError`. A None before the answer says that rows are being made.

    A request is ("load", sources, shape, settings), or "draw" or "dependencies" followed by rng, lengths and unigrams.
    """
    for number in (*STOP_SIGNALS, signal.SIGUSR2):  # Slurm signals every process, and only the parent should react
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)  # that thread holds no lock
    code = UserCode(connection)

    def answer(action: str, *arguments: object) -> None:
        try:
            result = getattr(code, action)(*arguments)
        except InputError as error:
            result = error
        sys.stdout.flush()
        connection.send(result)

    while True:
        try:
            action, *arguments = connection.recv()
        except EOFError:
            return
        if action == "load":
            answer(action, *arguments)
        elif child := os.fork():
            if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) != ANSWERED:
                return
        else:
            answer(action, *arguments)
            os._exit(ANSWERED)


def _end_with(parent: int) -> None:
    """End this process and its fork if the parent is killed."""
    while os.getppid() == parent:
        time.sleep(1)
    os.killpg(0, signal.SIGKILL)


class UserCode:
    """The user's file as a loaded module."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def load(self, sources: Sources, shape: Shape, settings: dict[str, str]) -> tuple[str, str, dict[str, Any]]:
        """Load the file, and check that its rows depend on the seed alone.

        Return its rule, a sample's digest, and the arguments of `row` that `settings` changes from their defaults.
        """
        self.sources, self.path, self.shape = sources, sources.path, shape
        self.size = shape.vocab_size - FIRST_ID
        if sources not in sys.meta_path:
            sys.meta_path.insert(0, sources)
        lengths = shape.lengths(stream(0, "check"), CHECKED_ROWS)

        def sample(seed: int) -> str:
            rows, marked = self._rows(stream(seed, "check"), lengths, Frequencies.zipf(self.size))
            self._check_dependencies(rows, marked)
            return rows.digest

        _seed_global_generators(0)
        self._run_file()
        self.arguments = self._typed_arguments(self._module.row, settings)
        first, second = sample(0), sample(0)
        _seed_global_generators(1)
        self._run_file()
        require(
            first == second == sample(0),
            f"{self.path} gives different rows for the same seed, so no run could be resumed or repeated. "
            f"{SEEDING_ADVICE}",
        )
        require(first != sample(1), f"{self.path} gives the same rows for every seed. {SEEDING_ADVICE}")
        return " ".join((self._module.__doc__ or self._module.row.__doc__ or "").split()), first, self.arguments

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, unigrams: np.ndarray) -> Rows:
        return self._seeded_rows(rng, lengths, unigrams)[0]

    def dependencies(self, rng: np.random.Generator, lengths: np.ndarray, unigrams: np.ndarray) -> list[Dependencies]:
        """Return the pairs that the function marks in each of the rows that `draw` would give."""
        rows, marked = self._seeded_rows(rng, lengths, unigrams)
        self._check_dependencies(rows, marked)
        return [[(int(source), int(target)) for source, target in pairs] for pairs in marked]

    def _seeded_rows(
        self, rng: np.random.Generator, lengths: np.ndarray, unigrams: np.ndarray
    ) -> tuple[Rows, list[Dependencies]]:
        # The check misses a file that uses a global generator only in rare rows. Its rows must repeat too.
        _seed_global_generators(int(deepcopy(rng).integers(MAX_SEED)))
        return self._rows(rng, lengths, Frequencies(unigrams))

    def _typed_arguments(self, row: Callable[..., Any], settings: dict[str, str]) -> dict[str, Any]:
        """Convert each setting to the type of its parameter's default. One that equals its default is left out."""
        defaults = {}
        for name, parameter in list(inspect.signature(row).parameters.items())[3:]:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            require(
                parameter.default is not parameter.empty,
                f"{self.path}: give the parameter {name} of row() a default, such as {name}=1. That sets its type.",
            )
            require(
                name not in RESERVED_KEYS,
                f"{self.path}: rename row()'s parameter {name}. In a language's name, {name}= has another use.",
            )
            defaults[name] = parameter.default
        arguments = {}
        for name, text in sorted(settings.items()):
            if name not in defaults:
                raise unknown(f"key of {self.path}", name, [*defaults, *KEYS])
            kind = type(defaults[name])
            require(
                kind in PARAMETER_TYPES,
                f"{self.path}: {name} cannot be set, since its default is not an int, float, bool or str.",
            )
            value = _parse(kind, text.strip())
            require(
                value is not None,
                f"{name} must be {PARAMETER_TYPES[kind]}, like its default of {defaults[name]!r}, not {text!r}.",
            )
            if value != defaults[name]:
                arguments[name] = value
        return arguments

    def _run_file(self) -> None:
        """Run the file and the modules beside it afresh, from the same text whose digest was taken.

        The module goes into `sys.modules`, because a dataclass in the user's file looks its module up there.
        """
        for name in [name for name in sys.modules if self.sources.find_spec(name, None)]:
            del sys.modules[name]
        module = self._module = sys.modules["prelingual_language"] = ModuleType("prelingual_language")
        module.__file__ = str(self.path.absolute())
        with self._reporting_errors():
            exec(compile(self.sources.text, str(self.path), "exec"), vars(module))
        require(callable(getattr(module, "row", None)), f"{self.path} needs a function row(rng, length, tokens).")

    def _rows(
        self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies
    ) -> tuple[Rows, list[Dependencies]]:
        """Call the user's function once for each length, and check what it returns."""
        tokens = Tokens(rng, frequencies)
        drawn, marked = [], []
        last_heartbeat = time.monotonic()
        with self._reporting_errors():
            for length in lengths.tolist():
                result = self._module.row(rng, length, tokens, **self.arguments)
                has_pairs = isinstance(result, tuple) and len(result) == 2 and np.iterable(result[0])
                drawn.append(np.array(result[0] if has_pairs else result))
                marked.append(list(result[1]) if has_pairs else [])
                if time.monotonic() - last_heartbeat > SECONDS_BETWEEN_HEARTBEATS:
                    self._connection.send(None)
                    last_heartbeat = time.monotonic()
        for row in drawn:
            if row.ndim != 1 or (len(row) and row.dtype.kind not in "iu"):
                raise InputError(f"{self.path}: row() must return a list of integers, not {row.tolist()!r:.60}.")
        sizes = np.fromiter(map(len, drawn), np.int64)
        require(sizes.min(), f"{self.path}: row() gave an empty row for a length of {lengths[sizes.argmin()]}.")
        require(
            sizes.max() <= self.shape.max_length,
            f"{self.path}: row() gave {sizes.max()} tokens for a length of {lengths[sizes.argmax()]}, "
            f"and max_length is {self.shape.max_length}. Return at most `length` tokens.",
        )
        ids = np.concatenate(drawn, dtype=np.int64, casting="unsafe")
        out_of_range = ids[((ids < 0) | (ids >= self.size)) & (ids != SEPARATOR)]
        if len(out_of_range):
            raise InputError(
                f"{self.path}: row() gave {out_of_range[0]}, which is out of range. "
                f"With vocab_size={self.shape.vocab_size} the integers are 0 to {self.size - 1} (tokens.size - 1)."
            )
        rows = Rows.of(ids, sizes)
        has_tokens = np.maximum.reduceat(ids, rows.offsets[:-1]) >= 0
        require(has_tokens.all(), f"{self.path}: row() gave a row that holds only separators.")
        return rows, marked

    def _check_dependencies(self, rows: Rows, marked: list[list[Any]]) -> None:
        for length, pair in (
            (length, pair) for length, pairs in zip(rows.lengths, marked, strict=True) for pair in pairs
        ):
            match pair.tolist() if isinstance(pair, np.ndarray) else pair:
                case [int() | np.integer() as source, int() | np.integer() as target] if (
                    0 <= source < length and 0 <= target < length and source != target
                ):
                    continue
            raise InputError(
                f"{self.path}: row() marked {pair!r:.60} in a row of {length} tokens. A dependency is a pair of "
                f"different positions, (source, target), each from 0 to {length - 1}."
            )

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        """Turn any exception in the user's code into an `InputError` that names the file and line."""
        try:
            yield
        except BaseException as error:  # the user's code may raise anything
            frames = traceback.extract_tb(error.__traceback__)
            lines = [
                f"{frame.filename}, line {frame.lineno}" for frame in frames if frame.filename in self.sources.paths
            ]
            raise InputError(
                f"{lines[-1] if lines else self.path}: {type(error).__name__}: {first_line(error)}"
            ) from None


def _parse(kind: type, text: str) -> Any:
    """Read the text as a value of this type, or return None if it is not one."""
    if kind is bool:
        return {"true": True, "false": False}.get(text.lower())
    try:
        value = kind(text)
    except ValueError:
        return None
    return None if kind is float and not isfinite(value) else value


def _seed_global_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)


class Tokens:
    """The `tokens` argument of the user's `row` function, which gives it the vocabulary."""

    separator = SEPARATOR
    """The token to put between two sequences. Fine-tuning puts the same token between two sentences."""

    def __init__(self, rng: np.random.Generator, frequencies: Frequencies) -> None:
        self.size = len(frequencies.unigrams)
        """The integers are 0 to `size - 1`, the most frequent first."""
        self._draw = partial(frequencies.draw, rng)

    def draw(self, count: int) -> list[int]:
        """Draw `count` independent integers from the uni-gram distribution."""
        return self._draw(count).tolist()


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), int(sys.argv[2]))
