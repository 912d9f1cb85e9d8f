"""Rows that give away each other's labels, and how a split keeps them on one side.

Relatives are copies of a row, a pair and its mirror, and a text and its phrases. Texts are compared word by word,
ignoring case, spacing and Unicode form. Two pairs that share only one of their texts are not relatives.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise

import numpy as np

from prelingual.datasets_scripts.examples import Draw, Examples
from prelingual.datasets_scripts.labels import plain
from prelingual.datasets_scripts.rows import offsets_of
from prelingual.errors import require
from prelingual.runs import Json

HASH_BASE = 0x9E3779B97F4A7C15  # odd, so that it has an inverse modulo 2**64
UNSPACED_SCRIPTS = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese, where each character counts as a word


@dataclass(frozen=True, eq=False)
class Relatives:
    """Each array of row numbers names a set of copies by the first of them."""

    first_copy: np.ndarray
    """For each row, the first row that equals it or its mirror. That may be the row itself."""
    inner: np.ndarray
    outer: np.ndarray
    """Row `inner[i]` is a phrase of the longer row `outer[i]`."""
    covers_most: np.ndarray
    """Whether `inner[i]` has more than half of the words of `outer[i]`."""


def keep_together(examples: Examples, draw: Draw, share: float, phrases: bool = True) -> np.ndarray:
    """Which rows to hold out. If the draw parts no relatives, they are exactly the rows that it drew.

    Otherwise whole families are held out, in the draw's order of their first rows, until they fill the share.
    A common phrase such as "the film" would join most sentences into one family. So phrases join none, and a phrase
    is held out only if every row that contains it is.
    """
    relatives = find_relatives([examples], phrases)
    families = _Families(relatives)
    if np.array_equal(~families.latest(~draw.held), draw.held):
        return draw.held

    wanted = max(round(share * len(examples)), 2)
    ranks = np.argsort(np.argsort(draw.ranks, kind="stable"))
    never = len(ranks)
    too_large = np.bincount(families.latest(ranks), minlength=never)[ranks] > wanted
    turns = families.latest(np.where(too_large, never, ranks))
    held = turns <= min(np.sort(turns)[wanted - 1], never - 1)
    require(
        max(wanted / 2, 2) <= held.sum() < len(examples),
        f"A share of {share} of {len(examples):,} training rows cannot be held out to score: too many of them are "
        "copies, mirrors or phrases of each other, which must stay on one side. Use more distinct rows.",
    )
    return held


class _Families:
    """A family is a row that lies inside no other, with its copies and with its variants.

    Two such rows are variants if they share a phrase that is a row too and makes up most of each.
    """

    def __init__(self, relatives: Relatives) -> None:
        from scipy.sparse import coo_array, csgraph

        count = len(relatives.first_copy)
        self._first_copy = relatives.first_copy
        self._is_phrase = np.bincount(relatives.inner, minlength=count) > 0
        whole = ~self._is_phrase[relatives.outer]
        self._phrases, self._wholes = relatives.inner[whole], relatives.outer[whole]

        joins = relatives.covers_most[whole]
        graph = coo_array((np.ones(joins.sum()), (self._phrases[joins], self._wholes[joins])), (count, count))
        _, family = csgraph.connected_components(graph, directed=False)
        first = np.full(count, count)
        np.minimum.at(first, family[~self._is_phrase], np.flatnonzero(~self._is_phrase))
        self._first_of_family = np.where(self._is_phrase, np.arange(count), first[family])

    def latest(self, values: np.ndarray) -> np.ndarray:
        """Give each row the value of its family's first row, and each phrase the highest among the rows around it."""
        spread = values[self._first_of_family]
        spread[self._is_phrase] = 0
        np.maximum.at(spread, self._phrases, spread[self._wholes])
        return spread[self._first_copy]


def overlap(train: Examples, splits: Mapping[str, Examples]) -> dict[str, float]:
    """For each split, the share of its labelled rows that have a relative among the training rows.

    Nearly every sentence contains some short phrase. So a training row inside a scored one counts only if it makes up
    most of it, and is not a phrase of another training row.
    """
    relatives = find_relatives([train, *splits.values()])
    count = len(relatives.first_copy)
    trained = np.arange(count) < len(train)  # these come first, so any copy of one is named by a training row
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
    """A line for each split of a result that overlaps the training rows. Older results do not record it."""
    return [
        f"{f'{share:.1%}' if share >= 0.001 else 'Under 0.1%'} of the {split} rows have a relative among the training "
        "rows: a copy, a mirrored pair, or a text and its phrase."
        for split, share in result.get("overlap", {}).items()
        if share
    ]


def find_relatives(parts: Sequence[Examples], phrases: bool = True) -> Relatives:
    """Among the rows of all the parts, numbered one after another. Only single texts have phrases.

    Rows are compared by 64-bit hashes. Python salts those anew in each process, so no order may depend on them.
    """
    keys = np.fromiter(chain.from_iterable(map(_row_hashes, parts)), np.int64)
    _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
    texts = [row for part in parts for row in part.texts]
    if not (phrases and texts and len(texts[0]) == 1):
        return Relatives(firsts[copies], np.zeros(0, int), np.zeros(0, int), np.zeros(0, bool))
    lengths: list[int] = []

    def hashed_words(row: int) -> Iterator[int]:
        words = _words(texts[row][0])
        lengths.append(len(words))
        return map(hash, words)

    words = np.fromiter(chain.from_iterable(map(hashed_words, firsts)), np.int64).view(np.uint64)
    sizes = np.array(lengths)
    inner, outer = _containments(words, sizes)
    return Relatives(firsts[copies], firsts[inner], firsts[outer], 2 * sizes[inner] > sizes[outer])


def _row_hashes(examples: Examples) -> Iterator[int]:
    if examples.symbols is not None:
        ids = examples.symbols.ids.astype(np.uint8, copy=False)
        return (hash(ids[start:stop].tobytes()) for start, stop in pairwise(examples.symbols.offsets.tolist()))
    return (hash("\t".join(sorted([" ".join(_words(text)) for text in row]))) for row in examples.texts)


def _words(text: str) -> list[str]:
    return " ".join(_set_apart().split(plain(text))).split()


@cache
def _set_apart() -> re.Pattern[str]:
    """Punctuation and symbols. `\\W` would also cut Kannada and Hindi words at their vowel signs."""
    marks = "".join(mark for mark in map(chr, range(0x10000)) if unicodedata.category(mark)[0] in "PS")
    return re.compile(f"([{re.escape(marks)}{UNSPACED_SCRIPTS}])")


def _containments(words: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every (inner, outer) such that one row occurs in a longer one. `words` holds distinct rows end to end.

    This is Rabin and Karp's search, with one pass for each length that a row has. A position drops out as soon as the
    words from there on are the start of no row, which in natural text takes two or three words.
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
        # Where rows start alike, the one that ends here sorts first, so that it is the one found.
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
