"""What each language says of its own rows, checked against many rows drawn from a tiny vocabulary."""

from collections import Counter, defaultdict
from itertools import combinations, product
from math import comb, exp, factorial, prod

import numpy as np
import pytest
from scipy.sparse import csr_array

from prelingual.datasets_scripts.languages import find_language
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.names import parse_name

BIGRAMS = [[1, 5, 0, 2, 0], [3, 0, 1, 0, 1], [0, 0, 0, 0, 0], [0, 2, 2, 1, 0], [4, 0, 0, 0, 0]]  # 2 has no successor
FREQUENCIES = Frequencies(np.array([8, 5, 3, 2, 2]), csr_array(np.array(BIGRAMS)))
DRAWN = 100_000

ANY_HIDDEN = [
    *((name, 4) for name in ("uniform", "unigram")),
    ("bigram", 5),
    *((f"shuffle:{config}", 5) for config in ("N3", "N3-unigram", "N5")),
    *((f"flat-parentheses:{config}", 6) for config in ("L4", "L128")),
]
NONE_HIDDEN = [
    *((name, 6) for name in ("dyck:K2-D2", "dyck:K1", "shuffle-dyck:K2-D2", "shuffle-dyck:K2")),
    ("nesting-parentheses:paired", 6),
    *((f"procedural:{config}", 5) for config in ("sort", "reverse", "identity")),
]


def draw(name, length, frequencies=FREQUENCIES, count=DRAWN):
    language = find_language(parse_name(name), {"vocab_size": len(frequencies.unigrams) + 5})
    rows = language.draw(np.random.default_rng(0), np.full(count, length), frequencies).reshape(count, length)
    return language, Counter(map(tuple, rows.tolist()))


def hide(row, positions):
    return tuple(None if position in positions else token for position, token in enumerate(row))


def assert_as_often_as_drawn(language, rows, hidden):
    seen = Counter()
    for row, count in rows.items():
        seen[hide(row, hidden)] += count
    expected = DRAWN * np.exp([language.log_probability(row, FREQUENCIES) for row in seen])
    assert 0.999 < expected.sum() / DRAWN < 1 + 1e-9
    assert np.all(np.abs(list(seen.values()) - expected) < 5 * np.sqrt(expected) + 2)


@pytest.mark.parametrize(("name", "length"), ANY_HIDDEN)
def test_visible_tokens_have_the_probability_with_which_they_are_drawn(name, length):
    language, rows = draw(name, length)
    for count in range(length + 1):
        for hidden in combinations(range(length), count):
            assert_as_often_as_drawn(language, rows, hidden)


@pytest.mark.parametrize(("name", "length"), NONE_HIDDEN)
def test_whole_rows_have_the_probability_with_which_they_are_drawn(name, length):
    language, rows = draw(name, length)
    assert_as_often_as_drawn(language, rows, ())
    assert language.log_probability(hide(next(iter(rows)), [1]), FREQUENCIES) is None


@pytest.mark.parametrize(("name", "length"), ANY_HIDDEN)
def test_a_token_depends_only_on_its_context(name, length):
    language, rows = draw(name, length, count=10)
    for row, hidden in product(rows, combinations(range(length), 3)):
        for position in hidden:
            before, after = hide(row, hidden), hide(row, set(hidden) - {position})
            whole, part = (
                language.log_probability(after[span], FREQUENCIES) - language.log_probability(before[span], FREQUENCIES)
                for span in (slice(None), language.context_of(before, position))
            )
            assert part == pytest.approx(whole)


def test_a_long_flat_block_has_the_probability_of_all_its_completions():
    frequencies, size = Frequencies(np.array([3, 1])), 512
    language, rows = draw(f"flat-parentheses:L{size}", size, frequencies, 1)
    row = hide(next(iter(rows)), range(70))

    def of_block(zeros):
        pairs = zeros // 2, (size - zeros) // 2
        ways = factorial(size // 2) * prod(factorial(2 * count) // factorial(count) for count in pairs)
        return ways * 3 ** pairs[0] / (factorial(size) * 4 ** (size // 2))

    completions = (comb(70, more) * of_block(row.count(0) + more) for more in range(row.count(0) % 2, 71, 2))
    assert exp(language.log_probability(row, frequencies)) / sum(completions) == pytest.approx(1)


@pytest.mark.parametrize(
    "name", ["nesting-parentheses", "flat-parentheses:L4-paired", "crossing", "copy", "echo", "procedural:set"]
)
def test_other_languages_give_no_probability(name):
    language, rows = draw(name, 7 if name.startswith(("echo", "procedural")) else 6, count=1)
    assert language.log_probability(next(iter(rows)), FREQUENCIES) is None


BOTH_OBJECTIVES = [
    *((name, 6) for name in ("flat-parentheses:L4", "flat-parentheses:L4-paired", "crossing:P0", "copy:W1", "copy:W3")),
    *((name, 6) for name in ("nesting-parentheses", "nesting-parentheses:paired", "dyck:K2")),
    *((name, 5) for name in ("shuffle:N3", "shuffle:N4-unigram")),
    *((f"procedural:{config}", 7) for config in ("set", "sort", "reverse", "identity")),
]
ONLY_MASKED = [("crossing", 6), ("shuffle-dyck:K2", 6), ("dyck:K1", 6), ("flat-parentheses:L8", 6), ("echo", 7)]
NEITHER = [("uniform", 4), ("unigram", 4), ("bigram", 4), ("echo:partial", 7), ("shuffle:N2", 4), ("shuffle:N5", 4)]


def best_accuracy(name, length, causal, frequencies=FREQUENCIES):
    """The accuracy at determined tokens of the likeliest token in each context, or None if there are none."""
    language, rows = draw(name, length, frequencies)
    tokens, scored = defaultdict(Counter), []
    for row, count in rows.items():
        contexts = [row[:position] if causal else hide(row, [position]) for position in range(length)]
        for context, token in zip(contexts, row, strict=True):
            tokens[context][token] += count
        scored += [(contexts[position], row[position], count) for position in language.determined(list(row), causal)]
    right = sum(count for context, token, count in scored if tokens[context].most_common(1)[0][0] == token)
    return right / sum(count for *_, count in scored) if scored else None


@pytest.mark.parametrize(("name", "length"), BOTH_OBJECTIVES + ONLY_MASKED)
def test_the_rest_of_its_row_leaves_one_choice_for_a_determined_token(name, length):
    assert best_accuracy(name, length, causal=False) == 1


@pytest.mark.parametrize(("name", "length"), BOTH_OBJECTIVES)
def test_a_determined_token_is_the_likeliest_after_the_earlier_ones(name, length):
    # With only five tokens, chance repeats often make a row ambiguous.
    assert best_accuracy(name, length, causal=True) > 0.95


@pytest.mark.parametrize(
    ("name", "length", "causal"),
    [(*each, True) for each in ONLY_MASKED + NEITHER] + [(*each, False) for each in NEITHER],
)
def test_some_rules_determine_no_token(name, length, causal):
    language, rows = draw(name, length, count=50)
    assert not any(language.determined(list(row), causal) for row in rows)
