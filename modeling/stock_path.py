"""Any `transformers` classifier, by its own forward pass on padded rows."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn import functional as F
from transformers.pytorch_utils import Conv1D

from prelingual.datasets_scripts.tokenization.special_tokens import SEGMENT
from prelingual.modeling.architectures import architecture_of
from prelingual.modeling.batches import Packed
from prelingual.modeling.heads import losses_of
from prelingual.modeling.introspection import readout_of, recomputes


class StockPath:
    def __init__(self, model: Any, bf16: bool = False) -> None:
        self.model, self.bf16 = model, bf16
        self.is_tested = architecture_of(model.config).ignores_padding
        self.pads = self.is_tested or self._ignores_padding()

    def outputs(self, packed: Packed) -> Tensor:
        """The logits of each row. Filler gets zeros."""
        lengths = packed.offsets.diff()[: int(packed.weights.count_nonzero())].tolist()
        rows = packed.ids[: sum(lengths)].split(lengths)
        with torch.autocast(packed.ids.device.type, torch.bfloat16, enabled=self.bf16):
            logits = self._logits(rows) if self.pads else torch.cat([self._logits((row,)) for row in rows])
        return F.pad(logits, (0, 0, 0, len(packed.targets) - len(rows)))

    def losses(self, packed: Packed) -> Tensor:
        return losses_of(self.outputs(packed), packed.labels)

    def _logits(self, rows: tuple[Tensor, ...]) -> Tensor:
        grid = torch.nn.utils.rnn.pad_sequence(list(rows), batch_first=True, padding_value=-1)
        real = grid >= 0
        grid = grid.where(real, self.model.config.pad_token_id)
        segments = {"token_type_ids": grid // SEGMENT} if grid.max() >= SEGMENT else {}
        inputs = {"input_ids": grid % SEGMENT, "attention_mask": real.long(), **segments}
        # A checkpointed layer runs again outside this call, and must then meet the same weights.
        casts = torch.is_autocast_enabled(grid.device.type) and not recomputes(self.model)
        logits = functional_call(
            self.model, self._frozen_in_bf16 if casts else {}, kwargs=inputs, tie_weights=False
        ).logits.float()
        if readout_of(self.model.config) == "stock":
            return logits
        return (logits * real[..., None]).sum(1) / real.sum(1, keepdim=True)

    @cached_property
    def _frozen_in_bf16(self) -> dict[str, Tensor]:
        """The weights that autocast would cast anew at every pass, though they never change."""
        return {
            name: weight.to(torch.bfloat16)
            for prefix, module in self.model.named_modules()
            if type(module) in (torch.nn.Linear, Conv1D) and self.is_tested
            for name, weight in module.named_parameters(prefix)
            if not weight.requires_grad
        }

    @torch.no_grad()
    def _ignores_padding(self) -> bool:
        """Some do not, such as XLNet, which reads the last place, and FNet. Those take their rows one by one."""
        config, was_training = self.model.config, self.model.training
        last = config.eos_token_id if isinstance(getattr(config, "eos_token_id", None), int) else 9
        short, long = (torch.tensor([*range(10, stop), last], device=self.model.device) for stop in (19, 40))
        self.model.eval()
        alone, padded = self._logits((short,))[0], self._logits((short, long))[0]
        self.model.train(was_training)
        return torch.allclose(alone, padded, rtol=1e-3, atol=1e-5)
