"""Run any `transformers` classifier or language model through its own (stock) forward pass, on padded rows."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn import functional as F
from transformers.pytorch_utils import Conv1D

from prelingual.datasets_scripts.tokenization.special_tokens import TOKEN_TYPE_OFFSET
from prelingual.modeling.architectures import architecture_of
from prelingual.modeling.batches import Packed
from prelingual.modeling.heads import per_target_losses
from prelingual.modeling.introspection import has_language_head, readout_of, uses_gradient_checkpointing


class StockPath:
    """Has the same `outputs` and `losses` as a `FastPath`, for a model that has no fast forward pass."""

    def __init__(self, model: Any, bf16: bool = False) -> None:
        self.model, self.bf16 = model, bf16
        self.is_tested = architecture_of(model.config).ignores_padding
        self.can_pad = self.is_tested or self._ignores_padding()

    def outputs(self, packed: Packed) -> Tensor:
        """Return the logits at each target. A classifier's targets are its rows, and filler targets get zeros."""
        lengths = packed.offsets.diff()
        if has_language_head(self.model):
            return self._row_logits(packed.ids, lengths[lengths > 0].tolist())[packed.targets]
        logits = self._row_logits(packed.ids, lengths[: int(packed.weights.count_nonzero())].tolist())
        return F.pad(logits, (0, 0, 0, len(packed.targets) - len(logits)))

    def losses(self, packed: Packed) -> Tensor:
        return per_target_losses(self.outputs(packed), packed.labels)

    def _row_logits(self, ids: Tensor, lengths: list[int]) -> Tensor:
        rows = ids[: sum(lengths)].split(lengths)
        with torch.autocast(ids.device.type, torch.bfloat16, enabled=self.bf16):
            return self._logits(rows) if self.can_pad else torch.cat([self._logits((row,)) for row in rows])

    def _logits(self, rows: tuple[Tensor, ...]) -> Tensor:
        """Return a language model's logits for each token, end to end, or a classifier's for each row."""
        ids = torch.nn.utils.rnn.pad_sequence(list(rows), batch_first=True, padding_value=-1)
        real = ids >= 0
        ids = ids.where(real, self.model.config.pad_token_id)
        segments = {"token_type_ids": ids // TOKEN_TYPE_OFFSET} if ids.max() >= TOKEN_TYPE_OFFSET else {}
        inputs = {"input_ids": ids % TOKEN_TYPE_OFFSET, "attention_mask": real.long(), **segments}
        # Gradient checkpointing runs a layer again outside this call, where it would not get the cached weights.
        use_cached_casts = torch.is_autocast_enabled(ids.device.type) and not uses_gradient_checkpointing(self.model)
        logits = functional_call(
            self.model, self._frozen_in_bf16 if use_cached_casts else {}, kwargs=inputs, tie_weights=False
        ).logits.float()
        if has_language_head(self.model):
            return logits[real]
        if readout_of(self.model.config) == "stock":
            return logits
        return (logits * real[..., None]).sum(1) / real.sum(1, keepdim=True)

    @cached_property
    def _frozen_in_bf16(self) -> dict[str, Tensor]:
        """The frozen linear weights, cast to bf16 once. Autocast would otherwise cast them in every forward pass."""
        return {
            name: weight.to(torch.bfloat16)
            for prefix, module in self.model.named_modules()
            if type(module) in (torch.nn.Linear, Conv1D) and self.is_tested
            for name, weight in module.named_parameters(prefix)
            if not weight.requires_grad
        }

    @torch.no_grad()
    def _ignores_padding(self) -> bool:
        """Test whether padding a row leaves its logits unchanged.

        It does not for FNet, or for XLNet, which reads the last position. Such models take their rows one at a time.
        """
        config, was_training = self.model.config.get_text_config(), self.model.training
        last = config.eos_token_id if isinstance(getattr(config, "eos_token_id", None), int) else 9
        rows = (torch.tensor([*range(10, stop), last], device=self.model.device) for stop in (19, 40))
        short, long = (row.clamp(0, config.vocab_size - 1) for row in rows)  # ESM has only 33 tokens
        self.model.eval()
        alone, padded = self._logits((short,))[0], self._logits((short, long))[0]
        self.model.train(was_training)
        return torch.allclose(alone, padded, rtol=1e-3, atol=1e-5)
