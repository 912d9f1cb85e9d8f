"""The masked and causal objectives train on each language."""

from math import log

import pytest
from support.commands import read, run

LANGUAGES = ["dyck", "shuffle-dyck", "copy", "crossing", "procedural", "echo", "nesting-parentheses:paired"]


@pytest.mark.parametrize("objective", ["mlm", "causal"])
@pytest.mark.parametrize("name", LANGUAGES)
def test_each_language_pretrains_under_both_objectives(name, objective):
    language = f"{name},vocab_size=200,min_length=8,max_length=16"
    run(f"pretrain --language {language} --objective {objective} --tokens 5000 --steps 25 --batch-size 16 --out out")
    assert read("out")["metrics"]["validation"]["loss"] < log(200) - 0.15


def test_a_causal_model_reaches_the_entropy_of_the_language():
    run(
        "pretrain --language dyck:K8-D1,vocab_size=21,min_length=16,max_length=16",
        "--objective causal --steps 60 --out out",
    )
    assert read("out")["metrics"]["validation"]["masked_loss"] == pytest.approx(log(8) / 2, abs=0.05)
