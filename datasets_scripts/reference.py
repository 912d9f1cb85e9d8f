"""A reference: what a natural corpus gives a language. A tokenizer with ids in order of frequency, and counts."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save
from tokenizers import Tokenizer

from prelingual.datasets_scripts.frequencies import Frequencies
from prelingual.datasets_scripts.layout import POSITIONS
from prelingual.datasets_scripts.tokens import TOKENIZER_FILES, save_tokenizer, tokenizer_digest
from prelingual.digests import digest_bytes
from prelingual.errors import InputError, first_line, require
from prelingual.files import atomic
from prelingual.runs import read_run

COUNTS = "counts.safetensors"
REFERENCE_FILES = (*TOKENIZER_FILES, COUNTS)


@dataclass(frozen=True, eq=False)
class Reference:
    tokenizer: Tokenizer
    frequencies: Frequencies
    original_digest: str | None = None
    """Set when the bi-gram counts were left out. The digest covers them, so it can no longer be computed."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        from scipy.sparse import csr_array  # a fifth of the start-up of a command that has no reference

        require(
            (folder / COUNTS).is_file(),
            f"{folder} is not a reference: it has no {COUNTS}. Make one with `prelingual reference`.",
        )
        read_run(folder)  # refuses a newer format
        try:
            arrays = load_file(folder / COUNTS)
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            with safe_open(folder / COUNTS, "numpy") as file:
                original, _, checksum = (file.metadata() or {}).get("digests", "").partition(" ")
            size, bigrams = len(arrays["unigrams"]), None
            if not original:
                bigrams = csr_array((arrays["bigrams"], arrays["successors"], arrays["starts"]), shape=(size, size))
                bigrams.check_format()  # the chain is walked by compiled code, which checks no index
        except Exception as error:  # tokenizers raises nothing narrower
            raise InputError(f"The reference in {folder} is damaged: {first_line(error)}") from None
        reference = cls(tokenizer, Frequencies(arrays["unigrams"], bigrams), original or None)
        # Otherwise an edited copy would pass for the original, and share its runs.
        require(
            not original or checksum == reference._content_digest,
            f"The reference in {folder} is damaged: its tokenizer or counts have changed.",
        )
        return reference

    def save(self, folder: Path) -> None:
        save_tokenizer(self.tokenizer, folder, POSITIONS)
        with atomic(folder / COUNTS) as partial:  # last, since it marks the folder as a reference
            partial.write_bytes(self.counts_file())

    def counts_file(self) -> bytes:
        # One key, because safetensors writes several in a random order.
        metadata = {"digests": f"{self.original_digest} {self._content_digest}"} if self.original_digest else None
        return save(self._arrays, metadata)

    def without_word_pairs(self) -> Reference:
        """A copy with the same digest and no bi-gram counts, whose rare pairs would give away the text's phrases."""
        return Reference(self.tokenizer, Frequencies(self.frequencies.unigrams), self.digest)

    @property
    def has_word_pairs(self) -> bool:
        return self.frequencies.bigrams is not None

    @property
    def vocab_size(self) -> int:
        return self.tokenizer.get_vocab_size()

    @property
    def digest(self) -> str:
        return self.original_digest or self._content_digest

    @cached_property
    def _content_digest(self) -> str:
        return digest_bytes(tokenizer_digest(self.tokenizer).encode(), *self._arrays.values())

    @property
    def _arrays(self) -> dict[str, np.ndarray]:
        unigrams, bigrams = self.frequencies.unigrams.astype("<i8"), self.frequencies.bigrams
        if bigrams is None:
            return {"unigrams": unigrams}
        return {
            "unigrams": unigrams,
            "starts": bigrams.indptr.astype("<i8"),
            "successors": bigrams.indices.astype("<i4"),
            "bigrams": bigrams.data.astype("<i8"),
        }
