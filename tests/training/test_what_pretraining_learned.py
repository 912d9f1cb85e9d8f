"""Pre-training's verdict on what the model learned."""

import json
from pathlib import Path

import pytest
from huggingface_hub import ModelCard
from support.commands import SMALL, read, run

from prelingual.datasets_scripts.corpora.opening import open_corpus
from prelingual.evaluation.analyses.rule_learning import LEVELS, missed_its_rule, what_was_learned

BY_POSITION = """
def row(rng, length, tokens):
    return [4 * position + int(rng.integers(4)) for position in range(8)]
"""
ONE_TOKEN_A_ROW = """
def row(rng, length, tokens):
    return tokens.draw(1) * length
"""


def pretrain(language, flags, length=8, out="model"):
    """The printed summary, the validation scores and the verdict."""
    sizes = f"vocab_size=40,min_length={length},max_length={length}"
    summary = run(f"pretrain --language {language},{sizes} --tokens 50000 --batch-size 24 {flags} --out {out}")
    return summary, read(out)["metrics"]["validation"], read(out)["learned"]


def card():
    return Path("model/README.md").read_text()


@pytest.mark.parametrize(("objective", "steps"), [("mlm", 400), ("causal", 150)])
def test_a_model_that_needs_its_rows_in_order_learned_order(objective, steps):
    summary, scores, learned = pretrain("flat-parentheses:L2", f"--steps {steps} --objective {objective}")
    assert learned == "order" and min(scores["shuffled_loss"], scores["unigram_entropy"]) > scores["masked_loss"] + 1
    assert "learned order" in summary and "learned order" in card() and "missed" not in summary
    assert f"{scores['shuffled_loss']:.2f}" in summary and f"{scores['shuffled_loss']:.3f}" in card()


@pytest.mark.parametrize("objective", ["mlm", "causal"])
@pytest.mark.slow
def test_repeats_beat_the_entropy_and_are_not_order(objective):
    summary, scores, learned = pretrain("nesting-parentheses,control=shuffled", f"--steps 300 --objective {objective}")
    assert scores["masked_loss"] < 0.95 * scores["unigram_entropy"]
    assert learned == "repeats" and "but not order" in summary and "missed" not in summary

    # Nested rows bring matching tokens closer, which helps a causal model even if it ignores order.
    summary, _, learned = pretrain("nesting-parentheses", "--from model --steps 1 --lr 1e-9", out="nested")
    assert learned == "repeats" and "missed the rule" in summary and "more --steps" in summary
    assert "missed the rule" in Path("nested/README.md").read_text()


@pytest.mark.parametrize(
    ("language", "objective", "length"),
    [("unigram", "mlm", 8), ("uniform", "causal", 8), ("echo,control=unigram", "causal", 5)],
)
def test_independent_tokens_teach_only_frequencies(language, objective, length):
    summary, scores, learned = pretrain(language, f"--steps 60 --preset tiny --objective {objective}", length)
    assert learned == "frequencies" and "missed" not in summary
    assert scores["masked_loss"] == pytest.approx(scores["unigram_entropy"], abs=0.1)


@pytest.mark.parametrize("objective", ["mlm", "causal"])
def test_positions_alone_are_no_rule(objective):
    Path("mine.py").write_text(BY_POSITION)
    # Only a model with position embeddings can predict from position alone. With long rows, fewer are drawn.
    _, scores, learned = pretrain("mine.py", f"--steps 60 --preset tiny --objective {objective}", length=120)
    assert scores["masked_loss"] < scores["unigram_entropy"] - 1
    assert learned == "frequencies"


def test_an_untrained_model_learned_nothing_even_where_chance_is_the_entropy():
    summary, result = run("pretrain --language uniform,max_length=8 --steps 0 --out model"), read("model")
    scores = result["metrics"]["validation"]
    assert scores["masked_loss"] < 1.05 * scores["unigram_entropy"]
    assert result["learned"] == "nothing" and "not learned even" in summary


def test_the_entropy_is_not_lowered_by_a_few_validation_rows():
    """Ten rows of 8 tokens have an entropy of at most ln 80 = 4.4 by their own counts, and 500 words have 6.2."""
    words = [f"w{number * 7919 % 500}" for number in range(1640)]
    Path("words.txt").write_text(" ".join(words))
    run("pretrain --language text:words.txt,min_length=8,max_length=8 --steps 0 --out model")
    assert read("model")["metrics"]["validation"]["unigram_entropy"] > 6


@pytest.mark.parametrize(
    ("language", "enough"),
    [
        *((name, "order") for name in ("nesting-parentheses", "crossing", "dyck", "copy", "procedural:sort")),
        *((name, "order") for name in ("flat-parentheses:L4", "shuffle:N8", "echo+dyck", "text:{text}")),
        ("flat-parentheses:L64,min_length=100,max_length=124", "order"),
        *((name, "repeats") for name in ("flat-parentheses:L64", "shuffle:N64", "echo", "shuffle-dyck", "mine.py")),
        ("echo+dyck,control=shuffled", "repeats"),
        *((name, "nothing") for name in ("uniform", "unigram", "shuffle:N1", "dyck,control=shuffled")),
    ],
)
def test_a_rule_is_missed_by_a_model_that_learned_less_than_it_needs(language, enough, text):
    Path("mine.py").write_text(ONE_TOKEN_A_ROW)
    sizes = {"vocab_size": 200, "min_length": 8, "max_length": 48}
    recipe = {"corpus": open_corpus(language.format(text=text), tokens=2000, defaults=sizes).recipe}
    passing = [
        level for level in LEVELS if not missed_its_rule(recipe, {"learned": level, "metrics": {"validation": {}}})
    ]
    assert passing == list(LEVELS[LEVELS.index(enough) :])


@pytest.mark.parametrize(("share", "words"), [(0.96, "frequencies at most"), (0.3, "more than frequencies")])
def test_a_result_without_a_shuffled_loss_claims_no_order(share, words, hub):
    run("pretrain", SMALL, "--steps 1 --out model")
    result = read("model")
    scores = result["metrics"]["validation"]
    del result["learned"], scores["shuffled_loss"]
    scores["masked_loss"] = share * scores["unigram_entropy"]
    Path("model/result.json").write_text(json.dumps(result))

    assert what_was_learned(result) == words
    assert missed_its_rule(read("model", "run.json")["recipe"], result) == (share > 0.95)
    summary = run("pretrain", SMALL, "--steps 1 --out model")
    hub.run("publish model --repo org/model")
    for shown in (summary, hub.repos["model", "org/model"].files()["README.md"].decode()):
        assert ("missed the rule" if share > 0.95 else "order was not measured") in shown


@pytest.mark.parametrize(
    ("language", "sizes"),
    [
        (
            "nesting-parentheses",
            ["1.0.0): a corpus of 3,000 tokens, with a vocabulary of 2,000 and rows of 8 to 96 tokens"],
        ),
        ("text:{text},min_length=16,max_length=16", ["text: a corpus of 3,008 tokens", "and rows of 16 tokens"]),
        (
            "dyck:K4,vocab_size=90,weight=3+echo",
            [
                "echo: a corpus of 3,000 tokens, with a vocabulary of 2,000 and rows of 7 to 96 tokens",
                "75% of the rows are `dyck` (config `K4-D16`), with a vocabulary of 90 and rows of 8 to 96 tokens",
            ],
        ),
    ],
)
def test_a_card_gives_the_corpus_sizes_with_its_name(language, sizes, text):
    run(f"pretrain --language {language.format(text=text)} --tokens 3000 --steps 1 --out model")
    assert all(size in card() for size in sizes)
    assert "vocab_size=2000" in ModelCard.load("model/README.md").data.eval_results[0].dataset_name
