"""Dropout. On a CPU, torch's own spends a sixth of a step on random numbers."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

LEVELS = 2**16


def drop(x: Tensor, p: float) -> tuple[Tensor, float]:
    """`x` with a share `p` zeroed, and the factor that restores its mean, for the caller to apply where it is cheap."""
    if not p:
        return x, 1.0
    if x.device.type != "cpu":
        return F.dropout(x, p), 1.0
    cut = min(round(p * LEVELS), LEVELS - 1)  # 16 bits hold p to within 0.00001
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(-(-x.numel() // 4))
    keep = bits.view(np.uint16)[: x.numel()] >= cut
    return x * torch.from_numpy(keep.view(np.uint8)).view(x.shape).to(x.dtype), LEVELS / (LEVELS - cut)


def rate(dropout: nn.Dropout) -> float:
    return dropout.p if dropout.training else 0.0


def dropped(x: Tensor, dropout: nn.Dropout) -> Tensor:
    x, scale = drop(x, rate(dropout))
    return x if scale == 1 else x * scale


def add_dropped(residual: Tensor, update: Tensor, dropout: nn.Dropout) -> Tensor:
    update, scale = drop(update, rate(dropout))
    return torch.add(residual, update, alpha=scale)
