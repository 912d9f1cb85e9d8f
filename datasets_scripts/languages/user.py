"""A language that the user defines in a `.py` file, with the function `row(rng, length, tokens)`."""

import os
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import lru_cache, partial
from multiprocessing import Pipe
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from prelingual.datasets_scripts.languages.base import KEYS, Dependencies, Shape
from prelingual.datasets_scripts.languages.user_sources import Sources
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID
from prelingual.digests import digest
from prelingual.errors import InputError, Interrupted, require
from prelingual.files import slug
from prelingual.names import Name
from prelingual.signals import STOP_SIGNALS

SUFFIX = ".py"
PATIENCE = 3
"""After a request to stop, how many seconds one row may take before we give up on it."""


class UserLanguage:
    """Load and check the user's file, and give it the parts of the `Language` interface that a corpus uses.

    A row need not have the length that was asked for: any length from 1 to `max_length` is accepted.
    """

    version = "1.0.0"
    differences = ""
    origin = ""
    needs_reference = False
    uses_frequencies = True

    def __init__(self, name: Name, defaults: Mapping[str, int]) -> None:
        self.path = Path(name.base)
        settings = dict(name.settings)
        require(self.path.is_file(), f"The language {self.path} does not exist.")
        require(hasattr(os, "fork"), "A language in a file of your own needs Linux or macOS. On Windows, use WSL.")
        require(not name.config, f"{self.path} has no configs. Remove :{name.config} from its name.")
        self.name = slug(self.path.stem) + SUFFIX
        sources = self._sources = Sources.read(self.path)
        expected_digest = settings.pop("digest", sources.digest)
        changed = (
            f"{self.path} or a module that it imports ({', '.join(sources.modules)})" if sources.modules else self.path
        )
        require(
            expected_digest == sources.digest,
            f"{changed} has been changed: its digest is {sources.digest}, not {expected_digest}.",
        )
        sizes = {key: settings.pop(key) for key in KEYS if key in settings}
        shape = self._shape = Shape(**{**defaults, **name._replace(settings=sizes).integers(KEYS)})
        self._settings = frozendict(settings)
        self.vocab_size = shape.vocab_size
        self.max_length = shape.max_length
        self.lengths = shape.lengths
        self.size = shape.vocab_size - FIRST_ID
        self._surroundings = Path.cwd(), frozendict(os.environ)
        self.rule, sample, arguments = self._process().load()
        # The digest of a sample of rows catches changes to the data files and libraries that the file uses.
        self.parameters: dict[str, Any] = {**asdict(shape), "digest": sources.digest, "sample": sample}
        self.config = "default"
        if arguments:
            self.parameters["arguments"] = arguments
            # The config names a dataset's folder. Its digest tells apart values such as 0.5 and -0.5.
            self.config = (
                f"{slug(' '.join(f'{key} {value}' for key, value in arguments.items()))}-{digest(arguments)[:4]}"
            )

    def rows(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> Rows:
        """Draw a row for each length. They are drawn from a copy of `rng`, so it does not advance."""
        return self._process().call("draw", rng, lengths, frequencies.unigrams)

    def marked(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> list[Dependencies]:
        """Return the dependencies that the function marks in each of the same rows."""
        return self._process().call("dependencies", rng, lengths, frequencies.unigrams)

    def _process(self) -> LanguageProcess:
        return _shared_process(os.getpid(), self._sources, self._shape, self._settings, *self._surroundings)


@lru_cache(8)
def _shared_process(owner: int, *arguments: Any) -> LanguageProcess:
    """A study opens one file many times, and should start only one process for it. A forked `owner` gets its own."""
    return LanguageProcess(*arguments)


class LanguageProcess:
    """The process in which a user's file runs. It starts when it is first needed, and again after it was stopped."""

    def __init__(
        self, sources: Sources, shape: Shape, settings: Mapping[str, str], folder: Path, environment: Mapping[str, str]
    ) -> None:
        self._sources, self._shape, self._settings = sources, shape, settings
        self._folder, self._environment = folder, environment
        self._lock = threading.RLock()
        self._kill: weakref.finalize | None = None

    def load(self) -> tuple[str, str, dict[str, Any]]:
        """Load and check the file. Return its rule, the digest of a sample of its rows, and its arguments."""
        with self._lock:
            if not self._kill:
                self._start()
            return self._ask("load", self._sources, self._shape, dict(self._settings))

    def call(self, method: str, *arguments: object) -> Any:
        """Call a method of the loaded `UserCode`."""
        with self._lock:
            if not self._kill:
                self.load()
            return self._ask(method, *arguments)

    def _start(self) -> None:
        self._connection, theirs = Pipe()
        # OpenMP's threads do not survive a fork.
        settings = {"PYTHONHASHSEED": "0", "PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OMP_NUM_THREADS": "1"}
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.user_code", str(theirs.fileno()), str(os.getpid())],
                stdin=subprocess.DEVNULL,
                cwd=self._folder,
                env={**self._environment, **settings},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._kill = weakref.finalize(self, _kill_group, process, os.getpid())

    def _ask(self, *request: object) -> Any:
        """Send a request and wait for its answer. If there is an error or an interrupt, end the process."""
        path = self._sources.path
        try:
            with _watching_stop_signals() as stop:
                self._connection.send(request)
                answer = None
                while answer is None:
                    if self._connection.poll(PATIENCE):
                        answer = self._connection.recv()
                    elif stop.is_set():
                        raise Interrupted(f"Stopped while row() in {path} had not returned. Does it loop for ever?")
            if isinstance(answer, InputError):
                raise answer
            return answer
        except BaseException as error:
            if self._kill:
                self._kill()
            self._kill = None
            if isinstance(error, EOFError | ConnectionError):
                raise InputError(f"{path} crashed Python or ran out of memory.") from None
            raise


def _kill_group(process: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() == owner:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def _watching_stop_signals() -> Iterator[threading.Event]:
    """Yield an event that is set by a stop signal, which still reaches its own handler.

    Training's handler only asks it to stop after the step, and a step that waits for a row may never end.
    """
    stop = threading.Event()

    def forward(handler: Callable[..., object], number: int, frame: FrameType | None) -> None:
        stop.set()
        handler(number, frame)

    # Python lets only the main thread install signal handlers.
    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: handler for number in numbers if callable(handler := signal.getsignal(number))}
    try:
        for number, handler in handlers.items():
            signal.signal(number, partial(forward, handler))
        yield stop
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
