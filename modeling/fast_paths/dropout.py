"""Faster dropout for the CPU, where torch's own spends a sixth of a training step on drawing random numbers."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

LEVELS = 2**16


def drop(x: Tensor, p: float) -> tuple[Tensor, float]:
    """Zero a fraction `p` of `x`. Return the result, and the factor that restores its mean.

    The caller applies the factor wherever that is cheapest.
    """
    if not p:
        return x, 1.0
    if x.device.type != "cpu":
        return F.dropout(x, p), 1.0
    threshold = min(round(p * LEVELS), LEVELS - 1)  # 16 bits hold p to within 0.00001
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(-(-x.numel() // 4))
    keep = bits.view(np.uint16)[: x.numel()] >= threshold
    return x * torch.from_numpy(keep.view(np.uint8)).view(x.shape).to(x.dtype), LEVELS / (LEVELS - threshold)


def dropout_rate(dropout: nn.Dropout) -> float:
    return dropout.p if dropout.training else 0.0


def dropped(x: Tensor, dropout: nn.Dropout) -> Tensor:
    """Apply dropout at the rate of this module."""
    x, scale = drop(x, dropout_rate(dropout))
    return x if scale == 1 else x * scale


def add_dropped(residual: Tensor, update: Tensor, dropout: nn.Dropout) -> Tensor:
    """Return `residual + dropout(update)`."""
    update, scale = drop(update, dropout_rate(dropout))
    return torch.add(residual, update, alpha=scale)
