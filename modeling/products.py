"""Faster fp32 matrix products for scoring. On AMD's processors MKL keeps to AVX2, at half of oneDNN's speed."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode


def fast_products(device: torch.device) -> AbstractContextManager[Any]:
    """For work without gradients, which oneDNN's operator does not have. With AVX2 alone, MKL is the faster."""
    wide = torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.backends.mkldnn.is_available()
    return OneDnnProducts() if device.type == "cpu" and wide else nullcontext()


class OneDnnProducts(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func in (F.linear, torch.addmm) and len(args) == 3 and not kwargs:
            # GPT-2's layers call addmm, with their weights the other way round.
            x, weight, bias = args if func is F.linear else (args[1], args[2].T, args[0])
            if _is_plain(x, weight, bias):
                return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
        return func(*args, **kwargs or {})


def _is_plain(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    fits = weight.ndim == 2 and x.ndim > 1 and (bias is None or bias.shape == weight.shape[:1])
    return fits and x.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
