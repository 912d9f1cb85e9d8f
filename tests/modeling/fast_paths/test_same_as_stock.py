"""The fast forward passes match the stock models, on the CPU and on a GPU if there is one."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification

from prelingual.datasets_scripts.corpora.opening import open_corpus
from prelingual.datasets_scripts.rows import Rows
from prelingual.modeling.batches import Batch, pack
from prelingual.modeling.fast_paths.base import FastPath, look_up_by_product
from prelingual.modeling.fast_paths.dropout import drop
from prelingual.modeling.new_models import Blueprint
from prelingual.modeling.objectives import CAUSAL, MASKED
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import choose_runtime
from prelingual.training.engine.sampling import language_modeling_batches, shuffled_rows
from prelingual.training.engine.step import TrainingStep
from prelingual.training.recipes.presets import PRESETS, Hyperparameters

VOCAB = 300
DECODERS = ["gpt2", "gpt-neox", "roberta", "llama", "qwen3"]
CLASSIFIERS = ["regression", "modernbert regression", "llama regression"]
EVERY_KIND = ["mlm", "modernbert", *CLASSIFIERS, *DECODERS]
TRAINING = Hyperparameters(steps=10, batch_size=8, lr=1e-3, warmup=0)
GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def model_and_batch(objective, seed=0, dropout=0.0, preset="tiny"):
    """`objective` is one of EVERY_KIND. Plain "mlm" and "regression" are RoBERTa's."""
    name = "roberta" if objective in ("mlm", "regression") else objective.split()[0]
    causal = objective.split()[0] in DECODERS
    blueprint = Blueprint(name, CAUSAL if causal else MASKED, PRESETS[preset].architecture)
    if name == "qwen3":  # as published: heads that share keys and values
        blueprint = replace(blueprint, copied={"num_key_value_heads": 2})
    model = blueprint.build(VOCAB, 128, dropout, preset, 0)
    rng = np.random.default_rng(seed)
    lengths = np.array([126, 1, *rng.integers(2, 100, 6)])  # the first fills every position
    rows = Rows.of(rng.integers(5, VOCAB, lengths.sum()), lengths)
    batch = (CAUSAL if causal else MASKED).batch(rows, VOCAB, rng)
    if objective in CLASSIFIERS:
        model.config.num_labels = 1
        model = AutoModelForSequenceClassification.from_config(model.config)
        batch = Batch.of_rows(rows.wrap(0, 2), 5 * rng.random(8))
    with torch.no_grad():
        for parameter in model.parameters():  # fresh biases and norms would hide a missing one
            parameter += 0.02 * torch.randn_like(parameter)
    return model, batch


def stock_loss(model, batch):
    real = np.arange(batch.rows.lengths.max()) < batch.rows.lengths[:, None]
    ids, labels = np.ones(real.shape, np.int64), batch.labels.astype(np.float32)
    ids[real] = batch.rows.ids
    if model.can_generate():
        labels = np.where(real, ids, -100)  # which it shifts itself
    elif batch.labels.dtype.kind != "f":
        labels = np.full(real.shape, -100)
        labels.flat[np.flatnonzero(real)[batch.targets]] = batch.labels
    ids, real, labels = (torch.from_numpy(array).to(model.device) for array in (ids, real, labels))
    return model(input_ids=ids, attention_mask=real.long(), labels=labels).loss


def training_step_for(model, precision="fp32", micro_batch=8, compilation="off", training=TRAINING):
    processes = Processes()
    return TrainingStep(
        model, training, processes, choose_runtime(model, processes, 128, precision, micro_batch, compilation)
    )


def gradient(model):
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


@pytest.mark.parametrize("objective", EVERY_KIND)
@pytest.mark.parametrize(("preset", "micro_batch"), [("tiny", 8), ("tiny", 4), ("tiny", 1), ("paper", 8)])
def test_loss_and_every_gradient_equal_stock_in_fp32(objective, preset, micro_batch):
    model, batch = model_and_batch(objective, preset=preset)
    training_step = training_step_for(model, micro_batch=micro_batch)
    assert isinstance(training_step.forward, FastPath)
    loss = training_step.backward(batch, 0)
    stock = copy.deepcopy(model)
    stock.zero_grad()
    expected = stock_loss(stock, batch)
    expected.backward()
    torch.testing.assert_close(loss, expected.detach(), rtol=1e-5, atol=0)
    for (name, ours), theirs in zip(model.named_parameters(), stock.parameters(), strict=True):
        assert (ours.grad - theirs.grad).norm() <= 1e-4 * theirs.grad.norm() + 1e-6, name


@pytest.mark.parametrize("objective", ["mlm", "gpt-neox"])
def test_a_language_model_with_no_fast_path_trains_through_its_stock_forward_pass(objective, monkeypatch):
    model, batch = model_and_batch(objective)
    fast, gradients = training_step_for(model).backward(batch, 0), gradient(model)
    monkeypatch.setattr("prelingual.modeling.runtime._fast_path", lambda model: None)
    torch.testing.assert_close(training_step_for(model, micro_batch=3).backward(batch, 0), fast)
    torch.testing.assert_close(gradient(model), gradients)


@pytest.mark.parametrize("objective", ["mlm", "gpt2"])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_loss_taken_in_parts_changes_no_bit(objective, precision, monkeypatch):
    model, batch = model_and_batch(objective, dropout=0.1)
    training_step = training_step_for(model, precision)
    whole, gradients = training_step.backward(batch, 0), gradient(model)
    monkeypatch.setattr("prelingual.modeling.fast_paths.base.CPU_LOGITS_AT_ONCE", 7 * VOCAB)
    assert len(batch.targets) > 2 * 7
    assert torch.equal(training_step.backward(batch, 0), whole) and torch.equal(gradient(model), gradients)


@pytest.mark.parametrize("objective", EVERY_KIND)
@pytest.mark.parametrize("compilation", ["off", pytest.param("on", marks=GPU)])
def test_bf16_is_within_rounding_of_stock_fp32(objective, compilation):
    model, _ = model_and_batch(objective)
    training_step = training_step_for(model, "bf16", micro_batch=4, compilation=compilation)
    stock = copy.deepcopy(model)
    for seed in (0, 1, 0):  # on a GPU, the third replays the graphs of the first
        _, batch = model_and_batch(objective, seed)
        loss = training_step.backward(batch, seed)
        stock.zero_grad()
        expected = stock_loss(stock, batch)
        expected.backward()
        assert loss.item() == pytest.approx(expected.item(), rel=0.01)
        assert (gradient(model) - gradient(stock)).norm() < 0.02 * gradient(stock).norm()


def test_steps_equal_stock_adamw_with_clipping_and_no_decay_on_biases_and_norms():
    model, batch = model_and_batch("mlm")
    training = replace(TRAINING, weight_decay=10.0, epsilon=1e-4)
    training_step = training_step_for(model, training=training)
    stock = copy.deepcopy(model)
    spared = {name for name, _ in stock.named_parameters() if "bias" in name or "norm" in name.lower()}
    groups = [{"params": [p], "weight_decay": 0 if name in spared else 10.0} for name, p in stock.named_parameters()]
    optimizer = torch.optim.AdamW(groups, 1e-3, eps=1e-4)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, 10)
    for step in range(3):
        training_step(batch, step)
        optimizer.zero_grad()
        stock_loss(stock, batch).backward()
        assert torch.nn.utils.clip_grad_norm_(stock.parameters(), 1) > 1
        optimizer.step()
        schedule.step()
    torch.testing.assert_close(model.state_dict(), stock.state_dict(), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("precision", "compilation"),
    [("fp32", "off"), pytest.param("bf16", "off", marks=GPU), pytest.param("bf16", "on", marks=GPU)],
)
def test_dropout_follows_the_step_and_is_distributed_as_stock(precision, compilation):
    model, batch = model_and_batch("regression", dropout=0.3)
    batch = batch.slice(1, 4)
    training_step = training_step_for(model, precision, compilation=compilation)
    ours = np.array([training_step.backward(batch, step).item() for step in range(150)])
    assert training_step.backward(batch, 0).item() == ours[0] != ours[1]
    with torch.no_grad():
        theirs = np.array([stock_loss(model, batch).item() for _ in range(150)])
    assert abs(ours.mean() - theirs.mean()) < 4 * theirs.std() * (2 / 150) ** 0.5
    assert 0.75 < ours.std() / theirs.std() < 1.33


@pytest.mark.parametrize("objective", ["gpt2", "gpt-neox", "llama", "modernbert"])
def test_a_language_model_drops_out_as_much_as_stock(objective):
    model, batch = model_and_batch(objective, dropout=0.4)
    batch, training_step = batch.slice(1, 3), training_step_for(model)
    ours = np.array([training_step.backward(batch, step).item() for step in range(150)])
    with torch.no_grad():
        theirs = np.array([stock_loss(model, batch).item() for _ in range(150)])
    assert abs(ours.mean() - theirs.mean()) < 4 * theirs.std() * (2 / 150) ** 0.5
    assert 0.75 < ours.std() / theirs.std() < 1.33


def test_a_look_up_by_product_is_an_embedding_even_under_autocast():
    table, indices, weights = torch.randn(128, 16, requires_grad=True), torch.randint(128, (999,)), torch.randn(999, 16)
    with torch.autocast("cpu", torch.bfloat16):
        ours, stock = look_up_by_product(indices, table), torch.nn.functional.embedding(indices, table)
    assert torch.equal(ours, stock)
    torch.testing.assert_close(torch.autograd.grad(ours, table, weights), torch.autograd.grad(stock, table, weights))


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped, scale = drop(torch.ones(999, 1001), 0.1)
    assert (dropped == 0).float().mean().item() == pytest.approx(0.1, abs=0.001)
    assert scale == pytest.approx(1 / 0.9, rel=1e-4)


def test_filler_gives_few_shapes_and_weighs_nothing():
    shapes = set()
    for tokens in range(16_000, 17_000, 7):  # across a power of two
        rows = Rows.of(np.full(tokens, 7), np.diff(np.linspace(0, tokens, 151).astype(int)))
        packed = pack(Batch.of_rows(rows, np.ones(150)), 1 / 150)
        assert packed.offsets[-1] == len(packed.ids) < 1.032 * tokens
        assert packed.weights.sum().item() == pytest.approx(1)
        shapes.add(tuple(len(tensor) for tensor in packed))
    assert len(shapes) <= 4


def test_running_out_of_memory_splits_the_batch_and_keeps_the_gradient():
    model, batch = model_and_batch("mlm")
    training_step = training_step_for(model)
    training_step.backward(batch, 0)
    expected, losses = gradient(model), training_step.forward.losses

    def cramped(packed):
        if len(packed.ids) > 256:
            raise torch.OutOfMemoryError
        return losses(packed)

    training_step.forward.losses = cramped
    training_step.backward(batch, 0)
    assert training_step.micro_batch < 8
    torch.testing.assert_close(gradient(model), expected)


@pytest.mark.parametrize("objective", ["mlm", "gpt2", "gpt-neox"])
@pytest.mark.slow
def test_300_steps_in_the_default_precision_follow_the_stock_fp32_curve(objective):
    model, _ = model_and_batch(objective)
    training = replace(TRAINING, steps=300, batch_size=16, weight_decay=0)
    corpus = open_corpus(f"flat-parentheses:L2,vocab_size={VOCAB},min_length=4,max_length=12", tokens=50_000)
    batches = language_modeling_batches(
        shuffled_rows(corpus.block("train", 0), training),
        VOCAB,
        training,
        MASKED if objective == "mlm" else CAUSAL,
    )
    training_step = training_step_for(model, "auto", 16, training=training)
    stock = copy.deepcopy(model)
    optimizer, ours, theirs = torch.optim.AdamW(stock.parameters(), weight_decay=0), [], []
    for step in range(training.steps):
        ours.append(training_step(batches(step), step).item())
        optimizer.zero_grad()
        optimizer.param_groups[0]["lr"] = training.lr_at(step)
        (loss := stock_loss(stock, batches(step))).backward()
        torch.nn.utils.clip_grad_norm_(stock.parameters(), 1)
        optimizer.step()
        theirs.append(loss.item())
    ours, theirs = (np.reshape(losses, (-1, 20)).mean(1) for losses in (ours, theirs))
    assert theirs[-1] < theirs[0] - 0.5 and ours == pytest.approx(theirs, abs=0.02)
