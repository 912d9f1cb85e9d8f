"""LayerNorm tuning through peft, and the adapter that it leaves."""

import copy
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import LNTuningConfig, get_peft_model, get_peft_model_state_dict
from safetensors.torch import save
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.utils import parametrize

from prelingual.datasets_scripts.tokenization.tokenizer import TOKENIZER_FILES, save_tokenizer
from prelingual.errors import require
from prelingual.files import atomic, write_json
from prelingual.modeling.introspection import is_norm, readout_of
from prelingual.modeling.model_files import ADAPTER, ADAPTER_CONFIG, ADAPTER_FILES, ADAPTER_LINK, BASE, weights_digest
from prelingual.modeling.preparation import Preparation
from prelingual.modeling.saving import FullModel, saved_length


class NewRows(nn.Module):
    """Stands in for some rows of a frozen table, so that only those have a gradient and optimiser state."""

    places: Tensor

    def __init__(self, table: Tensor, places: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("places", torch.from_numpy(places), persistent=False)
        self.rows = nn.Parameter(table.detach()[self.places])

    def forward(self, table: Tensor) -> Tensor:
        return table.index_copy(0, self.places, self.rows)


class LayerNormAdapter:
    """Trains every norm, the output layer, and rows that are not pre-trained."""

    def __init__(self, preparation: Preparation, tokenizer: Tokenizer) -> None:
        self.preparation, self.tokenizer, self.stored = preparation, tokenizer, preparation.stored
        self.model, head, new_rows = preparation()
        self.parameters: int = self.model.num_parameters()  # before peft copies what it tunes
        self.keeps_base = preparation.changes_base or self.stored.has_head
        self.files: Sequence[str] = (*ADAPTER_FILES, *TOKENIZER_FILES, *[BASE] * self.keeps_base)

        tables = {name: self.model.get_parameter(name) for name in new_rows}
        norms = [
            name for name, module in self.model.named_modules() if is_norm(module) and not name.startswith(tuple(head))
        ]
        require(norms, f"{self.stored.name} has no norms with weights, so --mode layernorm has nothing to tune.")
        kind = "SEQ_CLS" if readout_of(self.model.config) == "stock" else "TOKEN_CLS"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Unsupported layer type")  # T5's norms, which it tunes all the same
            # peft changes the model in place. Unasked, it would leave T5's and BART's head random and unsaved.
            self.peft = get_peft_model(
                self.model, LNTuningConfig(task_type=kind, target_modules=norms, modules_to_save=head)
            )
        self.new_rows = {name: NewRows(tables[name], places) for name, places in new_rows.items()}
        for module in list(self.model.modules()):  # an encoder and a decoder may share a table
            for name, table in tables.items():
                if getattr(module, "weight", None) is table:
                    parametrize.register_parametrization(module, "weight", self.new_rows[name], unsafe=True)

    def save(self, folder: Path, final: Path) -> None:
        """`final` is what the folder will be called, since peft finds a base by its full path."""
        folder.mkdir(exist_ok=True)
        if self.keeps_base:
            self._save_base(folder / BASE)
            base, link = str(final.absolute() / BASE), {"base": BASE, "digest": weights_digest(folder / BASE)}
        elif repo := self.stored.location.repo:
            base, link = repo, {"hub": str(self.stored.location), "digest": self.stored.digest}
        else:
            base = str(self.stored.folder.resolve())
            link = {"base": os.path.relpath(base, final.resolve()), "digest": self.stored.digest}
        config = copy.copy(self.peft.peft_config["default"])
        config.base_model_name_or_path, config.inference_mode = base, True
        config.revision = None if self.keeps_base else self.stored.location.commit
        write_json(folder / ADAPTER_CONFIG, {key: _plain(value) for key, value in config.to_dict().items()})
        with atomic(folder / ADAPTER) as partial:
            partial.write_bytes(
                save(get_peft_model_state_dict(self.peft, save_embedding_layers=False), {"format": "pt"})
            )
        write_json(folder / ADAPTER_LINK, {**link, "settings": self.preparation.settings})
        save_tokenizer(self.tokenizer, folder, saved_length(self.model.config), self.stored.roles)

    @torch.no_grad()
    def _save_base(self, folder: Path) -> None:
        """As it was prepared, with its new rows as they now are: an adapter of norms has no place for those."""
        model = self.preparation().model
        for name, new in self.new_rows.items():
            model.get_parameter(name)[new.places.cpu()] = new.rows.cpu()
        with atomic(folder) as partial:
            FullModel(model, self.tokenizer, self.stored.roles).save(partial, folder)


def _plain(value: Any) -> Any:
    return sorted(value) if isinstance(value, set) else value
