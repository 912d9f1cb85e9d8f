"""Each architecture on each task of symbols: the ids that it receives, and the gradients that it computes."""

import copy
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from support.commands import fails, read, run, weights
from support.models import MODELS, TINY
from support.sequences import TASKS, rows_of, value_of, words_of
from transformers import AutoTokenizer

from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tasks import open_task
from prelingual.modeling.batches import Batch, pack
from prelingual.modeling.heads import head_settings
from prelingual.modeling.introspection import dropout_settings, is_norm
from prelingual.modeling.loading import open_model
from prelingual.modeling.preparation import Preparation
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import choose_runtime
from prelingual.modeling.stock_path import StockPath
from prelingual.training.config import FinetuneConfig
from prelingual.training.engine.step import TrainingStep
from prelingual.training.finetune import encode_task
from prelingual.training.recipes.finetuning import resolve_finetuning
from prelingual.training.recipes.presets import Hyperparameters


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", MODELS)
def test_the_ids_that_the_model_receives_decode_back_to_the_input(name, task, checkpoint, sequences, monkeypatch):
    received, logits = [], StockPath._logits
    monkeypatch.setattr(StockPath, "_logits", lambda self, rows: received.extend(rows) or logits(self, rows))
    run(f"finetune --task {task} --steps 0 --out out --data", sequences, "--model", checkpoint(name))
    tokenizer = AutoTokenizer.from_pretrained("out")
    decoded = [tokenizer.convert_ids_to_tokens(row.tolist(), skip_special_tokens=True) for row in received]
    for row, label in rows_of(task, "test"):
        ids = received[decoded.index(words := words_of(task, row))].tolist()
        assert ids == tokenizer(" ".join(words)).input_ids  # as the card has it
        assert task != "listops" or value_of(words) == label
    assert all(split["cut_rows"] == 0 for split in read("out")["encoding"].values())

    rows = np.array(tokenizer.convert_tokens_to_ids(sorted({word for words in decoded[-9:] for word in words})))
    table = open_model("out").load_for_scoring().get_input_embeddings().weight.detach()
    assert len(table[rows].unique(dim=0)) == len(rows)


@pytest.mark.parametrize("name", MODELS)
def test_the_published_listops_reach_the_model_whole(name, checkpoint, real_data):
    [file] = real_data.glob("listops/*.tsv")
    config = FinetuneConfig(model="", task="listops:short")
    stored, task = open_model(str(checkpoint(name))), open_task(config)
    published = open_task(replace(config, data=real_data)).load("test")
    task.load = lambda split: published
    inputs = encode_task(resolve_finetuning(config, task, stored.preset), stored, None)
    texts = inputs.tokenizer.decode_batch(inputs.scored["test"].rows.to_lists())
    assert [value_of(text.split()) for text in texts] == [int(line[0]) for line in file.read_text().splitlines()]


@pytest.mark.parametrize("name", ["bert", "bart"])
def test_a_position_table_grows_and_keeps_its_trained_rows(name, checkpoint, sequences):
    run("finetune --task cifar10 --steps 0 --out out --data", sequences, "--model", checkpoint(name))
    before, after = (
        [table for key, table in sorted(weights(folder).items()) if "position" in key]
        for folder in (checkpoint(name), "out")
    )
    assert before and read("out", "config.json")["max_position_embeddings"] == 1026
    assert all(
        len(new) == len(old) + 930 and (new[: len(old)] == old).all() for old, new in zip(before, after, strict=True)
    )


@pytest.mark.parametrize(
    ("name", "readout", "checkpointing"),
    [*product(TINY, ["stock"], [False, True]), ("t5", "mean", False), ("ours", "stock", False)],
)
def test_grouped_long_rows_give_the_gradient_of_one_row_at_a_time(name, readout, checkpointing, checkpoint, pretrained):
    stored = open_model(str(pretrained if name == "ours" else checkpoint(name)))
    settings = {
        **head_settings(["a", "b", "c"]),
        **dropout_settings(stored.config, 0, 0),
        "prelingual_readout": readout,
        "use_cache": False,
    }
    model = Preparation(stored, settings, 0, max_length=400)().model
    rng = np.random.default_rng(0)
    rows = [[*rng.integers(10, 100, length), stored.config.eos_token_id or 2] for length in (399, 5, 150, 7, 140, 380)]
    labels, stock = rng.integers(3, size=6), copy.deepcopy(model)

    runtime = replace(choose_runtime(model, Processes(), 400, "fp32", 2), checkpointing=checkpointing)
    batch = Batch.of_rows(Rows.from_lists(rows), labels)
    assert 1 < len(list(runtime.split(batch, 2))) < 6
    loss = TrainingStep(model, Hyperparameters(steps=1, batch_size=6, lr=1, warmup=0), Processes(), runtime).backward(
        batch, 0
    )
    logits = torch.cat([stock(input_ids=torch.tensor([row])).logits.view(1, -1, 3).mean(1) for row in rows])
    expected = torch.nn.functional.cross_entropy(logits, torch.tensor(labels))
    expected.backward()
    torch.testing.assert_close(loss, expected.detach())
    for (key, ours), theirs in zip(model.named_parameters(), stock.parameters(), strict=True):
        assert (ours.grad - theirs.grad).norm() <= 1e-3 * theirs.grad.norm() + 1e-6, key


def test_reinit_all_keeps_no_weight_of_the_checkpoint(checkpoint, sequences):
    run(
        "finetune --task listops --steps 0 --seed 1 --reinit all --out out --data",
        sequences,
        "--model",
        checkpoint("gpt2"),
    )
    before, after = weights(checkpoint("gpt2")), weights("out")
    drawn = [key for key in before if before[key].ndim > 1]
    assert drawn and not any((before[key] == after[key][: len(before[key])]).any() for key in drawn)


def test_a_model_of_one_tasks_symbols_is_refused_for_another(checkpoint, sequences, stsb):
    run("finetune --task listops --steps 0 --out out --data", sequences, "--model", checkpoint("t5"))
    assert "only the symbols of listops" in fails("finetune --model out --task stsb --data", stsb)
    assert "listops" in fails("evaluate --model out --task cifar10 --out scored --data", sequences)


@pytest.mark.parametrize("name", TINY)
def test_frozen_weights_cast_once_give_the_loss_and_gradients_of_plain_autocast(name, checkpoint):
    stored = open_model(str(checkpoint(name)))
    model = Preparation(stored, {**head_settings(["a", "b"]), "use_cache": False}, 0)().model.eval()
    for module in model.modules():
        for parameter in module.parameters(recurse=False):
            parameter.requires_grad_(is_norm(module))
    norms, ids = [each for each in model.parameters() if each.requires_grad], stored.tokenizer.encode("a dog").ids
    ours = StockPath(model, bf16=True).losses(pack(Batch.of_rows(Rows.from_lists([ids]), np.array([1]))))[0]
    with torch.autocast("cpu", torch.bfloat16):
        logits = model(input_ids=torch.tensor([ids]), attention_mask=torch.ones(1, len(ids), dtype=int)).logits
    stock = torch.nn.functional.cross_entropy(logits.float(), torch.tensor([1]))
    gradients = [torch.autograd.grad(loss, norms, materialize_grads=True) for loss in (ours, stock)]
    torch.testing.assert_close([ours, gradients[0]], [stock, gradients[1]], rtol=0, atol=0)
    assert all(each.dtype == torch.float32 for each in model.parameters())
