"""The `finetune` command: its scores, tokenizer, controls and identity."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import pearsonr, spearmanr
from support.commands import fails, logged, predicted, read, run, snapshot, weights
from support.data import pairs, task_of, write_glue, write_stsb
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from prelingual.training.engine.step import TrainingStep

EMBEDDINGS = "model.embeddings.tok_embeddings.weight"


def predictions(folder, split="validation"):
    with Path(folder, f"predictions-{split}.csv").open() as file:
        return list(csv.DictReader(file))


def test_scores_are_scipys_on_the_predictions_file(finetuned):
    rows = predictions(finetuned)
    assert [(int(row["index"]), float(row["label"])) for row in rows] == [(i, p[2]) for i, p in enumerate(pairs(23, 1))]
    columns = [[float(row[name]) for row in rows] for name in ("label", "prediction")]
    expected = {"spearmanr": spearmanr(*columns).statistic, "pearson": pearsonr(*columns).statistic, "n": 23}
    assert read(finetuned)["metrics"] == {"validation": pytest.approx(expected, abs=1e-12)}


def test_the_stock_model_and_tokenizer_give_the_same_predictions(finetuned):
    first, second, _ = map(list, zip(*pairs(23, 1), strict=True))
    inputs = AutoTokenizer.from_pretrained(finetuned)(first, second, padding=True, return_tensors="pt")
    with torch.no_grad():
        logits = AutoModelForSequenceClassification.from_pretrained(finetuned)(**inputs).logits[:, 0]
    np.testing.assert_allclose(logits, predicted(finetuned)[:, 2], atol=1e-5)


def test_embedding_rows_keep_their_frequency_and_their_weights(pretrained, stsb):
    run("finetune --task stsb --steps 0 --out tuned --model", pretrained, "--data", stsb)
    assert (weights("tuned")[EMBEDDINGS] == weights(pretrained)[EMBEDDINGS]).all()
    texts = [text for pair in pairs(120, 0) for text in pair[:2]]
    ids = AutoTokenizer.from_pretrained("tuned")(texts, add_special_tokens=False)["input_ids"]
    counts = np.bincount(np.concatenate(ids))
    assert not counts[:5].any() and (np.diff(counts[5:]) <= 0).all()
    assert read("tuned", "run.json")["inputs"]["parent"] == read(pretrained, "run.json")["id"]


def test_the_tokenizer_is_the_references_or_else_the_models_own(reference, stsb):
    Path("other.txt").write_text("the dog sees the other dog\n")
    run("reference --corpus other.txt --vocab-size 100 --out other")
    run("pretrain --steps 0 --out model --reference", reference)
    run("finetune --task stsb --steps 0 --model model --out own --data", stsb)
    run("finetune --task stsb --steps 0 --model model --out given --reference other --data", stsb)
    assert read("own", "tokenizer.json") == read(reference, "tokenizer.json")
    assert read("given", "tokenizer.json") == read("other", "tokenizer.json")
    assert read("own")["encoding"]["validation"]["unknown_tokens"] == 0
    assert read("given")["encoding"]["validation"]["unknown_tokens"] > 0.3


def test_scratch_keeps_no_weights_and_each_seed_draws_its_own(pretrained, stsb):
    for seed in (1, 2):
        run(
            f"finetune --task stsb --steps 0 --reinit all --seed {seed} --out s{seed} --model",
            pretrained,
            "--data",
            stsb,
        )
    tables = [weights(folder)[EMBEDDINGS].ravel() for folder in ("s1", "s2", pretrained)]
    assert np.abs(np.corrcoef(tables) - np.eye(3)).max() < 0.05


def test_holdout_scores_training_rows_and_never_reads_the_dev_set(pretrained):
    data = write_stsb(Path("data"))
    (data / "glue/STS-B/dev.tsv").unlink()
    run("finetune --task stsb --holdout 0.1 --epochs 2 --batch-size 27 --data data --out tuned --model", pretrained)
    assert list(read("tuned")["metrics"]) == ["holdout"] and len(predictions("tuned", "holdout")) == 12
    assert logged("tuned")[-1]["step"] == 2 * 108 / 27


def test_cut_rows_are_counted_and_evaluate_cuts_alike(pretrained, stsb):
    run("finetune --task stsb --steps 2 --max-length 17 --out tuned --model", pretrained, "--data", stsb)
    run("evaluate --task stsb --model tuned --out scored --data", stsb)
    first, second, _ = map(list, zip(*pairs(23, 1), strict=True))
    lengths = np.array([len(ids) for ids in AutoTokenizer.from_pretrained("tuned")(first, second)["input_ids"]])
    assert 0 < read("tuned")["encoding"]["validation"]["cut_rows"] == (lengths > 17).mean() < 1
    np.testing.assert_allclose(predicted("scored"), predicted("tuned"), atol=1e-5)


def test_overlap_is_the_same_generated_or_built(pretrained):
    assert "overlap,vocab_size=200" in fails("finetune --task overlap --out a --model", pretrained)
    run("build overlap,vocab_size=200 --out data")
    run("finetune --task overlap,vocab_size=200 --steps 3 --out a --model", pretrained)
    run("finetune --task overlap,vocab_size=200 --steps 3 --out b --data data --model", pretrained)
    assert predictions("a") == predictions("b") and len(predictions("a")) == 1500


def test_a_runs_identity_follows_content_and_not_paths(pretrained, finetuned, stsb):
    shutil.copytree(pretrained, "moved")
    shutil.copytree(finetuned, "tuned")
    command = "finetune --task stsb --steps 10 --batch-size 8 --model moved --data data --out tuned"
    write_stsb(Path("data"))
    run(command)
    assert snapshot("tuned") == snapshot(finetuned)
    write_stsb(Path("data"), train=121)
    assert "task.splits.train.rows is 120 there and 121 here" in fails(command)


def test_both_orders_trains_on_each_pair_and_its_swap_and_holds_out_neither(pretrained, stsb, monkeypatch):
    seen, take = set(), TrainingStep.__call__

    def watched(self, batch, step):
        seen.update(zip(map(tuple, batch.rows.to_lists()), batch.labels, strict=True))
        return take(self, batch, step)

    monkeypatch.setattr(TrainingStep, "__call__", watched)
    run("finetune --task stsb --both-orders --holdout 0.2 --epochs 1 --out out --model", pretrained, "--data", stsb)
    tokenizer, (train, _) = AutoTokenizer.from_pretrained("out"), task_of("stsb", stsb).holdout_split(None, 0.2)
    examples = zip(train.texts, train.labels, strict=True)
    assert seen == {(tuple(tokenizer(*texts[::way]).input_ids), label) for texts, label in examples for way in (1, -1)}
    write_glue(Path(), "qnli")
    assert "order does not matter" in fails("finetune --task qnli --data . --both-orders --model", pretrained)
