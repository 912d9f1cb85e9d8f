"""Finding rows that give away each other's labels, and keeping them on the same side of a split.

Such rows are called relatives. They are copies of a row, a pair and its mirror (the same texts, swapped), and a text
and its phrases (rows that occur inside it). Texts are compared word by word, ignoring case, spacing and Unicode form.
Two pairs that share only one of their texts are not relatives.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise

import numpy as np
lazy from scipy.sparse import coo_array, csgraph

from prelingual.datasets_scripts.readers.labels import normalize_text
from prelingual.datasets_scripts.readers.words import words_to_compare
from prelingual.datasets_scripts.rows import offsets_of
from prelingual.datasets_scripts.tasks.examples import Examples, Holdout
from prelingual.errors import require
from prelingual.runs import Json

HASH_BASE = 0x9E3779B97F4A7C15  # odd, so that it has an inverse modulo 2**64
UNSPACED_SCRIPTS = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese, where each character counts as a word


@dataclass(frozen=True, eq=False)
class Relatives:
    """Which rows are copies or phrases of which. In every array, a set of copies is represented by its first row."""

    first_copy: np.ndarray
    """For each row, the first row that equals it or its mirror. That may be the row itself."""
    inner: np.ndarray
    outer: np.ndarray
    """Row `inner[i]` is a phrase of the longer row `outer[i]`."""
    lengths: np.ndarray
    """Each row's number of words, or zeros if phrases were not looked for."""

    @property
    def covers_most(self) -> np.ndarray:
        """Whether `inner[i]` has more than half of the words of `outer[i]`."""
        return 2 * self.lengths[self.inner] > self.lengths[self.outer]


def keep_relatives_together(
    examples: Examples, initial: Holdout, share: float, phrases: bool, sampled_from: Examples | None = None
) -> np.ndarray:
    """Adjust a choice of held-out rows so that no relatives are separated, and return it as a mask.

    If `initial` separates no relatives, it is returned unchanged. Otherwise whole families (a row with its copies and
    phrases) are held out, in the order of its ranks, until they fill the share. A common phrase such as "the film"
    would join most sentences into one family. Instead it belongs to many families, and is held out only if they all
    are.

    If `examples` is a sample, `sampled_from` is the full set. It keeps a sentence's phrases together even if the sample
    lacks the sentence itself.
    """
    parts = [examples, sampled_from] if sampled_from else [examples]
    families = _Families(find_relatives(parts, phrases), len(examples))
    if np.array_equal(~families.highest(~initial.held), initial.held):
        return initial.held

    wanted = max(round(share * len(examples)), 2)
    ranks = np.argsort(np.argsort(initial.ranks, kind="stable"))
    never = len(ranks)  # a rank above all others, for families that are too large to hold out
    too_large = np.bincount(families.highest(ranks), minlength=never)[ranks] > wanted
    family_ranks = families.highest(np.where(too_large, never, ranks))
    held = family_ranks <= min(np.sort(family_ranks)[wanted - 1], never - 1)
    require(
        max(wanted / 2, 2) <= held.sum() < len(examples),
        f"A share of {share} of {len(examples):,} training rows cannot be held out to score: too many of them are "
        "copies, mirrors or phrases of each other, which must stay on one side. Use more distinct rows.",
    )
    return held


def overlap(train: Examples, splits: Mapping[str, Examples], phrases: bool) -> dict[str, float]:
    """For each split, the share of its labelled rows that have a relative among the training rows.

    Nearly every sentence contains some short phrase. So a training row inside a scored one counts only if it makes up
    most of it, and is not a phrase of another training row.
    """
    relatives = find_relatives([train, *splits.values()], phrases)
    count = len(relatives.first_copy)
    trained = np.arange(count) < len(train)  # these come first, so a copy's `first_copy` is a training row
    inside_trained = np.bincount(relatives.inner[trained[relatives.outer]], minlength=count) > 0
    related = trained | inside_trained
    related[relatives.outer[relatives.covers_most & (trained & ~inside_trained)[relatives.inner]]] = True

    ends = np.cumsum([len(train), *map(len, splits.values())])
    by_split = np.split(related[relatives.first_copy], ends[:-1])[1:]
    return {
        name: float(rows[labelled].mean())
        for (name, examples), rows in zip(splits.items(), by_split, strict=True)
        if (labelled := ~np.isnan(examples.labels)).any()
    }


def overlap_notes(result: Json) -> list[str]:
    """Return a line to print for each split that overlaps the training rows. Older results do not record overlap."""
    notes = []
    for split, share in result.get("overlap", {}).items():
        if share:
            amount = f"{share:.1%}" if share >= 0.001 else "Under 0.1%"
            notes.append(
                f"{amount} of the {split} rows have a relative among the training rows: "
                "a copy, a mirrored pair, or a text and its phrase."
            )
    return notes


def find_relatives(parts: Sequence[Examples], phrases: bool) -> Relatives:
    """Find the relatives among the rows of all the parts, which are numbered consecutively.

    With `phrases`, also find rows that occur inside other rows. That requires rows of a single text.

    Rows are compared by 64-bit hashes. Python salts those anew in each process, so no order may depend on them.
    """
    keys = np.fromiter(chain.from_iterable(map(_row_hashes, parts)), np.int64)
    _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
    if not phrases:
        return Relatives(firsts[copies], np.zeros(0, int), np.zeros(0, int), np.zeros(len(keys), int))
    texts = [text for part in parts for (text,) in part.texts]
    lengths: list[int] = []

    def hashed_words(row: int) -> Iterator[int]:
        words = _words(texts[row])
        lengths.append(len(words))
        return map(hash, words)

    words = np.fromiter(chain.from_iterable(map(hashed_words, firsts)), np.int64).view(np.uint64)
    sizes = np.array(lengths)
    inner, outer = _containments(words, sizes)
    return Relatives(firsts[copies], firsts[inner], firsts[outer], sizes[copies])


class _Families:
    """The families of the first `count` rows. A family is a row that lies inside no other, its copies and its phrases.

    Two families are one if they share a phrase that makes up most of the sentence of each.
    """

    def __init__(self, relatives: Relatives, count: int) -> None:
        total = len(relatives.first_copy)
        is_whole = np.bincount(relatives.inner, minlength=total) == 0
        in_whole = is_whole[relatives.outer]
        phrases, wholes = relatives.inner[in_whole], relatives.outer[in_whole]
        joins = relatives.covers_most[in_whole]
        graph = coo_array((np.ones(joins.sum()), (phrases[joins], wholes[joins])), (total, total))
        _, family_of = csgraph.connected_components(graph, directed=False)

        # One entry for each row and each family that it belongs to.
        rows = np.concatenate([np.flatnonzero(is_whole), phrases])
        families = family_of[np.concatenate([np.flatnonzero(is_whole), wholes])]
        self._rows, families = rows[rows < count], families[rows < count]
        longest_first = np.lexsort([self._rows, -relatives.lengths[self._rows]])
        _, firsts, numbers = np.unique(families[longest_first], return_index=True, return_inverse=True)
        self._rows = self._rows[longest_first]
        self._representatives = self._rows[firsts][numbers]
        self._first_copy = relatives.first_copy[:count]

    def highest(self, values: np.ndarray) -> np.ndarray:
        """Give each family the value of its longest row, and return for each row the highest value of its families."""
        spread = np.zeros_like(values)
        np.maximum.at(spread, self._rows, values[self._representatives])
        return spread[self._first_copy]


def _row_hashes(examples: Examples) -> Iterator[int]:
    """Hash each row so that copies and mirrored pairs get the same hash."""
    if examples.symbols is not None:
        ids = examples.symbols.ids.astype(np.uint8, copy=False)
        return (hash(ids[start:stop].tobytes()) for start, stop in pairwise(examples.symbols.offsets.tolist()))
    return (hash("\t".join(sorted([" ".join(_words(text)) for text in row]))) for row in examples.texts)


def _words(text: str) -> list[str]:
    return words_to_compare(" ".join(_single_character_words().split(normalize_text(text))))


@cache
def _single_character_words() -> re.Pattern[str]:
    """Match the characters that count as words on their own: punctuation, symbols and unspaced scripts.

    The usual pattern for non-word characters would also cut Kannada and Hindi words at their vowel signs.
    """
    marks = "".join(mark for mark in map(chr, range(0x10000)) if unicodedata.category(mark)[0] in "PS")
    return re.compile(f"([{re.escape(marks)}{UNSPACED_SCRIPTS}])")


def _containments(words: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find every (inner, outer) such that row `inner` occurs inside the longer row `outer`.

    `words` holds the word hashes of distinct rows, end to end. This is a Rabin-Karp search, with one pass for each
    length that a row has. A position is dropped as soon as the words from there on are not the start of any row, which
    in natural text takes two or three words.
    """
    offsets = offsets_of(lengths)
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(words * _powers(HASH_BASE, len(words)))])
    shifts = _powers(pow(HASH_BASE, -1, 2**64), len(words))

    def hashes(starts: np.ndarray, length: int) -> np.ndarray:
        return (sums[starts + length] - sums[starts]) * shifts[starts]

    rows = np.arange(len(lengths))
    positions, owners = np.arange(len(words)), np.repeat(rows, lengths)
    found = [np.zeros(0, int)]
    for length in np.unique(lengths[lengths > 0]):
        fits = (positions + length <= offsets[owners + 1]) & (lengths[owners] > length)
        positions, owners, rows = positions[fits], owners[fits], rows[lengths[rows] >= length]
        # Among rows with the same prefix, the one that ends here sorts first, so the search finds it.
        starts = hashes(offsets[rows], length)
        order = np.lexsort([lengths[rows], starts])
        starts, sought = starts[order], hashes(positions, length)
        at = np.searchsorted(starts, sought).clip(max=len(rows) - 1)
        goes_on = starts[at] == sought
        positions, owners, matched = positions[goes_on], owners[goes_on], rows[order[at[goes_on]]]
        ends = lengths[matched] == length
        found.append(np.unique(matched[ends] * len(lengths) + owners[ends]))
    return np.divmod(np.concatenate(found), len(lengths))


def _powers(base: int, count: int) -> np.ndarray:
    return np.cumprod(np.full(count, base, np.uint64))
