"""The `Corpus` interface, and the corpus that generates a language's rows as they are read."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import count

import numpy as np

from prelingual.datasets_scripts.config import PAPER_TOKENS
from prelingual.datasets_scripts.languages import LANGUAGES, find_language
from prelingual.datasets_scripts.languages.base import Dependencies, Language
from prelingual.datasets_scripts.languages.user import UserLanguage
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.datasets_scripts.tokenization.reference import Reference
from prelingual.datasets_scripts.tokenization.special_tokens import EOS, FIRST_ID
from prelingual.digests import digest
from prelingual.errors import require
from prelingual.model_cards.reproduce import corpus_title
from prelingual.names import Name
from prelingual.runs import Json
from prelingual.seeds import stream

SPLITS = ("train", "validation")
PRINTED_SEPARATOR = "|"
"""How the separator is printed in a row of integers."""
# The rows depend on the next two values and on the names in SPLITS. Changing any needs a new version of every language.
VALIDATION_ROWS = 10_000
BLOCK_TOKENS = 2**19  # the most tokens in a block


class Corpus(ABC):
    """A training and a validation split of rows of token ids, in blocks that can each be read on their own."""

    recipe: Json
    """Everything that the rows depend on, as JSON."""
    reference: Reference | None
    published: str | None = None
    """ORG/NAME@COMMIT:CONFIG, if the corpus was downloaded from the Hub."""
    can_draw = False
    """Whether `draw` can make new rows. A built dataset or a text has only the rows that it holds."""

    @abstractmethod
    def about(self) -> dict[str, str]:
        """Describe the corpus for its dataset card.

        The keys are `rule`, `origin` (the paper that the rule is from), `differences` (how that paper's code differs
        from the rule) and `frequencies` (where the token frequencies come from).
        """

    @abstractmethod
    def block_sizes(self, split: str) -> list[int]:
        """Return the number of rows in each block of a split."""

    @abstractmethod
    def block(self, split: str, index: int) -> Rows:
        """Return one block's rows as token ids. They have no special tokens, except for a language's separators."""

    def blocks(self, split: str) -> Iterator[Rows]:
        return (self.block(split, index) for index in range(len(self.block_sizes(split))))

    def draw(self, rng: np.random.Generator, limits: np.ndarray) -> Rows:
        """Draw a new, whole row for each limit on its length. Some go one over, since rules may need even rows."""
        raise NotImplementedError

    def marked_dependencies(self, split: str, rows: int) -> list[Dependencies]:
        """Return the (source, target) pairs that the language marks in each of a split's first rows.

        The list covers one block at most. It is empty if the language marks none, or cannot be drawn again.
        """
        recipe = self.recipe
        language_class = LANGUAGES.get(recipe["name"])
        if not language_class or "control" in recipe or language_class.version != recipe["version"]:
            return []
        language, rng = language_class(**recipe["parameters"]), stream(recipe["seed"], split, 0)
        lengths = language.lengths(rng, BLOCK_TOKENS // language.max_length)
        return language.marked(rng, lengths, frequencies_for(language.size, self.reference))[:rows]

    @property
    def can_grow(self) -> bool:
        """Whether short rows, or pieces of rows, still show the rule. If not, `--grow-rows` has no effect."""
        parts = self.recipe.get("parts", [self.recipe])
        return all(LANGUAGES[part["name"]].can_grow for part in parts if part["name"] in LANGUAGES)

    def spell(self, ids: list[int]) -> str:
        """Format a row for printing: as a language's integers or, for natural text, as its word pieces."""
        if self.reference and "text" in self.recipe:
            return " ".join(str(self.reference.tokenizer.id_to_token(token)) for token in ids)
        return " ".join(PRINTED_SEPARATOR if token == EOS else str(token - FIRST_ID) for token in ids)

    @property
    def title(self) -> str:
        return corpus_title(self.recipe)

    @property
    def vocab_size(self) -> int:
        """The size of the embedding matrix that a model needs for this corpus and its tokenizer."""
        return max(self.reference.vocab_size if self.reference else 0, self.recipe["parameters"]["vocab_size"])

    @property
    def shortest(self) -> int:
        return self.recipe["parameters"]["min_length"]

    @property
    def longest(self) -> int:
        """The maximum length of a row, before the start and end tokens are added."""
        return self.recipe["parameters"]["max_length"]

    @cached_property
    def digest(self) -> str:
        """A digest that identifies the rows, and is the same whether they are generated or read from a built dataset.

        It covers the recipe and only the first block, since the recipe determines all the others.
        """
        return digest([self.recipe, self.block("train", 0).digest])


class DrawnCorpus(Corpus):
    """The rows of a built-in language or a user's file, generated on demand. Each block has its own random stream."""

    can_draw = True

    def __init__(
        self,
        name: Name,
        *,
        reference: Reference | None = None,
        tokens: int | None = None,
        seed: int = 0,
        defaults: Mapping[str, int] | None = None,
    ) -> None:
        language = language_for_reference(name, reference.vocab_size if reference else None, defaults or {})
        require(
            not (reference and language.needs_reference) or reference.has_word_pairs,
            f"{language.name} needs the text's word pairs, and this reference was published without them. Use the "
            "original reference, or ask its owner to publish again with --word-pairs, then name it without a tag.",
        )
        self.frequencies = frequencies_for(language.size, reference)
        self.language = language
        self.reference = reference
        self.seed = seed
        self.tokens = tokens or PAPER_TOKENS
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
        if not language.uses_frequencies:
            source = "uniform"
        elif self.reference:
            source = "reference"
        else:
            source = "zipf"
        return {
            "rule": language.rule,
            "differences": language.differences,
            "origin": language.origin,
            "frequencies": source,
        }

    def block_sizes(self, split: str) -> list[int]:
        return even_blocks(self._rows_in(split), self._block_rows)

    def block(self, split: str, index: int) -> Rows:
        # The last block is drawn whole and then cut, so that a smaller corpus is a prefix of a larger one.
        rng, lengths = self._rng_and_lengths(split, index)
        rows = self.language.rows(rng, lengths, self.frequencies)
        rows = rows.slice(0, self._rows_in(split) - index * self._block_rows)
        return Rows(rows.ids + FIRST_ID, rows.offsets)

    def draw(self, rng: np.random.Generator, limits: np.ndarray) -> Rows:
        full = self.language.lengths(rng, len(limits))
        # Squeeze the usual range of lengths under the limit, keeping each length even or odd.
        lowest = np.minimum(self.shortest, limits)
        share = (full - self.shortest) / max(1, self.longest - self.shortest)
        lengths = np.minimum(full, lowest + np.round(share * (limits - lowest)).astype(int))
        lengths += (full - lengths) % 2
        rows = self.language.rows(rng, lengths, self.frequencies)
        return Rows(rows.ids + FIRST_ID, rows.offsets)

    def marked_dependencies(self, split: str, rows: int) -> list[Dependencies]:
        if not isinstance(self.language, UserLanguage):
            return super().marked_dependencies(split, rows)
        rng, lengths = self._rng_and_lengths(split, 0)
        marked = self.language.marked(rng, lengths[:rows], self.frequencies)
        return marked if any(marked) else []

    def _rows_in(self, split: str) -> int:
        return self._train_rows if split == "train" else VALIDATION_ROWS

    def _rng_and_lengths(self, split: str, index: int) -> tuple[np.random.Generator, np.ndarray]:
        rng = stream(self.seed, split, index)
        return rng, self.language.lengths(rng, self._block_rows)

    @cached_property
    def _train_rows(self) -> int:
        """The number of training rows: the fewest that hold the requested number of tokens."""
        left = self.tokens
        for index in count():
            _, lengths = self._rng_and_lengths("train", index)
            if lengths.sum() >= left:
                break
            left -= int(lengths.sum())
        return index * self._block_rows + int(np.searchsorted(lengths.cumsum(), left)) + 1


def frequencies_for(size: int, reference: Reference | None) -> Frequencies:
    """Return the frequencies of a language with this many integers: the reference's, or else the Zipf law."""
    return reference.frequencies.most_frequent(size) if reference else Frequencies.zipf(size)


def language_for_reference(
    name: Name, reference_size: int | None, defaults: Mapping[str, int]
) -> Language | UserLanguage:
    """Build the named language for a reference with this vocabulary size, or for none, and check that they fit."""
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


def even_blocks(rows: int, block_rows: int) -> list[int]:
    """Divide `rows` rows into blocks of `block_rows`, and return their sizes. The last may be smaller."""
    whole, rest = divmod(rows, block_rows)
    sizes = [block_rows] * whole
    if rest:
        sizes.append(rest)
    return sizes
