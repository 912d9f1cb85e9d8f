"""LayerNorm tuning with peft, and saving its result as an adapter."""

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


class TrainableRows(nn.Module):
    """A parametrization that makes some rows of a frozen embedding table trainable.

    Only those rows have a gradient and optimiser state.
    """

    indices: Tensor

    def __init__(self, table: Tensor, indices: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("indices", torch.from_numpy(indices), persistent=False)
        self.rows = nn.Parameter(table.detach()[self.indices])

    def forward(self, table: Tensor) -> Tensor:
        return table.index_copy(0, self.indices, self.rows)


class LayerNormAdapter:
    """A model that trains only its normalisation layers, its head, and embedding rows that are not pre-trained."""

    def __init__(self, preparation: Preparation, tokenizer: Tokenizer) -> None:
        self.preparation = preparation
        self.tokenizer = tokenizer
        self.stored = preparation.stored
        self.model, head, new_rows = preparation()
        self.parameters: int = self.model.num_parameters()  # counted before peft copies the modules that it tunes
        # The adapter needs its own copy of the base model if the stored one cannot serve as that.
        self.keeps_base = preparation.changes_base or not self.stored.can_be_base
        self.files: Sequence[str] = (*ADAPTER_FILES, *TOKENIZER_FILES)
        if self.keeps_base:
            self.files = (*self.files, BASE)

        tables = {name: self.model.get_parameter(name) for name in new_rows}
        norms = [
            name for name, module in self.model.named_modules() if is_norm(module) and not name.startswith(tuple(head))
        ]
        require(norms, f"{self.stored.name} has no norms with weights, so --mode layernorm has nothing to tune.")
        task_type = "SEQ_CLS" if readout_of(self.model.config) == "stock" else "TOKEN_CLS"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Unsupported layer type")  # about T5's norms, which peft does tune
            # peft changes the model in place. It trains and saves T5's and BART's head only if that is named here.
            self.peft = get_peft_model(
                self.model, LNTuningConfig(task_type=task_type, target_modules=norms, modules_to_save=head)
            )
        self.new_rows = {name: TrainableRows(tables[name], indices) for name, indices in new_rows.items()}
        for module in list(self.model.modules()):  # an encoder and a decoder may share a table
            for name, table in tables.items():
                if getattr(module, "weight", None) is table:
                    parametrize.register_parametrization(module, "weight", self.new_rows[name], unsafe=True)

    def save(self, folder: Path, final: Path) -> None:
        """Save into `folder`, which will be renamed to `final`. peft needs the final path to find the base model."""
        folder.mkdir(exist_ok=True)
        hub = self.stored.location.hub
        if self.keeps_base:
            self._save_base(folder / BASE)
            base = str(final.absolute() / BASE)
            link = {"base": BASE, "digest": weights_digest(folder / BASE)}
        elif hub:
            base = hub.repo
            link = {"hub": str(self.stored.location), "digest": self.stored.digest}
        else:
            base = str(self.stored.folder.resolve())
            link = {"base": os.path.relpath(base, final.resolve()), "digest": self.stored.digest}
        config = copy.copy(self.peft.peft_config["default"])
        config.base_model_name_or_path = base
        config.inference_mode = True
        config.revision = hub.revision if hub and not self.keeps_base else None
        write_json(folder / ADAPTER_CONFIG, {key: _json_value(value) for key, value in config.to_dict().items()})
        with atomic(folder / ADAPTER) as partial:
            partial.write_bytes(
                save(get_peft_model_state_dict(self.peft, save_embedding_layers=False), {"format": "pt"})
            )
        write_json(folder / ADAPTER_LINK, {**link, "settings": self.preparation.settings})
        save_tokenizer(self.tokenizer, folder, saved_length(self.model.config), self.stored.roles)

    @torch.no_grad()
    def _save_base(self, folder: Path) -> None:
        """Save the base model as it was before training, but with the trained embedding rows.

        An adapter of normalisation layers cannot store those rows itself.
        """
        model = self.preparation().model
        for name, new in self.new_rows.items():
            model.get_parameter(name)[new.indices.cpu()] = new.rows.cpu()
        with atomic(folder) as partial:
            FullModel(model, self.tokenizer, self.stored.roles).save(partial, folder)


def _json_value(value: Any) -> Any:
    return sorted(value) if isinstance(value, set) else value
