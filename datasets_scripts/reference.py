"""A reference: what a natural corpus gives a language. A tokenizer with ids in order of frequency, and counts."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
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
            size = len(arrays["unigrams"])
            bigrams = csr_array((arrays["bigrams"], arrays["successors"], arrays["starts"]), shape=(size, size))
            bigrams.check_format()  # the chain is walked by compiled code, which checks no index
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        except Exception as error:  # tokenizers raises nothing narrower
            raise InputError(f"The reference in {folder} is damaged: {first_line(error)}") from None
        return cls(tokenizer, Frequencies(arrays["unigrams"], bigrams))

    def save(self, folder: Path) -> None:
        save_tokenizer(self.tokenizer, folder, POSITIONS)
        with atomic(folder / COUNTS) as partial:  # last, since it marks the folder as a reference
            partial.write_bytes(save(self._arrays))

    @property
    def vocab_size(self) -> int:
        return self.tokenizer.get_vocab_size()

    @cached_property
    def digest(self) -> str:
        return digest_bytes(tokenizer_digest(self.tokenizer).encode(), *self._arrays.values())

    @property
    def _arrays(self) -> dict[str, np.ndarray]:
        bigrams = self.frequencies.bigrams
        return {
            "unigrams": self.frequencies.unigrams.astype("<i8"),
            "starts": bigrams.indptr.astype("<i8"),
            "successors": bigrams.indices.astype("<i4"),
            "bigrams": bigrams.data.astype("<i8"),
        }
