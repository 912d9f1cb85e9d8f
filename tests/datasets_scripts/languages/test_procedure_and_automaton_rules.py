"""The procedures, automata and grammars, each against a slow and obvious reading of its rule."""

import gzip
from collections import Counter, defaultdict
from itertools import pairwise, product
from math import exp

import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp
from support.commands import fails
from support.languages import follows, sample

from prelingual.datasets_scripts.corpora.opening import open_corpus
from prelingual.datasets_scripts.languages import lime
from prelingual.datasets_scripts.languages.cellular_automata import run_automata
from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID, SEPARATOR

SHAPES = [":paper", ",min_length=7,max_length=20", ",min_length=150,max_length=400"]


def parts(row):
    found = [[]]
    for token in row:
        if token == "|":
            found.append([])
        else:
            found[-1].append(token)
    return found


def language_of(name):
    return open_corpus(name).language


def as_integers(row):
    return [SEPARATOR if token == "|" else token for token in row]


@pytest.mark.parametrize("shape", SHAPES)
def test_stack_ends_with_what_its_operations_left(shape):
    early, late = [], []
    for operations, output in map(parts, sample(f"stack{shape}", 500)):
        stack = []
        for step, token in enumerate(operations):
            if len(stack) < 2:
                assert token
            elif step == len(operations) - 1:
                assert not token
            else:
                (early if step < 2 * len(operations) / 3 else late).append(bool(token))
            assert token not in stack and token < 100
            stack = [*stack, token] if token else stack[:-1]
        assert output == stack[::-1] and (shape != ":paper" or len(operations) == 64)
    assert follows(early, [0.25, 0.75]) and follows(late, [0.75, 0.25])


@pytest.mark.parametrize("shape", SHAPES)
def test_union_ends_with_the_distinct_tokens_of_two_lists(shape):
    rows = [parts(row) for row in sample(f"union{shape}", 500)]
    for first, second, output in rows:
        both = first + second
        assert output == [token for place, token in enumerate(both) if token not in both[:place]]
        assert len(second) - len(first) in (0, 1) and (shape != ":paper" or len(both) == 64)
    assert follows([token - 1 for first, second, _ in rows for token in first + second], [1] * 99)


@pytest.mark.parametrize("shape", SHAPES)
def test_delete_removes_only_the_first_occurrence(shape):
    rows = [parts(row) for row in sample(f"delete{shape}", 1000)]
    for tokens, [unwanted], output in rows:
        left = list(tokens)
        if unwanted in left:
            left.remove(unwanted)
        assert output == left
    chance = np.mean([1 - (98 / 99) ** len(tokens) for tokens, *_ in rows])  # the token is drawn independently
    assert follows([unwanted in tokens for tokens, [unwanted], _ in rows], [1 - chance, chance])


@pytest.mark.parametrize(("number", "width"), [(110, 16), (30, 3), (90, 64), (1, 7), (254, 33)])
def test_an_elementary_automaton_applies_its_rule_around_a_ring(number, width):
    rows = [parts(row) for row in sample(f"eca:R{number}-W{width},min_length=70,max_length=200", 200)]
    for before, after in (pair for states in rows for pair in pairwise(states)):
        windows = [4 * before[cell - 1] + 2 * before[cell] + before[(cell + 1) % width] for cell in range(width)]
        assert after == [int(f"{number:08b}"[7 - window]) for window in windows][: len(after)]
    assert follows([cell for states in rows for cell in states[0]], [1, 1])


@pytest.mark.parametrize("config", ["default", "paper"])
def test_a_neural_automaton_is_a_convolutional_network_on_a_torus(config):
    language = language_of(f"nca:{config}")
    side, states, _ = language.grid
    rules, grids = language.draw_rules(np.random.default_rng(0), 20)
    starts = torch.tensor(grids).long()
    frames = run_automata(rules, grids, 4)
    for cells, found, convolution, widening, readout in zip(starts, frames, *map(torch.tensor, rules), strict=True):
        kernel = convolution.view(3, 3, states, -1).permute(3, 2, 0, 1)
        for patches in found:
            corners = product(range(0, side, 2), repeat=2)
            digits = ["".join(map(str, cells[y : y + 2, x : x + 2].flatten().tolist())) for y, x in corners]
            assert patches.tolist() == [int(patch, states) for patch in digits]
            planes = torch.eye(states)[cells].permute(2, 0, 1)
            features = torch.conv2d(torch.nn.functional.pad(planes, (1, 1, 1, 1), "circular"), kernel)
            cells = ((features.permute(1, 2, 0) @ widening).relu() @ readout).argmax(-1)


def test_a_row_of_nca_follows_one_rule_that_compresses_poorly():
    language, determined = language_of("nca"), 0
    for row in sample("nca,min_length=132,max_length=132,vocab_size=300", 100):
        frames = np.reshape(row, (12, 11))
        assert (frames[:, 0] == 256).all() and (frames[:, -1] == 257).all()
        judged = frames[:10, 1:-1].astype(np.int32).tobytes()
        assert len(gzip.compress(judged, 9)) > 0.4 * len(judged)

        def cell(frame, y, x):
            return int(np.base_repr(frame[1 + y % 6 // 2 * 3 + x % 6 // 2], 4).zfill(4)[y % 2 * 2 + x % 2])

        becomes, expected = {}, []
        for number, (before, after) in enumerate(pairwise(frames), 1):
            known, unknown = set(becomes), set()
            for y, x in product(range(6), repeat=2):
                around = tuple(cell(before, y + dy, x + dx) for dy, dx in product((-1, 0, 1), repeat=2))
                assert becomes.setdefault(around, cell(after, y, x)) == cell(after, y, x)
                unknown |= set() if around in known else {y // 2 * 3 + x // 2}
            expected += [11 * number + 1 + patch for patch in range(9) if patch not in unknown]
        assert language.determined(row, True) == expected
        determined += len(expected)
    assert determined > 100


@pytest.mark.parametrize("config", ["default", "deduct", "abduct", "induct", "paper", "paper-induct"])
def test_limes_result_is_its_rule_with_the_case_put_in(config):
    sizes, tasks = lime.PAPER if "paper" in config else lime.SMALL, Counter()
    for listed, *three in map(parts, sample(f"lime:{config}", 600)):
        variables, operators = listed[1 : listed.index(1)], listed[listed.index(1) + 1 : listed.index(2)]
        letters = listed[listed.index(2) + 1 :]
        assert len(set(listed)) == len(listed) and (len(letters), len(operators)) == sizes[:2]
        [case] = [part for part in three if lime.COLON in part]
        [rule] = [part for part in three if part is not case and set(part) & set(variables)]
        [result] = [part for part in three if part is not case and part is not rule]
        tasks["deduct" if three[2] is result else "abduct" if three[2] is case else "induct"] += 1
        values = {}
        for variable, colon, bracket, *value, end in parts(["|" if token == lime.COMMA else token for token in case]):
            assert (colon, bracket, end) == (lime.COLON, lime.OPEN, lime.CLOSE) and set(value) <= {*letters, *operators}
            assert sizes.value[0] <= len(value) <= sizes.value[1]
            values[variable] = value
        assert set(values) == set(rule) - set(operators)
        assert sum(symbol in variables for symbol in rule) == 2 * len(variables)
        assert result == [token for symbol in rule for token in values.get(symbol, [symbol])]
    task = config.removeprefix("paper-")
    assert set(tasks) == {task} if task in lime.TASKS else min(tasks[name] for name in lime.TASKS) > 160


def test_lime_counts_an_answer_as_determined_only_if_no_other_fits():
    language, listed = language_of("lime"), [0, 10, 11, 1, 20, 2, 30, 31, 32, 33, 34, "|"]
    case = [10, 3, 4, 30, 31, 5, 6, 11, 3, 4, 32, 33, 34, 5]
    apart = [*listed, 10, 20, 11, "|", 30, 31, 20, 32, 33, 34, "|", *case]
    adjacent = [*listed, 10, 11, 20, "|", 30, 31, 32, 33, 34, 20, "|", *case]  # the 32 could be either variable's
    assert len(language.determined(as_integers(apart), True)) == len(case)
    assert language.determined(as_integers(adjacent), True) == []


@pytest.mark.parametrize("symbols", [2, 3])
def test_markov_rows_are_distributed_as_if_each_had_drawn_its_own_table(symbols):
    rng, plain = np.random.default_rng(0), []
    for _ in range(1000):
        table, row = rng.dirichlet(np.ones(symbols), symbols), [rng.integers(symbols)]
        while len(row) < 30:
            row.append(rng.choice(symbols, p=table[row[-1]]))
        plain.append(row)
    ours = sample(f"markov:K{symbols},min_length=30,max_length=30", 1000)
    for pair in [(0, 0), (1, 0)]:
        assert ks_2samp(*([Counter(pairwise(row))[pair] for row in rows] for rows in (ours, plain))).pvalue > 1e-3


@pytest.mark.parametrize(("name", "symbols"), [("markov:K3,min_length=4,max_length=4", 3), ("grammar:V3-M2-S2-L2", 3)])
def test_rows_are_as_frequent_as_the_lowest_loss_assumes(name, symbols):
    language, rows = language_of(name), Counter(map(tuple, sample(name, 20_000)))
    possible = list(product(range(symbols), repeat=4)) if "markov" in name else sorted(rows)
    chances = [exp(language.log_probability(list(row), None)) for row in possible]
    assert sum(chances) == pytest.approx(1) and follows(map(possible.index, rows.elements()), chances)


@pytest.mark.parametrize("config", ["V16-M4-S2-L5", "V5-M7-S3-L3"])
def test_every_row_of_a_grammar_has_one_parse(config):
    language, used = language_of(f"grammar:{config}"), Counter()
    owners = [
        {tuple(each): (symbol, number) for symbol, owned in enumerate(level) for number, each in enumerate(owned)}
        for level in language.tuples
    ]
    assert all(len(level) == language.symbols * language.rules for level in owners)
    for row in sample(f"grammar:{config}", 300):
        for level in reversed(owners):
            starts = range(0, len(row), language.branches)
            row, numbers = zip(*(level[tuple(row[at : at + language.branches])] for at in starts), strict=True)
            used.update(numbers)
        assert len(row) == 1
    assert follows(used.elements(), [1] * language.rules)


@pytest.mark.parametrize(("config", "most_states", "longest_walk"), [("default", 6, 15), ("paper", 12, 49)])
def test_the_walks_of_a_regular_row_share_a_small_automaton(config, most_states, longest_walk):
    first_symbols = []
    for walks in map(parts, sample(f"regular:{config}", 300)):
        assert all(1 <= len(walk) <= longest_walk and max(walk) < 18 for walk in walks)
        assert config == "default" or 10 <= len(walks) <= 19
        edges = defaultdict(set)  # walks that start alike are in the same state
        for walk in walks:
            for end in range(len(walk)):
                edges[tuple(walk[:end])].add(walk[end])
        assert max(map(len, edges.values())) <= 3 and len(set().union(*walks)) <= 3 * most_states
        first_symbols.append(len(edges[()]))
    assert config == "default" or follows([count - 1 for count in first_symbols], [1, 1, 1])


def test_regular_marks_the_symbols_that_an_earlier_visit_gave_away():
    corpus = open_corpus("regular")
    rows = corpus.block("validation", 0).slice(0, 200).to_lists()
    marked = list(zip(rows, corpus.marked_dependencies("validation", 200), strict=True))
    assert sum(len(pairs) for _, pairs in marked) > 2000
    assert all(row[source] == row[target] >= FIRST_ID for row, pairs in marked for source, target in pairs)


@pytest.mark.parametrize(
    ("language", "message"),
    [
        ("eca:R256", "R"),
        ("eca:R110-W40,min_length=8,max_length=30", "no second state"),
        ("nca:paper,vocab_size=2000", "needs 10,002 integers"),
        ("lime,max_length=50", "Raise max_length"),
        ("grammar:V4-M5-S2-L3", "too few tuples"),
        ("grammar:V4-M2-S6-L16", "the limit is"),
        ("union,vocab_size=50", "needs 100 integers"),
    ],
)
def test_sizes_that_a_rule_cannot_have_are_refused(language, message):
    assert message in fails(f"sample {language}")
