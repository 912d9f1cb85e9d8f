"""Both objectives on every language, continuing from a model, and the task `lm`."""

from math import exp, log
from pathlib import Path

import numpy as np
import pytest
import torch
from support.commands import SMALL, fails, logged, read, run, weights
from support.data import task_of, write_glue
from transformers import AutoModelForCausalLM, AutoTokenizer

from prelingual.training.engine.step import TrainingStep

NEW = ["dyck", "shuffle-dyck", "copy", "crossing", "procedural", "echo", "nesting-parentheses:paired"]


@pytest.mark.parametrize("objective", ["mlm", "causal"])
@pytest.mark.parametrize("name", NEW)
def test_each_new_language_pretrains_under_both_objectives(name, objective):
    language = f"{name},vocab_size=200,min_length=8,max_length=16"
    run(f"pretrain --language {language} --objective {objective} --tokens 5000 --steps 25 --batch-size 16 --out out")
    assert read("out")["metrics"]["validation"]["loss"] < log(200) - 0.15


def test_a_causal_model_learns_what_can_be_foreseen_and_no_more():
    run(
        "pretrain --language dyck:K8-D1,vocab_size=21,min_length=16,max_length=16",
        "--objective causal --steps 60 --out out",
    )
    assert read("out")["metrics"]["validation"]["masked_loss"] == pytest.approx(log(8) / 2, abs=0.05)


@pytest.mark.parametrize("architecture", ["roberta", "gpt2", "gpt-neox"])
def test_continuing_keeps_every_weight_and_the_objective(architecture, stsb):
    run("pretrain", SMALL, f"--architecture {architecture} --steps 4 --keep-every 2 --out first")
    run("pretrain --language echo --from first/kept/step-2 --steps 0 --out second")
    np.testing.assert_equal(weights("second"), weights("first/kept/step-2"))
    assert read("second", "run.json")["recipe"]["objective"] == read("first", "run.json")["recipe"]["objective"]
    assert "the run that holds" in fails("pretrain --from first/kept/step-2 --out first --overwrite")
    run("finetune --model second --task stsb --steps 2 --out tuned --data", stsb)
    run("pretrain --language copy --from tuned --steps 1 --out third")
    assert read("third", "run.json")["inputs"]["parent"] == read("tuned", "run.json")["id"]
    assert AutoTokenizer.from_pretrained("third").get_vocab() == AutoTokenizer.from_pretrained("tuned").get_vocab()
    assert AutoTokenizer.from_pretrained("third").model_max_length == 128


def test_a_text_keeps_to_the_pieces_that_the_model_has_learned(reference, text):
    run("pretrain --steps 0 --out first --reference", reference)
    run(f"pretrain --language text:{text} --from first --steps 1 --out second")
    assert AutoTokenizer.from_pretrained("second").get_vocab() == AutoTokenizer.from_pretrained("first").get_vocab()


def test_a_causal_roberta_reads_both_ways_to_classify_and_is_not_probed(pretrained, stsb):
    run("pretrain --objective causal --steps 1 --out causal --from", pretrained)
    run("finetune --model causal --task stsb --steps 1 --out tuned --data", stsb)
    assert read("causal", "config.json")["is_decoder"] and read("tuned")["metrics"]["validation"]["pearson"] is not None
    assert "causal model" in fails("probe --model causal --out out")


def test_a_model_with_other_tokens_is_not_continued(checkpoint):
    assert "order of frequency" in fails("pretrain --from", checkpoint("gpt2"))


@pytest.mark.parametrize("flags", ["--objective causal", "--architecture gpt-neox", ""])
def test_tilt_trains_new_embeddings_on_a_frozen_body(flags, text):
    run("pretrain", SMALL, flags, "--steps 2 --out formal")
    run("finetune --model formal --task lm --mode embeddings --steps 20 --batch-size 8 --out tilt --data", text)
    before, after = weights("formal"), weights("tilt")
    [table] = changed = {
        name for name in before if not np.array_equal(before[name], after[name]) and "lm_head" not in name
    }
    assert (
        before[table].shape[0] == 200 and abs(np.corrcoef(before[table].ravel(), after[table].ravel())[0, 1]) < 0.1
    ), changed
    curve, scores = [line["validation"] for line in logged("tilt") if "validation" in line], read("tilt")["metrics"]
    assert len(curve) == 10 and scores["validation"]["loss"] == pytest.approx(min(curve)) and min(curve) < curve[0]
    assert scores["test"]["perplexity"] == pytest.approx(exp(scores["test"]["loss"]))


def test_lms_loss_is_the_stock_models_on_the_end_of_the_text(text):
    run("pretrain", SMALL, "--objective causal --steps 2 --out formal")
    run("finetune --model formal --task lm --steps 5 --out natural --data", text)
    run("evaluate --model natural --task lm --out scored --data", text)
    splits = [" ".join(task_of("lm", text).load(split).all_texts()) for split in ("train", "validation", "test")]
    assert " ".join(splits).split() == Path(text).read_text(encoding="utf-8").split()
    ids = AutoTokenizer.from_pretrained("natural")(splits[-1], add_special_tokens=False).input_ids
    rows = torch.tensor([[0, *ids[start : start + 48]] for start in range(0, len(ids) - 47, 48)])
    expected = AutoModelForCausalLM.from_pretrained("natural")(rows, labels=rows).loss.item()
    assert read("natural")["metrics"]["test"]["loss"] == pytest.approx(expected, rel=1e-5)
    assert read("scored")["metrics"]["test"] == pytest.approx(read("natural")["metrics"]["test"])


def test_both_orders_trains_on_each_pair_and_its_swap_and_holds_out_neither(pretrained, stsb, monkeypatch):
    seen, take = set(), TrainingStep.__call__

    def watched(self, batch, step):
        seen.update(zip(map(tuple, batch.rows.to_lists()), batch.labels, strict=True))
        return take(self, batch, step)

    monkeypatch.setattr(TrainingStep, "__call__", watched)
    run("finetune --task stsb --both-orders --holdout 0.2 --epochs 1 --out out --model", pretrained, "--data", stsb)
    tokenizer, (train, _) = AutoTokenizer.from_pretrained("out"), task_of("stsb", stsb).trial_split(None, 0.2)
    pairs = zip(train.texts, train.labels, strict=True)
    assert seen == {(tuple(tokenizer(*texts[::way]).input_ids), label) for texts, label in pairs for way in (1, -1)}
    write_glue(Path(), "qnli")
    assert "order does not matter" in fails("finetune --task qnli --data . --both-orders --model", pretrained)
