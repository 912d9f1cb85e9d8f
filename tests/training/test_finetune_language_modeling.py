"""Fine-tuning on the task `lm`."""

from math import exp
from pathlib import Path

import numpy as np
import pytest
import torch
from support.commands import SMALL, logged, read, run, weights
from support.data import task_of
from transformers import AutoModelForCausalLM, AutoTokenizer


@pytest.mark.parametrize("flags", ["--objective causal", "--architecture gpt-neox", ""])
def test_mode_embeddings_trains_new_embeddings_on_a_frozen_body(flags, text):
    run("pretrain", SMALL, flags, "--steps 2 --out formal")
    run("finetune --model formal --task lm --mode embeddings --steps 20 --batch-size 8 --out tilt --data", text)
    before, after = weights("formal"), weights("tilt")
    body = [name for name in before if not name.startswith(("lm_head.", "head.", "decoder."))]
    [table] = changed = {name for name in body if not np.array_equal(before[name], after[name])}
    assert (
        before[table].shape[0] == 200 and abs(np.corrcoef(before[table].ravel(), after[table].ravel())[0, 1]) < 0.1
    ), changed
    curve, scores = [line["validation"] for line in logged("tilt") if "validation" in line], read("tilt")["metrics"]
    assert len(curve) == 10 and scores["validation"]["loss"] == pytest.approx(min(curve)) and min(curve) < curve[0]
    assert scores["test"]["perplexity"] == pytest.approx(exp(scores["test"]["loss"]))


def test_the_test_loss_equals_the_stock_models_on_the_end_of_the_text(text):
    run("pretrain", SMALL, "--objective causal --steps 2 --out formal")
    run("finetune --model formal --task lm --steps 5 --out natural --data", text)
    run("evaluate --model natural --task lm --out scored --data", text)
    splits = [" ".join(task_of("lm", text).load(split).all_texts()) for split in ("train", "validation", "test")]
    assert " ".join(splits).split() == Path(text).read_text(encoding="utf-8").split()
    ids = AutoTokenizer.from_pretrained("natural")(splits[-1], add_special_tokens=False).input_ids
    rows = torch.tensor([[0, *ids[start : start + 96]] for start in range(0, len(ids) - 95, 96)])
    expected = AutoModelForCausalLM.from_pretrained("natural")(rows, labels=rows).loss.item()
    assert read("natural")["metrics"]["test"]["loss"] == pytest.approx(expected, rel=1e-5)
    assert read("scored")["metrics"]["test"] == pytest.approx(read("natural")["metrics"]["test"])
