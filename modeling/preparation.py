"""From a stored model to one that is ready to be fine-tuned: its head, room for the task, and the controls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from prelingual.datasets_scripts.tokenization.special_tokens import MAX_POSITIONS
from prelingual.datasets_scripts.tokenization.tokenizer import special_ids
from prelingual.errors import require
from prelingual.modeling.architectures import architecture_of, language_model_for
from prelingual.modeling.introspection import classifier_for, embedding_deviation, head_names, max_length_of
from prelingual.modeling.loading import StoredModel, with_settings
from prelingual.runs import Json
from prelingual.seeds import stream


class Prepared(NamedTuple):
    model: Any
    head: list[str]
    """The output layer's modules, with a pooler that the stored model lacked."""
    new_rows: dict[str, np.ndarray]
    """By parameter, the embedding and position rows that are not pre-trained."""


@dataclass(frozen=True)
class Preparation:
    """Calling it again gives the same model."""

    stored: StoredModel
    settings: Json
    """For the model's config."""
    seed: int
    reinit: str | None = None
    length: int = 0
    """Tokens that a row must have room for."""
    added: Sequence[list[int]] = ()
    """For each new embedding row, the pieces to make it from."""
    used: Sequence[int] | None = None
    """The only tokens that the task has, if it has so few."""
    language: bool = False
    """Whether it is to predict tokens, not labels."""

    @property
    def growth(self) -> int:
        return max(0, self.length - max_length_of(self.stored.config))

    @property
    def changes_base(self) -> bool:
        return bool(self.reinit or self.added or self.growth)

    def __call__(self) -> Prepared:
        config = with_settings(self.stored.config, self.settings)
        kind, first = (language_model_for if self.language else classifier_for)(config), config.vocab_size
        require(kind, f"transformers has no token classifier for {config.model_type}. Leave --readout mean out.")
        torch.manual_seed(self.seed)
        model, fresh = (
            (kind(config).float(), []) if self.reinit == "all" else self.stored.load(kind, config, with_head=False)
        )
        if fresh or self.reinit == "all":
            architecture_of(config).initialise_head(model)
        self._add_tokens(model)
        model, new_rows = self._add_positions(model)
        table = model.get_input_embeddings()
        if self.reinit == "embeddings":
            _redraw(table, embedding_deviation(config))
        elif self.reinit == "permute":
            _permute(table.weight, special_ids(self.stored.tokenizer), self.seed)

        tokens = np.arange(first, len(table.weight))
        if self.reinit in ("all", "embeddings"):  # a decoder's first input is its own
            used = {*(self.used or range(len(table.weight))), getattr(config, "decoder_start_token_id", None)}
            tokens = np.array(sorted(token for token in used if token is not None))
        positions = _position_tables(model) if self.reinit == "all" else []
        for name, parameter in model.named_parameters():
            if parameter is table.weight and len(tokens):
                new_rows[name] = tokens
            elif name in positions:
                new_rows[name] = np.arange(len(parameter))
        poolers = {name[: name.index("pooler") + len("pooler")] for name in fresh if ".pooler." in name}
        return Prepared(model, [*head_names(model), *poolers], new_rows)

    def with_frozen_body(self) -> Any:
        """Only its token embeddings and its output layer are left to train."""
        model, head, _ = self()
        model.requires_grad_(False)
        for module in (model.get_input_embeddings(), *map(model.get_submodule, head)):
            module.requires_grad_(True)
        return model

    @torch.no_grad()
    def _add_tokens(self, model: Any) -> None:
        """Earlier pieces weigh more, so that 12 is not 21. The row is as long as its pieces are."""
        if not self.added:
            return
        first = model.config.vocab_size
        table = model.resize_token_embeddings(first + len(self.added), mean_resizing=False).weight
        if self.reinit == "all":
            table[first:].normal_(0, embedding_deviation(model.config))
            return
        for number, pieces in enumerate(self.added, first):
            row = 0.5 ** torch.arange(len(pieces)) @ table[pieces]
            table[number] = row * table[pieces].norm(dim=1).mean() / row.norm()

    def _add_positions(self, model: Any) -> tuple[Any, dict[str, np.ndarray]]:
        """The trained rows stay, and repeat after the end, so that neighbouring positions stay alike."""
        if not self.growth:
            return model, {}
        trained, state, new_rows = max_length_of(model.config), model.state_dict(), {}
        for name in _position_tables(model):
            rows = len(state[name])
            state[name] = torch.cat([state[name], state[name][rows - trained + torch.arange(self.growth) % trained]])
            new_rows[name] = np.arange(rows, rows + self.growth)
        config = with_settings(
            model.config, {"max_position_embeddings": model.config.max_position_embeddings + self.growth}
        )
        return type(model).from_pretrained(None, config=config, state_dict=state, dtype=torch.float32), new_rows


def _position_tables(model: Any) -> list[str]:
    """Whatever they are called: the tensors that would be longer if the config had more positions."""
    if max_length_of(model.config) == MAX_POSITIONS:
        return []
    longer = with_settings(model.config, {"max_position_embeddings": model.config.max_position_embeddings + 1})
    with torch.device("meta"):
        shapes = type(model)(longer).state_dict()
    return [name for name, tensor in model.state_dict().items() if tensor.shape != shapes[name].shape]


@torch.no_grad()
def _redraw(table: Any, deviation: float) -> None:
    """Every token's row, as a new model would have it. Positions are kept."""
    table.weight.normal_(0, deviation)
    if table.padding_idx is not None:
        table.weight[table.padding_idx] = 0


@torch.no_grad()
def _permute(table: Tensor, special: set[int], seed: int) -> None:
    """Each ordinary token gets another's row, and so one that was trained at another frequency."""
    rows = np.setdiff1d(np.arange(len(table)), list(special))
    table[rows] = table[stream(seed, "permute").permutation(rows)]
