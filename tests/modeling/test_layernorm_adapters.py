"""LayerNorm tuning: what stays frozen, and that stock peft reopens the result."""

import re
import shutil
from pathlib import Path

import pytest
import torch
from support.cards import blocks
from support.commands import fails, read, run, without_prelingual
from support.models import MODELS, TINY
from support.sequences import rows_of, words_of
from transformers import AutoTokenizer

from prelingual.training.engine import training_run
from prelingual.training.engine.step import TrainingStep

TUNE = "finetune --mode layernorm --steps 2 --batch-size 2 --lr 0.01 --precision fp32"
CASES = [("listops", ""), ("cifar10", ""), ("remote-homology", "--reinit embeddings")]
RELOAD = """
import json, torch
from transformers import AutoTokenizer
results = []
for card, texts in {cases}:
    exec(card)
    with torch.no_grad():
        logits = [model(**tokenizer(text, return_tensors="pt")).logits for text in texts]
    results.append([each.view(-1, each.shape[-1]).mean(0).tolist() for each in logits])
print(json.dumps(results))
"""


@pytest.fixture
def watched(monkeypatch):
    """The last run's training_step, with a copy of its weights from before the first step."""
    seen = {}

    class Watched(TrainingStep):
        def __init__(self, model, *rest):
            super().__init__(model, *rest)
            seen.update(
                training_step=self, before={name: each.detach().clone() for name, each in model.named_parameters()}
            )

    monkeypatch.setattr(training_run, "TrainingStep", Watched)
    return seen


@pytest.mark.parametrize("name", MODELS)
def test_frozen_tensors_stay_and_a_new_process_predicts_the_same(name, checkpoint, sequences, watched):
    cases, expected = [], []
    tasks = [case for case in CASES if name in TINY or case[0] != "cifar10"]  # a real model takes a minute on pictures
    for number, (task, flags) in enumerate([*tasks, *[("listops", "--readout mean")] * ("t5" in name)]):
        run(TUNE, f"--task {task} {flags} --out {number} --data", sequences, "--model", checkpoint(name))
        training_step, before, result = watched["training_step"], watched["before"], read(str(number))
        parameters = dict(training_step.model.named_parameters())
        trained = {key for key, each in parameters.items() if each.requires_grad}
        assert all(
            torch.equal(each, before[key]) and each.grad is None
            for key, each in parameters.items()
            if key not in trained
        )
        assert set(training_step.optimizers[0].state) == {parameters[key] for key in trained}
        assert all(re.search(r"ln_tuning_layers|modules_to_save|\.rows$", key) for key in trained)
        assert result["trained_parameters"] == sum(parameters[key].numel() for key in trained)
        norms = [key for key in trained if "ln_tuning_layers" in key and key.endswith("weight")]
        assert len(norms) == sum("base_layer.weight" in key for key in parameters) > 0
        assert all(
            not torch.equal(parameters[key], before[key]) for key in norms if "decoder.block.0.layer.0" not in key
        )
        assert not flags.endswith("embeddings") or any(key.endswith(".rows") for key in trained)

        texts = [" ".join(words_of(task, row)) for row, _ in rows_of(task, "test")[:2]]
        card = blocks(Path(f"{number}/README.md").read_text(), "python")[0]
        cases.append((card.replace("path/to/this/model", str(number)), texts))
        with torch.no_grad():
            tokenizer, model = AutoTokenizer.from_pretrained(str(number)), training_step.model.eval()
            logits = [model(input_ids=tokenizer(text, return_tensors="pt").input_ids).logits for text in texts]
        expected.append(torch.stack([each.view(-1, each.shape[-1]).mean(0) for each in logits]))
        run(f"evaluate --model {number} --task {task} --split test --out scored-{number} --data", sequences)
        assert (
            Path(f"scored-{number}/predictions-test.csv").read_text()
            == Path(f"{number}/predictions-test.csv").read_text()
        )
    for ours, theirs in zip(expected, without_prelingual(RELOAD.format(cases=cases)), strict=True):
        torch.testing.assert_close(ours, torch.tensor(theirs), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["ours", "bert", "gpt2"])
def test_an_adapter_for_glue_is_small_and_finds_its_base_after_a_move(name, pretrained, checkpoint, stsb):
    shutil.copytree(pretrained if name == "ours" else checkpoint(name), "here/base")
    run(TUNE, "--task stsb --model here/base --out here/tuned --data", stsb)
    assert not list(Path("here/tuned").rglob("model.safetensors"))
    Path("here").rename("there")
    run("evaluate --model there/tuned --task stsb --out scored --data", stsb)
    assert read("scored")["metrics"] == {
        "validation": pytest.approx(read("there/tuned")["metrics"]["validation"], abs=1e-4)
    }
    shutil.rmtree("there/base")
    assert "missing or has other weights" in fails("evaluate --model there/tuned --task stsb --out again --data", stsb)
