"""Choose how a run is computed: precision, micro-batch size, attention kernel and compilation.

Each choice follows a fixed rule, never a timing, and is recorded with the run.
"""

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
from prelingual.modeling.introspection import attention_blocks, head_size_of
from prelingual.modeling.processes import Processes
from prelingual.modeling.stock_path import StockPath
from prelingual.runs import Json

CPU_MICRO_TOKENS = 4096  # larger micro-batches are no faster, and outgrow the CPU's caches
CPU_PADDING, GPU_PADDING = 256, 8192  # the values of `Runtime.padding`
FLASH_HEAD_SIZES = range(8, 193, 8)
FLOPS_WORTH_COMPILING = 2e16  # on an H100, about where compiling saves as much time as it takes


@dataclass(frozen=True)
class Runtime:
    """The choices that `choose_runtime` made. `run.json` stores these fields by name."""

    device: str
    processes: int
    threads: int
    precision: str
    micro_batch: int
    flash: bool
    """Whether to use flash attention. Training then also uses CUDA graphs, which depend on it."""
    compiled: bool
    grouped: int = 0
    """The longest row's length if rows are grouped by length, and otherwise 0.

    A grouped micro-batch holds up to `micro_batch * grouped` tokens, so more rows fit when they are short.
    """
    padding: int = 0
    """The number of padding tokens that cost as much time as one more micro-batch. 0 means no limit on padding."""
    checkpointing: bool = False
    """Whether to start with gradient checkpointing on."""

    def wrap(self, model: Any) -> FastPath | StockPath:
        """Return the model's fast forward pass if it has one, and otherwise its stock forward pass."""
        bf16 = self.precision == "bf16"
        fast_path = _fast_path(model)
        return fast_path(model, bf16, self.flash, self.compiled) if fast_path else StockPath(model, bf16)

    def split(self, batch: Batch, micro_batch: int) -> Iterator[Batch]:
        """Divide a batch into micro-batches. Rows keep their order, except that grouping sorts them by length."""
        if self.grouped:
            return batch.by_length().group(micro_batch * self.grouped, self.padding or inf)
        return batch.split(micro_batch)

    def describe(self) -> Json:
        """Return the entries for `run.json`. The optional fields are left out when they are unset."""
        return {name: value for name, value in asdict(self).items() if value or name in ("flash", "compiled")}

    def __str__(self) -> str:
        where = self.device
        if self.device == "cpu":
            where = f"{self.threads} CPU threads" if self.threads > 1 else f"{self.threads} CPU thread"
        if self.processes > 1:
            where += f" × {self.processes} processes"
        return f"{where}, {self.precision}"


def choose_runtime(
    model: Any,
    processes: Processes,
    max_length: int,
    precision: str = "auto",
    micro_batch: int | None = None,
    compilation: str = "off",
    rows: int = 0,
) -> Runtime:
    """Move the model to its device, and choose the runtime for rows of at most `max_length` tokens.

    `rows` is the number of rows that training will process in all, and 0 for inference.
    """
    device, config = processes.device, model.config
    model.to(device)
    keep_freed_memory()
    if precision == "auto":
        precision = "bf16" if has_bf16(device) else "fp32"
    cuda = device.type == "cuda"
    require(not cuda or precision == "fp32" or has_bf16(device), "This GPU has no bf16. Leave --precision out.")
    fast = bool(_fast_path(model))
    flash = fast and cuda and precision == "bf16" and head_size_of(config) in FLASH_HEAD_SIZES
    can_compile = flash and bool(find_spec("triton") and shutil.which("gcc"))
    require(
        compilation != "on" or can_compile,
        "--compile on needs a model with a fast path, a CUDA GPU in bf16, Triton and gcc.",
    )
    flops = 6 * model.num_parameters() * rows * max_length / processes.count
    rows_that_fit = _spare_memory(model, device) // 2 // _row_memory(model, max_length, flash)
    if not micro_batch:
        micro_batch = max(1, rows_that_fit if cuda else min(rows_that_fit, CPU_MICRO_TOKENS // max_length))
    padding = GPU_PADDING if cuda else CPU_PADDING
    return Runtime(
        device=torch.cuda.get_device_name(device) if cuda else device.type,
        processes=processes.count,
        threads=torch.get_num_threads(),
        precision=precision,
        micro_batch=micro_batch,
        flash=flash,
        compiled=compilation == "on" or (compilation == "auto" and can_compile and flops > FLOPS_WORTH_COMPILING),
        grouped=max_length if not fast or (max_length > POSITIONS and not flash) else 0,
        padding=0 if fast else padding,
        checkpointing=bool(rows) and not fast and rows_that_fit < 1 and model.supports_gradient_checkpointing,
    )


def _fast_path(model: Any) -> type[FastPath] | None:
    return architecture_of(model.config).fast_path(model)


def has_bf16(device: torch.device) -> bool:
    """Return whether the device supports bf16 in hardware. Emulated bf16 can be 40 times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported() and _onednn_has_bf16()


def _onednn_has_bf16() -> bool:
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def _spare_memory(model: Any, device: torch.device) -> int:
    """Estimate the bytes left after the weights, their gradients and AdamW's state.

    Only half of a CPU's memory is counted, because other programs use it and the heap fragments.
    """
    cuda = device.type == "cuda"
    total = torch.cuda.get_device_properties(device).total_memory if cuda else psutil.virtual_memory().total // 2
    return total - 4 * model.num_parameters() - 16 * model.num_parameters(only_trainable=True)


def _row_memory(model: Any, length: int, flash: bool) -> int:
    """Estimate the bytes that the backward pass needs for one row."""
    config = model.config.get_text_config()
    scores = 0 if flash else 16 * getattr(config, "num_attention_heads", 12) * length
    logits = 0
    if _fast_path(model):  # a target takes about 14 bytes for each logit
        logits = round(14 * objective_of(config).target_share()) * config.vocab_size
    return length * (attention_blocks(model) * (64 * config.hidden_size + scores) + logits)


def onednn_inference(device: torch.device) -> AbstractContextManager[Any]:
    """Return a context in which linear layers run on oneDNN, if this is a CPU with AVX-512.

    Use it only for inference, since oneDNN's operator has no gradient. With only AVX2, the default MKL is faster.
    """
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.backends.mkldnn.is_available()
    return OneDnnLinear() if device.type == "cpu" and has_avx512 else nullcontext()


class OneDnnLinear(TorchFunctionMode):
    """Sends fp32 linear layers to oneDNN's operator, and leaves every other function alone."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func in (F.linear, torch.addmm) and len(args) == 3 and not kwargs:
            # GPT-2's layers call addmm, with their weights the other way round.
            x, weight, bias = args if func is F.linear else (args[1], args[2].T, args[0])
            if _suits_onednn(x, weight, bias):
                return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
        return func(*args, **kwargs or {})


def _suits_onednn(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    fits = weight.ndim == 2 and x.ndim > 1 and (bias is None or bias.shape == weight.shape[:1])
    return fits and x.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
