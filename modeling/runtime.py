"""How a recipe is computed. Each choice follows a rule, never a timing, and is recorded with the run."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from math import inf
from typing import Any

import psutil
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from prelingual.allocator import keep_freed_memory
from prelingual.datasets_scripts.tokenization.special_tokens import POSITIONS
from prelingual.errors import require
from prelingual.modeling.architectures import architecture_of, objective_of
from prelingual.modeling.batches import Batch
from prelingual.modeling.fast_paths.base import FastPath
from prelingual.modeling.introspection import attention_blocks
from prelingual.modeling.processes import Processes
from prelingual.modeling.stock_path import StockPath
from prelingual.runs import Json

CPU_MICRO_TOKENS = 4096  # more gains no speed, and outgrows the caches
CPU_PADDING, GPU_PADDING = 256, 8192
FLOPS_WORTH_COMPILING = 2e16  # on an H100, about where the time saved repays the compiler's


@dataclass(frozen=True)
class Runtime:
    device: str
    processes: int
    threads: int
    precision: str
    micro_batch: int
    flash: bool
    """Flash attention, and in training CUDA graphs, which need it."""
    compiled: bool
    grouped: int = 0
    """If rows are grouped by length, the longest: a micro-batch holds as many tokens as that many of those."""
    padding: int = 0
    """The tokens of padding that cost as much as one more micro-batch."""
    checkpointing: bool = False

    def wrap(self, model: Any) -> FastPath | StockPath:
        bf16 = self.precision == "bf16"
        fast_path = _fast_path(model)
        return fast_path(model, bf16, self.flash, self.compiled) if fast_path else StockPath(model, bf16)

    def split(self, batch: Batch, micro_batch: int) -> Iterator[Batch]:
        """The order of the rows is kept if it is by length, or if they are not grouped."""
        if self.grouped:
            return batch.by_length().group(micro_batch * self.grouped, self.padding or inf)
        return batch.split(micro_batch)

    def describe(self) -> Json:
        return {name: value for name, value in asdict(self).items() if value or name in ("flash", "compiled")}

    def __str__(self) -> str:
        where = f"{self.threads} CPU thread{'s' * (self.threads > 1)}" if self.device == "cpu" else self.device
        return f"{where}{f' × {self.processes} processes' * (self.processes > 1)}, {self.precision}"


def choose_runtime(
    model: Any,
    processes: Processes,
    max_length: int,
    precision: str = "auto",
    micro_batch: int | None = None,
    compilation: str = "off",
    rows: int = 0,
) -> Runtime:
    """Move the model to its device, for work on `rows` rows of at most `max_length` tokens."""
    device, config = processes.device, model.config
    model.to(device)
    keep_freed_memory()
    if precision == "auto":
        precision = "bf16" if has_bf16(device) else "fp32"
    cuda = device.type == "cuda"
    require(not cuda or precision == "fp32" or has_bf16(device), "This GPU has no bf16. Leave --precision out.")
    fast = bool(_fast_path(model))
    flash = fast and cuda and precision == "bf16" and config.hidden_size % (8 * config.num_attention_heads) == 0
    can_compile = flash and bool(find_spec("triton") and shutil.which("gcc"))
    require(
        compilation != "on" or can_compile,
        "--compile on needs RoBERTa or a language model, a CUDA GPU in bf16, Triton and gcc.",
    )
    flops = 6 * model.num_parameters() * rows * max_length / processes.count
    fitting = _spare_memory(model, device) // 2 // _row_memory(model, max_length, flash)
    return Runtime(
        device=torch.cuda.get_device_name(device) if cuda else device.type,
        processes=processes.count,
        threads=torch.get_num_threads(),
        precision=precision,
        micro_batch=micro_batch or max(1, fitting if cuda else min(fitting, CPU_MICRO_TOKENS // max_length)),
        flash=flash,
        compiled=compilation == "on" or (compilation == "auto" and can_compile and flops > FLOPS_WORTH_COMPILING),
        grouped=max_length if not fast or (max_length > POSITIONS and not flash) else 0,
        padding=0 if fast else GPU_PADDING if cuda else CPU_PADDING,
        checkpointing=bool(rows) and not fast and fitting < 1 and model.supports_gradient_checkpointing,
    )


def _fast_path(model: Any) -> type[FastPath] | None:
    return architecture_of(model.config).fast_path(model)


def has_bf16(device: torch.device) -> bool:
    """In hardware: where bf16 is emulated, it can be 40 times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported() and _onednn_has_bf16()


def _onednn_has_bf16() -> bool:
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def _spare_memory(model: Any, device: torch.device) -> int:
    """What the weights and AdamW leave. A CPU has other work, and a heap that fragments."""
    cuda = device.type == "cuda"
    total = torch.cuda.get_device_properties(device).total_memory if cuda else psutil.virtual_memory().total // 2
    return total - 4 * model.num_parameters() - 16 * model.num_parameters(only_trainable=True)


def _row_memory(model: Any, length: int, flash: bool) -> int:
    """The bytes that the backward pass needs for one row."""
    config = model.config
    scores = 0 if flash else 16 * getattr(config, "num_attention_heads", 12) * length
    # A target takes about 14 bytes for each logit.
    logits = round(14 * objective_of(config).target_share) * config.vocab_size * bool(_fast_path(model))
    return length * (attention_blocks(model) * (64 * config.hidden_size + scores) + logits)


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
