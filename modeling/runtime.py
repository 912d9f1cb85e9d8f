"""How a recipe is computed. Each choice follows a rule, never a timing, and is recorded with the run."""

import ctypes
import platform
import shutil
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from typing import Any

import torch

from prelingual.errors import require
from prelingual.modeling.processes import Processes
from prelingual.modeling.roberta import Roberta
from prelingual.runs import Json

CPU_MICRO_TOKENS = 4096  # more gains no speed, and outgrows the caches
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

    def wrap(self, model: Any) -> Roberta:
        return Roberta(model, self.precision == "bf16", self.flash, self.compiled)

    def describe(self) -> Json:
        return asdict(self)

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
    flash = cuda and precision == "bf16" and config.hidden_size % (8 * config.num_attention_heads) == 0
    can_compile = flash and bool(find_spec("triton") and shutil.which("gcc"))
    require(compilation != "on" or can_compile, "--compile on needs a CUDA GPU in bf16, Triton and gcc.")
    flops = 6 * model.num_parameters() * rows * max_length / processes.count
    return Runtime(
        device=torch.cuda.get_device_name(device) if cuda else device.type,
        processes=processes.count,
        threads=torch.get_num_threads(),
        precision=precision,
        micro_batch=micro_batch or max(1, (_gpu_tokens(model, device) if cuda else CPU_MICRO_TOKENS) // max_length),
        flash=flash,
        compiled=compilation == "on" or (compilation == "auto" and can_compile and flops > FLOPS_WORTH_COMPILING),
    )


def has_bf16(device: torch.device) -> bool:
    """In hardware: where bf16 is emulated, it can be 40 times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported() and _onednn_has_bf16()


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, and every step then faults their pages in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, -1)
        libc.mallopt(mmap_max, 0)


def _onednn_has_bf16() -> bool:
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def _gpu_tokens(model: Any, device: torch.device) -> int:
    """What fits in half the memory that the weights and AdamW leave."""
    config = model.config
    bytes_per_token = 64 * config.num_hidden_layers * config.hidden_size + 2 * config.vocab_size
    spare = torch.cuda.get_device_properties(device).total_memory - 20 * model.num_parameters()
    return spare // 2 // bytes_per_token
