"""The defining property of the Dyck, crossing, paired, copy, procedural and echo languages, in plain Python."""

from collections import Counter
from statistics import fmean

import pytest
from support.commands import read, run
from support.languages import follows, keys, random_shapes, sample, zipf

SHAPES = [(size + 100, shortest + 2, longest + 2) for size, shortest, longest in random_shapes()]
SPARSE = ",vocab_size=1000000"  # so that few tokens of a row are equal by chance


def halves(row):
    middle = row.index("|")
    return row[:middle], row[middle + 1 :]


def walk(row, kinds):
    """Yield, for each token, the brackets open before it, the positions left, and the kind that it closes, if any."""
    waiting = []
    for position, token in enumerate(row):
        yield list(waiting), len(row) - position, token - kinds if token >= kinds else None
        if token < kinds:
            waiting.append(token)
        else:
            del waiting[len(waiting) - 1 - waiting[::-1].index(token - kinds)]
    assert not waiting


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("name", "kinds", "depth"), [("dyck", 64, 16), ("dyck:K3-D2", 3, 2), ("shuffle-dyck", 64, 8)])
def test_brackets_close_within_their_depth_and_only_dyck_nests(name, kinds, depth, shape):
    rows = sample(name + keys(shape), 300)
    moves = [move for row in rows for move in walk(row, kinds)]
    assert all(shape[1] <= len(row) <= shape[2] for row in rows) and max(len(waiting) for waiting, *_ in moves) <= depth
    assert all(closed in (None, *waiting[-1:]) for waiting, _, closed in moves) == name.startswith("dyck")


@pytest.mark.parametrize(("name", "depth", "chance"), [("dyck", 16, 0.5), ("shuffle-dyck", 8, 0.51)])
def test_brackets_open_at_their_rate_and_of_any_kind(name, depth, chance):
    rows = sample(name, 4000)
    moves = [move for row in rows for move in walk(row, 64)]
    free = [closed is None for waiting, left, closed in moves if 0 < len(waiting) < min(depth, left)]
    assert fmean(free) == pytest.approx(chance, abs=0.003) and max(len(waiting) for waiting, *_ in moves) == depth
    assert follows([token for row in rows for token in row if token < 64], [1] * 64)


def test_shuffle_dyck_chooses_uniformly_among_the_open_kinds():
    moves = [move for row in sample("shuffle-dyck:K2") for move in walk(row, 2)]
    uneven = [closed for waiting, _, closed in moves if closed is not None and waiting.count(0) > waiting.count(1) > 0]
    assert follows(uneven, [1, 1])


def doubled_words(row, longest):
    ends = {0}
    for start in range(len(row)):
        if start in ends:
            ends |= {
                start + 2 * n for n in range(1, longest + 1) if row[start : start + n] == row[start + n : start + 2 * n]
            }
    return len(row) in ends


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("word", [1, 5, 16])
def test_copy_is_words_that_each_come_twice(word, shape):
    assert all(doubled_words(row, word) for row in sample(f"copy:W{word}{keys(shape)}", 100))


def test_copy_word_lengths_are_uniform():
    rare = [row for row in sample(f"copy:W4{SPARSE}") if row[0] > 1000]
    assert follows([row.index(row[0], 1) - 1 for row in rare], [1] * 4)


def spans(row):
    """List the two positions of each token that occurs exactly twice."""
    return [
        (row.index(token), position)
        for position, token in enumerate(row)
        if row.count(token) == 2 and token in row[:position]
    ]


def test_a_higher_crossing_percentage_gives_more_crossings_at_similar_distances():
    crossings, near = [], []
    for share in (0, 1, 10, 100):
        rows = sample(f"crossing:P{share}{SPARSE}", 400)
        assert all(count % 2 == 0 for row in rows for count in Counter(row).values())
        pairs = [spans(row) for row in rows]
        crossings.append(sum(a < c < b < d for row in pairs for a, b in row for c, d in row))
        near.append(fmean(b - a <= 8 for row in pairs for a, b in row))
    assert 0 == crossings[0] < crossings[1] < crossings[2] < crossings[3]
    assert near[3] == pytest.approx(near[0], abs=0.06)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", ["nesting-parentheses:paired", "flat-parentheses:L6-paired", "crossing:P50-paired"])
def test_a_paired_closing_token_is_its_opening_token_plus_one_and_comes_later(name, shape):
    for row in sample(name + keys(shape), 100):
        waiting = []
        for position, token in enumerate(row, 1):
            if token % 2 == 0:
                waiting.append(token)
            elif "nesting" in name:
                assert waiting.pop() == token - 1
            else:
                waiting.remove(token - 1)
            assert not (waiting and "flat" in name and position % 6 == 0)
        assert not waiting and max(row) < shape[0] - 5


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("config", ["set", "sort", "reverse", "identity"])
def test_a_procedural_output_is_the_procedure_applied_to_the_input(config, shape):
    make = {"set": dict.fromkeys, "sort": sorted, "reverse": reversed, "identity": list}[config]
    for row in sample(f"procedural:{config}{keys(shape)}", 100):
        inputs, outputs = halves(row)
        assert inputs and outputs == list(make(inputs)) and shape[1] <= len(row) <= shape[2]


def test_echo_repeats_3_to_24_tokens_from_exactly_to_fully_shuffled():
    rows = [halves(row) for row in sample("echo,vocab_size=55", 4000)]
    assert all(sorted(first) == sorted(second) for first, second in rows)
    assert follows([len(first) - 3 for first, _ in rows], [1] * 22)
    assert follows([token for first, _ in rows for token in first], zipf(50))
    pairs = [halves(row) for row in sample(f"echo{SPARSE},min_length=41,max_length=41")]
    kept = [fmean(a == b for a, b in zip(*pair, strict=True)) for pair in pairs]
    # A copy is exact while 20u² stays under about a third, and little is kept once it passes 5.
    assert 0.1 < kept.count(1) / len(kept) < 0.17 and 0.4 < fmean(share <= 0.2 for share in kept) < 0.65


def test_a_partial_echo_keeps_any_share_of_its_tokens():
    pairs = [halves(row) for row in sample(f"echo:partial{SPARSE},min_length=201,max_length=201", 1000)]
    kept = sorted(fmean(token in second for token in first if token > 1000) for first, second in pairs)
    assert kept[100::200] == pytest.approx([0.1, 0.3, 0.5, 0.7, 0.9], abs=0.05)


def test_a_preset_sets_echos_vocabulary_but_not_its_lengths():
    run("pretrain --language echo --steps 0 --out out")
    shape = read("out", "run.json")["recipe"]["corpus"]["parameters"]
    assert (shape["vocab_size"], shape["min_length"], shape["max_length"]) == (2000, 7, 49)
