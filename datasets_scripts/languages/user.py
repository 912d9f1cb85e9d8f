"""A language that the user defines in a `.py` file, with the function `row(rng, length, tokens)`."""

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
SEEDING_ADVICE = "Take all randomness from its arguments `rng` and `tokens`."


class UserLanguage:
    """Load and check the user's file, and give it the parts of the `Language` interface that a corpus uses.

    A row need not have the length that was asked for: any length from 1 to `max_length` is accepted.
    """

    version = "1.0.0"
    config = "default"
    differences = ""
    origin = ""
    needs_reference = False
    uses_frequencies = True

    def __init__(self, name: Name, defaults: Mapping[str, int]) -> None:
        self.path = Path(name.base)
        settings = dict(name.settings)
        require(self.path.is_file(), f"The language {self.path} does not exist.")
        require(not name.config, f"{self.path} has no configs. Remove :{name.config} from its name.")
        with open_text(self.path) as file:
            self._source = file.read()
        self.name = slug(self.path.stem) + SUFFIX
        source_digest = digest_bytes(self._source.encode())
        expected_digest = settings.pop("digest", source_digest)
        require(
            expected_digest == source_digest,
            f"{self.path} has been changed: its digest is {source_digest}, not {expected_digest}.",
        )
        shape = Shape(**{**defaults, **name._replace(settings=settings).integers(KEYS)})
        self.vocab_size = shape.vocab_size
        self.max_length = shape.max_length
        self.lengths = shape.lengths
        self.size = shape.vocab_size - FIRST_ID
        self._module = self._load()
        self.rule = " ".join((self._module.__doc__ or self._module.row.__doc__ or "").split())
        # The digest of a sample of rows catches changes to anything that the file reads or imports.
        self.parameters: dict[str, Any] = {**asdict(shape), "digest": source_digest, "sample": self._check_seeding()}

    def rows(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> Rows:
        return self._rows(self._module, rng, lengths, frequencies)

    def _load(self) -> ModuleType:
        """Run the file as a fresh module, from the same source text whose digest was taken.

        The module goes into `sys.modules`, because a dataclass in the user's file looks its module up there.
        """
        loader = SourceFileLoader("prelingual_language", str(self.path.absolute()))
        spec = ModuleSpec(loader.name, loader, origin=loader.path)
        module = sys.modules[loader.name] = module_from_spec(spec)
        module.__file__ = loader.path
        with self._reporting_errors():
            exec(compile(self._source, str(self.path), "exec"), vars(module))
        require(callable(getattr(module, "row", None)), f"{self.path} needs a function row(rng, length, tokens).")
        return module

    def _check_seeding(self) -> str:
        """Check that the rows depend on the seed and on nothing else, and return the digest of a sample of them."""
        lengths = self.lengths(stream(0, "check"), CHECKED_ROWS)

        def sample(module: ModuleType, seed: int) -> str:
            return self._rows(module, stream(seed, "check"), lengths, Frequencies.zipf(self.size)).digest

        first = sample(self._module, 0)
        require(
            first == sample(self._module, 0) == sample(self._load(), 0),
            f"{self.path} gives different rows for the same seed, so no run could be resumed or repeated. "
            f"{SEEDING_ADVICE}",
        )
        require(first != sample(self._module, 1), f"{self.path} gives the same rows for every seed. {SEEDING_ADVICE}")
        return first

    def _rows(
        self, module: ModuleType, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies
    ) -> Rows:
        """Call the user's function once for each length, and check what it returns."""
        tokens = Tokens(rng, frequencies)
        with self._reporting_errors():
            drawn = [np.array(module.row(rng, length, tokens)) for length in lengths.tolist()]
        for row in drawn:
            if row.ndim != 1 or (len(row) and row.dtype.kind not in "iu"):
                raise InputError(f"{self.path}: row() must return a list of integers, not {row.tolist()!r:.60}.")
        sizes = np.fromiter(map(len, drawn), np.int64)
        require(sizes.min(), f"{self.path}: row() gave an empty row for a length of {lengths[sizes.argmin()]}.")
        require(
            sizes.max() <= self.max_length,
            f"{self.path}: row() gave {sizes.max()} tokens for a length of {lengths[sizes.argmax()]}, "
            f"and max_length is {self.max_length}. Return at most `length` tokens.",
        )
        ids = np.concatenate(drawn, dtype=np.int64, casting="unsafe")
        out_of_range = ids[((ids < 0) | (ids >= self.size)) & (ids != SEPARATOR)]
        if len(out_of_range):
            raise InputError(
                f"{self.path}: row() gave {out_of_range[0]}, which is out of range. "
                f"With vocab_size={self.vocab_size} the integers are 0 to {self.size - 1} (tokens.size - 1)."
            )
        rows = Rows.of(ids, sizes)
        has_tokens = np.maximum.reduceat(ids, rows.offsets[:-1]) >= 0
        require(has_tokens.all(), f"{self.path}: row() gave a row that holds only separators.")
        return rows

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        """Turn any exception in the user's code into an `InputError` that names the file and line."""
        try:
            yield
        except (Exception, SystemExit) as error:  # the user's code may raise anything
            user_frames = [
                frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(self.path)
            ]
            line = f", line {user_frames[-1].lineno}" if user_frames else ""
            raise InputError(f"{self.path}{line}: {type(error).__name__}: {first_line(error)}") from error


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
