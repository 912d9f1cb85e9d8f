"""A skill's rows follow its rule, only its answer is trained and scored, and stock libraries give the same answers."""

import csv
from pathlib import Path

import numpy as np
import pytest
import torch
from support.cards import blocks, run_snippet
from support.commands import fails, read, run
from support.data import task_of
from transformers import AutoModelForCausalLM, AutoTokenizer

from prelingual.datasets_scripts.rows import Rows
from prelingual.modeling.batches import Batch

SKILLS = ["haystack", "addition", "addition:reversed", "multiplication", "sorting"]


def problems(name, split="test"):
    return [[list(map(int, text.split())) for text in row] for row in task_of(name).load(split).texts]


@pytest.fixture(scope="module")
def causal(tmp_path_factory):
    out = tmp_path_factory.mktemp("causal")
    run("pretrain --language copy,vocab_size=200 --objective causal --layers 1 --width 32 --steps 0 --out", out)
    return out


@pytest.fixture(scope="module")
def sorter(tmp_path_factory, causal):
    out = tmp_path_factory.mktemp("sorter")
    run("finetune --task sorting,train=2000 --steps 60 --batch-size 16 --lr 1e-2 --model", causal, "--out", out)
    return out


def test_haystack_asks_for_the_value_of_one_key():
    rows = problems("haystack")
    for [*pairs, query], answer in rows:
        values = dict(zip(pairs[::2], pairs[1::2], strict=True))
        assert len(values) == len(pairs) / 2 and answer == [values[query - 30]]
        assert all(128 <= key <= 157 and 1 <= value <= 127 for key, value in values.items())
    assert {len(prompt) // 2 for prompt, _ in rows} == set(range(1, 31))


@pytest.mark.parametrize("name", SKILLS[1:4])
def test_arithmetic_is_right(name):
    order, digits = (-1, 10) if "reversed" in name else (1, 5)
    for prompt, [*answer, stop] in problems(name):
        assert (prompt[digits], prompt[-1], stop, len(prompt)) == (10, 11, 30, 2 * digits + 2)
        spelled = prompt[:digits], prompt[digits + 1 : -1], [digit - 20 for digit in answer]
        first, second, result = (int("".join(map(str, each[::order]))) for each in spelled)
        assert result == (first * second if name == "multiplication" else first + second)
        assert len(str(first)) == len(str(second)) == digits


def test_sorting_is_right():
    assert all(prompt[10:] == [100] and answer == sorted(prompt[:10]) for prompt, answer in problems("sorting"))


def test_no_test_prompt_is_trained_on():
    """Haystack has only 3,810 prompts of one pair, so they would repeat by chance."""
    train, test = ({tuple(prompt) for prompt, _ in problems("haystack", split)} for split in ("train", "test"))
    assert train.isdisjoint(test) and sum(len(prompt) == 3 for prompt in train) > 1000


def test_only_the_answer_has_a_loss():
    batch = Batch.of_answers(Rows.from_lists([[0, 7, 8, 9], [0, 5, 6]]), np.array([2, 1]))
    assert (batch.targets.tolist(), batch.labels.tolist()) == ([1, 2, 5], [8, 9, 6])


def test_the_scores_are_those_of_the_stock_model(sorter):
    tokenizer, model = AutoTokenizer.from_pretrained(sorter), AutoModelForCausalLM.from_pretrained(sorter)
    texts = [f"<s> {prompt} {answer}" for prompt, answer in task_of("sorting").load("test").texts]
    ids = tokenizer(texts, add_special_tokens=False, return_tensors="pt").input_ids
    with torch.no_grad():
        right = (model(ids).logits[:, -11:-1].argmax(-1) == ids[:, -10:]).float()
    scores = read(sorter)["metrics"]["test"]
    assert scores["accuracy"] == pytest.approx(right.mean().item(), abs=2e-4) and scores["accuracy"] > 0.05
    assert scores["exact_match"] == right.all(1).float().mean().item()

    run("evaluate --task sorting --model", sorter, "--out again")
    assert read("again")["metrics"]["test"] == scores
    [snippet] = blocks(Path(sorter, "README.md").read_text(), "python")
    assert len(run_snippet(snippet.replace("path/to/this/model", str(sorter)))["value"].split()) == 10


def test_copying_a_random_value_is_haystacks_shortcut():
    run("baselines --task haystack,train=500 --out out")
    expected = np.mean([prompt[1::2].count(answer) / (len(prompt) // 2) for prompt, [answer] in problems("haystack")])
    assert 0.13 < expected < 0.15
    with Path("out/random-copy-predictions-test.csv").open() as file:
        assert np.mean([float(row["prediction"]) for row in csv.DictReader(file)]) == pytest.approx(expected, abs=0.02)


def test_a_built_skill_is_the_generated_one():
    run("build addition:reversed,train=50 --out built")
    generated, built = (task_of("addition:reversed,train=50", data) for data in (None, "built"))
    assert all(generated.load(split).texts == built.load(split).texts for split in ("train", "test"))


def test_a_skill_needs_a_causal_model_with_enough_tokens(pretrained, causal):
    assert "--objective causal" in fails("finetune --task sorting --out out --model", pretrained)
    assert "--mode full or embeddings" in fails("finetune --task sorting --mode layernorm --out out --model", causal)
    run("pretrain --language copy,vocab_size=100 --objective causal --layers 1 --width 32 --steps 0 --out few")
    assert "193 tokens" in fails("finetune --task haystack --model few --out out")
