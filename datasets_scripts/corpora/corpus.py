"""A corpus: two splits of rows in blocks, any one of which can be had without the others."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import count

import numpy as np

from prelingual.datasets_scripts.config import PAPER_TOKENS
from prelingual.datasets_scripts.languages import find_language
from prelingual.datasets_scripts.languages.base import Language
from prelingual.datasets_scripts.languages.user import UserLanguage
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.datasets_scripts.tokenization.reference import Reference
from prelingual.datasets_scripts.tokenization.special_tokens import EOS, FIRST_ID
from prelingual.digests import digest
from prelingual.errors import require
from prelingual.model_cards.reproduce import title_of
from prelingual.names import Name
from prelingual.runs import Json
from prelingual.seeds import stream

SPLITS = ("train", "validation")
SPELLED_SEPARATOR = "|"
VALIDATION_ROWS = 10_000
BLOCK_TOKENS = 2**19  # at most; like the two above, a part of every language's version


class Corpus(ABC):
    recipe: Json
    """All that the rows depend on."""
    reference: Reference | None
    published: str | None = None
    """ORG/NAME@COMMIT:CONFIG, if it came from the Hub."""

    @abstractmethod
    def about(self) -> dict[str, str]:
        """For a card: its `rule`, that rule's `origin`, its `differences` from it, and whose `frequencies` it has."""

    @abstractmethod
    def block_sizes(self, split: str) -> list[int]:
        """The rows in each block."""

    @abstractmethod
    def block(self, split: str, index: int) -> Rows:
        """Ids without special tokens."""

    def blocks(self, split: str) -> Iterator[Rows]:
        return (self.block(split, index) for index in range(len(self.block_sizes(split))))

    def spell(self, ids: list[int]) -> str:
        """A row for people to read: a language's integers, or a text's own pieces."""
        if self.reference and "text" in self.recipe:
            return " ".join(str(self.reference.tokenizer.id_to_token(token)) for token in ids)
        return " ".join(SPELLED_SEPARATOR if token == EOS else str(token - FIRST_ID) for token in ids)

    @property
    def title(self) -> str:
        return title_of(self.recipe)

    @property
    def vocab_size(self) -> int:
        """The embedding rows that a model needs for this corpus and its tokenizer."""
        return max(self.reference.vocab_size if self.reference else 0, self.recipe["parameters"]["vocab_size"])

    @property
    def longest(self) -> int:
        return self.recipe["parameters"]["max_length"]

    @cached_property
    def digest(self) -> str:
        """The same whether drawn or built. The recipe decides every block, so the first one vouches for the rest."""
        return digest([self.recipe, self.block("train", 0).digest])


def even_blocks(rows: int, block_rows: int) -> list[int]:
    whole, rest = divmod(rows, block_rows)
    return [block_rows] * whole + [rest] * bool(rest)


def language_under(name: Name, reference_size: int | None, defaults: Mapping[str, int]) -> Language | UserLanguage:
    """With the vocabulary of a reference of this size, if there is one."""
    language = find_language(name, {**defaults, "vocab_size": reference_size} if reference_size else defaults)
    if reference_size:
        require(
            language.vocab_size <= reference_size,
            f"vocab_size={language.vocab_size} is more than the {reference_size} tokens of the reference.",
        )
    else:
        require(
            not language.needs_reference,
            f"{language.name} needs the counts of a text. Make them with `prelingual reference`, "
            "and pass that folder as --reference, or as a study's reference.",
        )
    return language


class DrawnCorpus(Corpus):
    """A built-in language or the user's file, drawn as it is read. Each block has its own random stream."""

    def __init__(
        self,
        name: Name,
        *,
        reference: Reference | None = None,
        tokens: int | None = None,
        seed: int = 0,
        defaults: Mapping[str, int] | None = None,
    ) -> None:
        language = language_under(name, reference.vocab_size if reference else None, defaults or {})
        require(
            not (reference and language.needs_reference) or reference.has_word_pairs,
            f"{language.name} needs the text's word pairs, and this reference was published without them. Use the "
            "original reference, or ask its owner to publish again with --word-pairs, then name it without a tag.",
        )
        self.frequencies = (
            reference.frequencies.most_frequent(language.size) if reference else Frequencies.zipf(language.size)
        )
        self.language, self.reference, self.seed, self.tokens = language, reference, seed, tokens or PAPER_TOKENS
        self.recipe = {
            "name": language.name,
            "config": language.config,
            "version": language.version,
            "parameters": language.parameters,
            "tokens": self.tokens,
            "seed": seed,
            "reference": reference.digest if reference else None,
        }
        self._block_rows = BLOCK_TOKENS // language.max_length

    def about(self) -> dict[str, str]:
        language = self.language
        source = "uniform" if not language.uses_frequencies else "reference" if self.reference else "zipf"
        return {**{key: getattr(language, key) for key in ("rule", "differences", "origin")}, "frequencies": source}

    def block_sizes(self, split: str) -> list[int]:
        return even_blocks(self._rows_in(split), self._block_rows)

    def block(self, split: str, index: int) -> Rows:
        # Drawn whole and then cut, so that a smaller corpus is the start of a larger one.
        rng, lengths = self._start(split, index)
        rows = self.language.rows(rng, lengths, self.frequencies)
        rows = rows.slice(0, self._rows_in(split) - index * self._block_rows)
        return Rows(rows.ids + FIRST_ID, rows.offsets)

    def _rows_in(self, split: str) -> int:
        return self._train_rows if split == "train" else VALIDATION_ROWS

    def _start(self, split: str, index: int) -> tuple[np.random.Generator, np.ndarray]:
        rng = stream(self.seed, split, index)
        return rng, self.language.lengths(rng, self._block_rows)

    @cached_property
    def _train_rows(self) -> int:
        """Up to the row that reaches the number of tokens asked for."""
        left = self.tokens
        for index in count():
            _, lengths = self._start("train", index)
            if lengths.sum() >= left:
                break
            left -= int(lengths.sum())
        return index * self._block_rows + int(np.searchsorted(lengths.cumsum(), left)) + 1
