"""The `probe` command, compared with a direct implementation of the paper's equation."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from support.commands import SMALL, fails, read, run
from support.data import pairs
from transformers import AutoModelForMaskedLM, AutoTokenizer

from prelingual.evaluation.analyses.probe import entropy_rises
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import choose_runtime

PASSAGES = [f"{a} {b}" for a, b, _ in pairs(6, 3)]


def literal_rises(model, ids, mask):
    """Equation 1, a forward pass at a time. Token `j` of the passage is at `j + 1`, after <s>."""

    def entropy(j, masked):
        row = [mask if position - 1 in masked else token for position, token in enumerate(ids)]
        with torch.no_grad():
            return float(torch.distributions.Categorical(logits=model(torch.tensor([row])).logits[0, j + 1]).entropy())

    tokens = len(ids) - 2
    centre = tokens // 2
    return {j - centre: entropy(j, {centre, j}) - entropy(j, {j}) for j in range(tokens) if j != centre}


def test_the_probe_matches_equation_1_computed_one_token_at_a_time(reference):
    run("pretrain --language bigram --steps 60 --batch-size 16 --tokens 20000 --out model --reference", reference)
    paragraphs = [{"context": passage} for passage in [PASSAGES[0], "A dog.", *PASSAGES]]
    Path("squad.json").write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}))
    run("probe --model model --data squad.json --min-length 12 --out out")
    found = np.loadtxt("out/offsets.csv", int, delimiter=",", skiprows=1)[:, 2]

    model, tokenizer = AutoModelForMaskedLM.from_pretrained("model"), AutoTokenizer.from_pretrained("model")
    runtime = choose_runtime(model, Processes(), 50, "fp32", micro_batch=5)
    for passage, offset in zip(PASSAGES, found, strict=True):
        ids = tokenizer(passage).input_ids
        slow = literal_rises(model, ids, tokenizer.mask_token_id)
        assert offset == max(slow, key=slow.get)
        near = {offset: rise for offset, rise in slow.items() if abs(offset) <= 4}
        assert entropy_rises(model, ids, tokenizer.mask_token_id, 4, Processes(), runtime) == pytest.approx(
            near, abs=1e-5
        )
    histogram = read("out")["histogram"]
    assert all(count == np.count_nonzero(found == int(offset)) for offset, count in histogram.items())
    assert sum(histogram.values()) == 6 and "<svg" in Path("out/histogram.svg").read_text()


def test_a_probe_with_nothing_to_measure_is_refused(pretrained, finetuned):
    Path("text.txt").write_text("\n".join(PASSAGES))
    assert "No passage has 85 tokens" in fails("probe --data text.txt --max-length 126 --out out --model", pretrained)
    assert "no head for masked tokens" in fails("probe --data text.txt --out out --model", finetuned)


def test_the_probe_stays_within_the_rows_of_pretraining(capsys):
    Path("text.txt").write_text(" ".join(PASSAGES * 3))
    run("pretrain", SMALL, "--steps 2 --keep-every 1 --out model")
    for model in ("model", "model/kept/step-1"):
        run("probe --data text.txt --out out --overwrite --model", model)
        assert np.loadtxt("out/offsets.csv", int, delimiter=",", skiprows=1)[1] == 16
    assert "Warning" not in capsys.readouterr().err
    run("probe --data text.txt --out out --overwrite --model model --max-length 17")
    assert "pre-trained on rows of up to 16 tokens" in capsys.readouterr().err


@pytest.mark.slow
def test_a_model_of_short_flat_parentheses_depends_on_nearby_tokens(real_data):
    run("pretrain --language flat-parentheses:L4,max_length=48 --steps 500 --out model")
    assert read("model")["metrics"]["validation"]["masked_loss"] < 4
    run("probe --model model --passages 100 --out out --data", real_data)
    assert read("out")["near"] > 0.5  # by chance it would be 6 in 47
