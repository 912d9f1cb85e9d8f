"""The statistics and arcs that the `inspect` command reports."""

from math import log
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.commands import read, run

import prelingual


def test_statistics_match_their_known_values_for_simple_languages():
    uniform = prelingual.inspect("uniform,vocab_size=105")
    assert (uniform.unigram_entropy, uniform.bigram_entropy) == pytest.approx((log(100), log(100)), abs=0.01)
    assert uniform.distinct_tokens == 100 and uniform.distances == {}
    pairs = prelingual.inspect("flat-parentheses:L2,vocab_size=1000000")
    assert pairs.distances == {1: 1} and 0.5 < pairs.repeat_rate < 0.62
    # At depth 1 every other token follows from the one before.
    brackets = prelingual.inspect("dyck:K8-D1")
    assert (brackets.unigram_entropy, brackets.bigram_entropy) == pytest.approx((log(16), log(8) / 2), abs=0.02)


def test_arcs_join_the_dependent_tokens():
    Path("fixed.py").write_text("def row(rng, length, tokens): return [1, 20, 3, 1, 20, 100 + rng.integers(9)]")
    assert "  ╭──────╮\n╭──────╮ │\n1 20 3 1 20 10" in run("inspect fixed.py --rows 1")


def test_arcs_follow_the_rule_for_a_built_folder_and_repeats_for_a_text(text):
    run("build procedural:reverse,min_length=7,max_length=7 --tokens 5000 --out built")
    assert prelingual.inspect("built").distances == pytest.approx({2: 1 / 3, 4: 1 / 3, 6: 1 / 3})
    assert "Repeats of a token" in run(f"inspect text:{text},vocab_size=90 --out seen")
    assert read("seen")["bigram_entropy"] < read("seen")["unigram_entropy"] - 1
    assert "Rank against frequency" in "".join(ElementTree.parse("seen/language.svg").getroot().itertext())
