"""The masked and causal objectives train on each language."""

from functools import partial
from math import log
from pathlib import Path

import numpy as np
import pytest
from support.commands import fails, read, run

from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tokenization.special_tokens import EOS
from prelingual.evaluation.analyses import rule_learning, rule_scores
from prelingual.modeling.objectives import CAUSAL, MASKED

LANGUAGES = ["dyck", "shuffle-dyck", "copy", "crossing", "procedural", "echo", "nesting-parentheses:paired"]


@pytest.mark.parametrize("objective", ["mlm", "causal"])
@pytest.mark.parametrize("name", LANGUAGES)
def test_each_language_pretrains_under_both_objectives(name, objective):
    language = f"{name},vocab_size=200,min_length=8,max_length=16"
    run(f"pretrain --language {language} --objective {objective} --tokens 5000 --steps 25 --batch-size 16 --out out")
    assert read("out")["metrics"]["validation"]["loss"] < log(200) - 0.15


@pytest.mark.parametrize("objective", ["mlm", "causal"])
@pytest.mark.parametrize("name", ["stack", "union", "delete", "eca", "nca", "lime", "regular", "markov", "grammar"])
def test_each_language_with_its_own_tokens_fits_the_default_rows_and_vocabulary(name, objective, monkeypatch):
    monkeypatch.setattr(rule_learning, "validation_rows", partial(rule_scores.validation_rows, count=50))
    monkeypatch.setattr(rule_scores, "SCORED_ROWS", 10)
    briefly = "--layers 1 --width 16 --tokens 9000 --steps 20 --batch-size 4 --lr 3e-2"
    run(f"pretrain --language {name} --objective {objective}", briefly, "--out out")
    scores = read("out")["metrics"]["validation"]
    assert scores["loss"] < log(2000) - 0.15
    if objective == "causal" or name != "markov":
        assert 0 <= scores.get("rule_accuracy", 0) <= 1 and {"rule_accuracy", "lowest_loss"} & set(scores)


@pytest.mark.parametrize("objective", [MASKED, CAUSAL])
def test_output_only_predicts_the_tokens_after_the_last_separator(objective):
    rows = Rows.from_lists([[10, 11, EOS, 12, EOS, 13, 14], [15, EOS, 16]])
    batch = objective.batch(rows, 20, np.random.default_rng(0), mask_rate=1, output_only=True)
    assert batch.labels.tolist() == ([13, 14, EOS, 16, EOS] if objective.causal else [13, 14, 16])


def test_output_only_is_a_run_of_its_own_and_needs_a_separator():
    flags = "--objective causal --layers 1 --width 16 --steps 2 --tokens 9000 --out out"
    assert "no separator" in fails("pretrain --language dyck --output-only", flags)
    run("pretrain --language union --output-only", flags)
    assert "--output-only" in Path("out/README.md").read_text()
    assert "output_only" in fails("pretrain --language union", flags)


def test_a_causal_model_reaches_the_entropy_of_the_language():
    run(
        "pretrain --language dyck:K8-D1,vocab_size=21,min_length=16,max_length=16",
        "--objective causal --steps 60 --out out",
    )
    assert read("out")["metrics"]["validation"]["masked_loss"] == pytest.approx(log(8) / 2, abs=0.05)
