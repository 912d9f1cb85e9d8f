"""The user's own language: a `.py` file with the function `row(rng, length, tokens)`."""

import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from prelingual.datasets_scripts.languages.base import KEYS, Shape
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID, SEPARATOR
from prelingual.digests import digest_bytes
from prelingual.errors import InputError, first_line, require
from prelingual.files import open_text, slug
from prelingual.names import Name
from prelingual.seeds import stream

SUFFIX = ".py"
CHECKED_ROWS = 200
SEEDED = "Take all randomness from its arguments `rng` and `tokens`."


class Tokens:
    """The third argument of `row`."""

    separator = SEPARATOR
    """Stands between two sequences, as it does between two sentences in fine-tuning."""

    def __init__(self, rng: np.random.Generator, frequencies: Frequencies) -> None:
        self.size = len(frequencies.unigrams)
        """The integers are 0 to `size - 1`, the most frequent first."""
        self._draw = partial(frequencies.draw, rng)

    def draw(self, count: int) -> list[int]:
        """Independent integers from the uni-gram distribution."""
        return self._draw(count).tolist()


class UserLanguage:
    """Has what a corpus asks of a `Language`. Its rows may be of any length that fits."""

    version, config, differences, origin = "1.0.0", "default", "", ""
    needs_reference, uses_frequencies = False, True

    def __init__(self, name: Name, defaults: Mapping[str, int]) -> None:
        self.path, settings = Path(name.base), dict(name.settings)
        require(self.path.is_file(), f"The language {self.path} does not exist.")
        require(not name.config, f"{self.path} has no configs, so :{name.config} cannot follow it.")
        with open_text(self.path) as file:
            self._source = file.read()
        self.name, content = slug(self.path.stem) + SUFFIX, digest_bytes(self._source.encode())
        wanted = settings.pop("digest", content)
        require(wanted == content, f"{self.path} has been changed: its digest is {content}, not {wanted}.")
        shape = Shape(**{**defaults, **name._replace(settings=settings).integers(KEYS)})
        self.vocab_size, self.max_length, self.lengths = shape.vocab_size, shape.max_length, shape.lengths
        self.size = shape.vocab_size - FIRST_ID
        self._module = self._load()
        self.rule = " ".join((self._module.__doc__ or self._module.row.__doc__ or "").split())
        # The sample stands for what the file reads or imports.
        self.parameters: dict[str, Any] = {**asdict(shape), "digest": content, "sample": self._check_seeding()}

    def rows(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> Rows:
        return self._rows(self._module, rng, lengths, frequencies)

    def _load(self) -> ModuleType:
        """From the very text that was digested. Dataclasses look their module up by its name."""
        loader = SourceFileLoader("prelingual_language", str(self.path.absolute()))
        spec = ModuleSpec(loader.name, loader, origin=loader.path)
        module = sys.modules[loader.name] = module_from_spec(spec)
        module.__file__ = loader.path
        with self._errors():
            exec(compile(self._source, str(self.path), "exec"), vars(module))
        require(callable(getattr(module, "row", None)), f"{self.path} needs a function row(rng, length, tokens).")
        return module

    def _check_seeding(self) -> str:
        lengths = self.lengths(stream(0, "check"), CHECKED_ROWS)

        def sample(module: ModuleType, seed: int) -> str:
            return self._rows(module, stream(seed, "check"), lengths, Frequencies.zipf(self.size)).digest

        first = sample(self._module, 0)
        require(
            first == sample(self._module, 0) == sample(self._load(), 0),
            f"{self.path} gives other rows for the same seed, so no run could be resumed or repeated. {SEEDED}",
        )
        require(first != sample(self._module, 1), f"{self.path} gives the same rows for every seed. {SEEDED}")
        return first

    def _rows(
        self, module: ModuleType, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies
    ) -> Rows:
        tokens = Tokens(rng, frequencies)
        with self._errors():
            drawn = [np.array(module.row(rng, length, tokens)) for length in lengths.tolist()]
        for row in drawn:
            if row.ndim != 1 or (len(row) and row.dtype.kind not in "iu"):
                raise InputError(f"{self.path}: row() must return a list of integers, not {row.tolist()!r:.60}.")
        sizes = np.fromiter(map(len, drawn), np.int64)
        require(sizes.min(), f"{self.path}: row() gave an empty row for a length of {lengths[sizes.argmin()]}.")
        require(
            sizes.max() <= self.max_length,
            f"{self.path}: row() gave {sizes.max()} tokens for a length of {lengths[sizes.argmax()]}, "
            f"and max_length is {self.max_length}. Keep a row within its length.",
        )
        ids = np.concatenate(drawn, dtype=np.int64, casting="unsafe")
        if len(outside := ids[((ids < 0) | (ids >= self.size)) & (ids != SEPARATOR)]):
            raise InputError(
                f"{self.path}: row() gave {outside[0]}, which is out of range. "
                f"With vocab_size={self.vocab_size} the integers are 0 to {self.size - 1}, under tokens.size."
            )
        rows = Rows.of(ids, sizes)
        ordinary = np.maximum.reduceat(ids, rows.offsets[:-1]) >= 0
        require(ordinary.all(), f"{self.path}: row() gave a row that is empty but for separators.")
        return rows

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:  # it is the user's code
            own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(self.path)]
            line = f", line {own[-1].lineno}" if own else ""
            raise InputError(f"{self.path}{line}: {type(error).__name__}: {first_line(error)}") from error
