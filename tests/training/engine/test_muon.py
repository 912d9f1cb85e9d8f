"""Our batched Muon takes the same steps as torch's, and trains only the layers' matrices."""

import copy

import pytest
import torch

from prelingual.modeling.new_models import Blueprint
from prelingual.modeling.objectives import CAUSAL, MASKED
from prelingual.training.engine import muon
from prelingual.training.engine.muon import Muon, layer_matrices, orthogonalise
from prelingual.training.recipes.presets import PRESETS


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("entries_at_once", [1, 2**24])
def test_steps_equal_torch_muon_within_its_bf16_rounding(dtype, entries_at_once, monkeypatch):
    monkeypatch.setattr(muon, "ENTRIES_AT_ONCE", entries_at_once)
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in [(48, 16), (48, 16), (16, 40), (16, 16)]]
    ours, theirs = copy.deepcopy(start), copy.deepcopy(start)
    optimizers = Muon(ours, 0.1, 0.1, dtype), torch.optim.Muon(theirs, 0.1, 0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(4):
        for size, (one, other) in enumerate(zip(ours, theirs, strict=True)):
            one.grad = other.grad = 10.0**size * torch.randn_like(one)
        for optimizer in optimizers:
            optimizer.step()
    for first, one, other in zip(start, ours, theirs, strict=True):
        assert (one - other).norm() < 0.04 * (other - first).norm()


def test_singular_values_end_near_one_and_a_zero_gradient_stays_zero():
    torch.manual_seed(0)
    matrices = torch.stack([torch.randn(20, 60) * torch.logspace(-1.5, 0, 20)[:, None], torch.zeros(20, 60)])
    spread, zero = torch.linalg.svdvals(orthogonalise(matrices))
    assert spread.min() > 0.6 and spread.max() < 1.25 and not zero.any()


@pytest.mark.parametrize(
    ("name", "objective", "per_layer"), [("modernbert", MASKED, 4), ("llama", CAUSAL, 7), ("gpt2", CAUSAL, 4)]
)
def test_embeddings_and_output_layers_are_left_to_adamw(name, objective, per_layer):
    model = Blueprint(name, objective, PRESETS["tiny"].architecture).build(50, 16, 0.0, "tiny", 0)
    matrices = set(layer_matrices(model))
    names = [name for name, parameter in model.named_parameters() if parameter in matrices]
    assert len(names) == 2 * per_layer and all(".layers." in name or ".h." in name for name in names)
