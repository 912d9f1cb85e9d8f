"""The rule accuracy, the lowest possible loss, and the validation loss that is logged during pre-training."""

from math import log

import numpy as np
import pytest
from support.commands import read, run
from support.languages import write_language

from prelingual.datasets_scripts.corpora.opening import open_corpus
from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID, MASK
from prelingual.evaluation.analyses.rule_learning import validation_curve
from prelingual.evaluation.analyses.rule_scores import RULE_TARGETS, determined_batch, lowest_loss, validation_rows
from prelingual.modeling.new_models import Blueprint
from prelingual.modeling.objectives import CAUSAL, MASKED
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import choose_runtime
from prelingual.training.recipes.presets import PRESETS

SIZES = {"vocab_size": 40, "min_length": 8, "max_length": 8}
KEYS = ",".join(f"{key}={value}" for key, value in SIZES.items())


def corpus_of(language):
    return open_corpus(language, defaults=SIZES)


def batch_of(corpus, objective):
    return objective.batch(validation_rows(corpus), corpus.vocab_size, np.random.default_rng(0))


def lowest(language, objective=MASKED):
    corpus = corpus_of(language)
    return lowest_loss(corpus, batch_of(corpus, objective), objective.causal)


@pytest.mark.parametrize("objective", [MASKED, CAUSAL])
def test_the_lowest_loss_of_uniform_tokens_is_their_entropy(objective):
    assert lowest("uniform", objective) == pytest.approx(log(35))


def test_a_token_costs_nothing_if_its_match_is_visible_or_was_replaced():
    corpus = corpus_of("flat-parentheses:L2")
    batch = batch_of(corpus, MASKED)
    hidden = (batch.rows.ids.reshape(-1, 10)[:, 1:-1] == MASK).reshape(-1, 2)
    tokens = validation_rows(corpus).ids[::2] - FIRST_ID
    losses = -np.log(corpus.frequencies.unigrams / corpus.frequencies.unigrams.sum())[tokens]
    assert lowest("flat-parentheses:L2") == pytest.approx(2 * losses[hidden.all(1)].sum() / hidden.sum())
    assert lowest("flat-parentheses:L2", CAUSAL) == pytest.approx(losses.mean() / 2)


def test_a_separator_does_not_count_as_a_token():
    corpus = corpus_of("procedural:reverse,max_length=9")
    weights = corpus.frequencies.unigrams
    inputs = validation_rows(corpus).ids.reshape(-1, 9)[:, :4] - FIRST_ID
    expected = -np.log(weights / weights.sum())[inputs].mean() / 2
    assert lowest("procedural:reverse,max_length=9", CAUSAL) == pytest.approx(expected)


def test_each_determined_token_has_a_row_to_itself():
    masked, causal = (determined_batch(corpus_of("flat-parentheses:L2"), causal) for causal in (False, True))
    assert len(masked) == RULE_TARGETS and np.array_equal(np.flatnonzero(masked.rows.ids == MASK), masked.targets)
    assert np.array_equal(masked.rows.ids[masked.targets - 1], masked.labels)
    assert np.array_equal(causal.rows.ids[causal.targets], causal.labels) and MASK not in causal.rows.ids


def test_a_mixture_is_scored_on_its_parts_by_their_weights():
    mixture = "dyck:K2,weight=3+dyck:K2,min_length=4,max_length=4,weight=2+unigram+copy,control=shuffled"
    lengths = determined_batch(corpus_of(mixture), False).rows.lengths
    assert set(lengths) == {6, 10} and np.mean(lengths == 10) == pytest.approx(3 * 4 / (3 * 4 + 2 * 2), abs=0.04)
    assert lowest("unigram+uniform") is None


def test_a_built_corpus_has_the_figures_of_its_language():
    run(f"build shuffle:N4-unigram,{KEYS} --tokens 1000 --out built")
    assert lowest("built") == lowest("shuffle:N4-unigram")
    built, drawn = (determined_batch(corpus_of(name), False) for name in ("built", "shuffle:N4-unigram"))
    assert np.array_equal(built.rows.ids, drawn.rows.ids)


@pytest.mark.parametrize("language", ["flat-parentheses:L2,control=shuffled", "twins.py", "text:{text}"])
def test_a_corpus_with_no_known_rule_has_neither_figure(language, text):
    write_language()
    language = language.format(text=text)
    assert lowest(language) is None and determined_batch(corpus_of(language), False) is None


@pytest.mark.parametrize(("objective", "steps"), [("mlm", 400), ("causal", 150)])
@pytest.mark.slow
def test_a_model_that_learned_the_rule_comes_close_to_both_limits(objective, steps):
    command = f"pretrain --language flat-parentheses:L2,{KEYS} --tokens 50000 --batch-size 24 --objective {objective}"
    for count in (0, 1, steps):
        run(f"{command} --steps {count} --out steps{count}")
    untrained, started, trained = (read(f"steps{count}")["metrics"]["validation"] for count in (0, 1, steps))
    assert not untrained.keys() & {"rule_accuracy", "lowest_loss"} and started["lowest_loss"] == trained["lowest_loss"]
    assert trained["rule_accuracy"] > 0.9 and 0 < trained["masked_loss"] - trained["lowest_loss"] < 0.6


@pytest.mark.parametrize(("language", "has_lowest"), [("uniform", True), ("copy", False)])
def test_the_curve_scores_the_same_targets_each_time_and_leaves_the_model_training(language, has_lowest):
    model = Blueprint("roberta", MASKED, PRESETS["tiny"].architecture).build(40, 10, 0.5, "tiny", 0).train()
    processes = Processes()
    runtime = choose_runtime(model, processes, 10)
    measure = validation_curve(model, corpus_of(language), output_only=False)
    point = measure(processes, runtime)
    assert model.training and point == measure(processes, runtime)
    assert point["validation_loss"] == pytest.approx(log(40), abs=0.3)
    assert point.get("lowest_loss") == (pytest.approx(log(35)) if has_lowest else None)
