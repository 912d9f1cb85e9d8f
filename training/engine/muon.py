"""The optimiser Muon (Jordan et al. 2024), which orthogonalises the update of each weight matrix."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

MOMENTUM = 0.95
NEWTON_SCHULZ_STEPS = 5
COEFFICIENTS = (3.4445, -4.7750, 2.0315)
"""Each Newton-Schulz step maps a singular value `s` to `a s + b s³ + c s⁵`, which pushes it towards 1."""
ADAMW_RMS = 0.2
"""Updates are scaled to this root mean square, which is typical of AdamW's, so that both can share a learning rate."""
ENTRIES_AT_ONCE = 2**24


class Muon(torch.optim.Optimizer):
    """The mathematics of `torch.optim.Muon` with `adjust_lr_fn="match_rms_adamw"`.

    That class takes one matrix at a time and always computes in bf16, which is very slow on a CPU without it. This one
    takes the matrices of one shape as a batch, and computes in `dtype`.
    """

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for matrix in group["params"]:
                if matrix.grad is not None:
                    by_shape[matrix.shape].append(matrix)
            for shape, matrices in by_shape.items():
                at_once = max(1, ENTRIES_AT_ONCE // shape.numel())
                for first in range(0, len(matrices), at_once):
                    self._update(matrices[first : first + at_once], group["lr"], group["weight_decay"])

    def _update(self, matrices: list[Any], lr: float | Tensor, weight_decay: float) -> None:
        for matrix in matrices:
            if not self.state[matrix]:
                self.state[matrix]["momentum"] = torch.zeros_like(matrix)
        momenta = [self.state[matrix]["momentum"] for matrix in matrices]
        gradients = [matrix.grad for matrix in matrices]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        nesterov = torch.stack(torch._foreach_lerp(gradients, momenta, MOMENTUM))
        updates = orthogonalise(nesterov.to(self.dtype)).to(nesterov.dtype, memory_format=torch.contiguous_format)
        updates *= lr * ADAMW_RMS * max(matrices[0].shape) ** 0.5
        torch._foreach_mul_(matrices, 1 - lr * weight_decay)
        torch._foreach_sub_(matrices, updates.unbind())


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of each matrix of a batch close to 1, keeping its singular vectors."""
    a, b, c = COEFFICIENTS
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x.mT @ x if is_tall else x @ x.mT  # the smaller of the two
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        polynomial.diagonal(dim1=1, dim2=2).add_(a)
        x = x @ polynomial if is_tall else polynomial @ x
    return x


def layer_matrices(model: nn.Module) -> list[Tensor]:
    """Return the trained weight matrices of a model's layers. Embeddings and output layers are left to AdamW."""
    stacks = (module for module in model.modules() if isinstance(module, nn.ModuleList))
    weights = (part.weight for stack in stacks for part in stack.modules() if isinstance(part, nn.Linear | Conv1D))
    return [weight for weight in dict.fromkeys(weights) if weight.requires_grad]
