"""The defining property of each of Chiang and Lee's languages, checked in plain Python."""

from collections import Counter
from itertools import pairwise
from math import log
from pathlib import Path

import pytest
from scipy.stats import chisquare
from support.commands import run
from support.languages import follows, keys, random_shapes, sample, zipf

from prelingual.datasets_scripts.corpora.opening import open_corpus


def blocks(row, size):
    return [row[start : start + size] for start in range(0, len(row), size)]


@pytest.mark.parametrize("name", ["uniform", "unigram", "flat-parentheses", "nesting-parentheses", "shuffle"])
def test_rows_have_the_papers_lengths_and_vocabulary(name):
    rows = sample(name)
    assert {len(row) for row in rows} == set(range(100, 125, 2 if "parentheses" in name else 1))
    assert min(map(min, rows)) >= 0 and 29_000 < max(map(max, rows)) < 29_995


@pytest.mark.parametrize(("name", "weights"), [("uniform", [1] * 12), ("unigram", zipf(12))])
def test_tokens_are_independent_draws(name, weights):
    neighbours = [12 * row[i] + row[i + 1] for row in sample(f"{name},vocab_size=17") for i in range(0, 100, 2)]
    assert follows(neighbours, [first * second for first in weights for second in weights])


def test_bigram_follows_the_counts_and_falls_back_on_unigrams():
    # a: 5, b: 4, c: 3. Nothing ever follows c.
    Path("text.txt").write_text("a b a b c\na a b c\nb a c\n")
    run("reference --corpus text.txt --out reference")
    rows = sample("bigram", flags="--reference reference")
    steps = [pair for row in rows for pair in pairwise(row)]
    assert follows([row[0] for row in rows], [5, 4, 3])
    assert follows([after for before, after in steps if before == 0], [1, 3, 1])
    assert follows([{0: 0, 2: 1}[after] for before, after in steps if before == 1], [2, 2])
    assert follows([after for before, after in steps if before == 2], [5, 4, 3])


@pytest.mark.parametrize("size", [2, 4, 6, 10, 128])
@pytest.mark.parametrize("shape", list(random_shapes()))
def test_flat_blocks_hold_every_token_an_even_number_of_times(size, shape):
    for row in sample(f"flat-parentheses:L{size}{keys(shape)}", 100):
        assert shape[1] <= len(row) <= shape[2]
        assert all(count % 2 == 0 for block in blocks(row, size) for count in Counter(block).values())


def test_flat_pairs_are_unigram_tokens_at_random_positions():
    whole = [block for row in sample("flat-parentheses:L6") for block in blocks(row, 6) if len(set(block)) == 3]
    assert follows([block.index(block[0], 1) - 1 for block in whole], [1] * 5)
    assert follows([token for row in sample("flat-parentheses:L2,vocab_size=55") for token in row[::2]], zipf(50))


def read_stack(row):
    """Return (depth before, positions left, whether it pushed) for each token, and the stack at the end."""
    stack, moves = [], []
    for position, token in enumerate(row):
        pushes = not stack or stack[-1] != token
        moves.append((len(stack), len(row) - position, pushes))
        stack = [*stack, token] if pushes else stack[:-1]
    return moves, stack


@pytest.mark.parametrize("shape", list(random_shapes()))
def test_nesting_rows_close_every_pair_in_order(shape):
    for row in sample(f"nesting-parentheses{keys(shape)}", 200):
        assert shape[1] <= len(row) <= shape[2] and read_stack(row)[1] == []


def test_nesting_pushes_four_times_in_ten():
    # A token pushed onto an equal token looks like a pop. A reference of 5,000 equally common tokens makes that rare.
    Path("text.txt").write_text(" ".join(chr(0x4E00 + index) for index in range(5000)), encoding="utf-8")
    run("reference --corpus text.txt --out reference")
    moves = [
        move for row in sample("nesting-parentheses", flags="--reference reference") for move in read_stack(row)[0]
    ]
    free = [pushes for depth, left, pushes in moves if 0 < depth < left]
    assert sum(free) / len(free) == pytest.approx(0.4, abs=0.004)
    assert follows([row[0] for row in sample("nesting-parentheses,vocab_size=25")], zipf(20))


@pytest.mark.parametrize("config", ["N4", "N6-unigram", "N7", "N64", "N64-unigram"])
@pytest.mark.parametrize("shape", list(random_shapes()))
def test_shuffle_blocks_are_consecutive_integers_inside_the_vocabulary(config, shape):
    size = int(config[1:].partition("-")[0])
    for row in sample(f"shuffle:{config}{keys(shape)}", 100):
        assert shape[1] <= len(row) <= shape[2] and min(row) >= 0 and max(row) < shape[0] - 5
        for block in blocks(row, size):
            assert len(set(block)) == len(block) and max(block) - min(block) < size


@pytest.mark.parametrize(("config", "weights"), [("N4", [1] * 17), ("N4-unigram", zipf(17))])
def test_shuffle_starts_and_orders_have_their_distributions(config, weights):
    whole = [block for row in sample(f"shuffle:{config},vocab_size=25") for block in blocks(row, 4) if len(block) == 4]
    assert follows(map(min, whole), weights)
    orders = Counter(tuple(token - min(block) for token in block) for block in whole)
    assert len(orders) == 24 and chisquare(list(orders.values())).pvalue > 1e-4


def test_splits_and_neighbouring_seeds_share_no_row():
    corpora = [open_corpus("nesting-parentheses", tokens=10**6, seed=seed) for seed in (0, 1, 2)]
    parts = [block for corpus in corpora for split in ("train", "validation") for block in corpus.blocks(split)]
    rows = [tuple(row) for block in parts for row in block.to_lists()]
    assert len(set(rows)) == len(rows) > 50_000


def test_the_zipf_law_fits_the_papers_english(real_data):
    lines = (real_data / "chiang-lee/english_unigram.tsv").read_text(encoding="utf-8").split("\n")
    cells = [line.rpartition("\t")[2] for line in lines]
    counts = sorted((int(cell) for cell in cells if cell.isdecimal()), reverse=True)[:29_995]
    drawn = Counter(token for row in sample("unigram", 20_000) for token in row)
    # By octaves of rank, since the sample is too small to count each rare token.
    octaves = [range(2**power - 1, min(2 ** (power + 1) - 1, len(counts))) for power in range(15)]
    english = [sum(counts[rank] for rank in octave) / sum(counts) for octave in octaves]
    ours = [sum(drawn[rank] for rank in octave) / drawn.total() for octave in octaves]
    assert sum(p * log(p / q) for p, q in zip(english, ours, strict=True)) < 0.05
