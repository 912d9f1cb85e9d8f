"""Prepare a stored model for fine-tuning: add a head, tokens and positions, and apply `--transfer` and `--reinit`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from prelingual.datasets_scripts.tokenization.special_tokens import MAX_POSITIONS
from prelingual.datasets_scripts.tokenization.tokenizer import special_ids
from prelingual.errors import require
from prelingual.modeling.architectures import architecture_of, language_model_for
from prelingual.modeling.heads import fit_output_layer
from prelingual.modeling.introspection import classifier_for, embedding_init_std, head_names, max_length_of, readout_of
from prelingual.modeling.loading import StoredModel, with_settings
from prelingual.modeling.transplants import transplant
from prelingual.runs import Json
from prelingual.seeds import stream


class Prepared(NamedTuple):
    model: Any
    head: list[str]
    """The names of the head's modules, including the pooler if the stored model had none."""
    new_rows: dict[str, np.ndarray]
    """For each embedding table, by parameter name, the indices of the rows that are not pre-trained."""


@dataclass(frozen=True)
class Preparation:
    """Calling this loads and prepares the model. It is seeded, so every call gives the same weights."""

    stored: StoredModel
    settings: Json
    """Entries to change in the model's config."""
    seed: int
    reinit: str | None = None
    donors: Mapping[str, StoredModel] = frozendict()
    """The model that each part comes from. If there are any, all other weights are drawn afresh."""
    max_length: int = 0
    """The number of tokens in the longest row. Position embeddings are added if the model has too few."""
    new_tokens: Sequence[list[int]] = ()
    """For each token to add to the vocabulary, the ids of the pieces to initialise its embedding from."""
    used_tokens: Sequence[int] | None = None
    """For a task with a small alphabet, the only token ids that occur in it."""
    predicts_tokens: bool = False
    """Whether it gets a language-model head instead of a classifier."""
    head_order: Sequence[int] | None = ()
    """If the stored model has a head: the task's class for each of its outputs, or None to replace its output layer."""

    @property
    def extra_positions(self) -> int:
        return max(0, self.max_length - max_length_of(self.stored.config))

    @property
    def starts_fresh(self) -> bool:
        """Whether the model is made anew, and not loaded."""
        return self.reinit == "all" or bool(self.donors)

    @property
    def has_fresh_embeddings(self) -> bool:
        return self.starts_fresh and "embeddings" not in self.donors

    @property
    def changes_base(self) -> bool:
        """Whether the prepared model differs from the stored one in more than its head."""
        return bool(self.reinit or self.donors or self.new_tokens or self.extra_positions)

    def __call__(self) -> Prepared:
        config = with_settings(self.stored.config, self.settings)
        stored_vocab_size = config.vocab_size
        model_class = language_model_for(config) if self.predicts_tokens else classifier_for(config)
        kind = "token classifier, which --readout mean needs," if readout_of(config) == "mean" else "text classifier"
        require(model_class, f"transformers has no {kind} for {config.model_type}.")
        torch.manual_seed(self.seed)
        initialised: list[str] = []
        if self.starts_fresh:
            model = model_class(config).float()
            architecture_of(config).initialise_body(model)
        else:
            model, initialised = self.stored.load(model_class, config, with_head=False)
            if self.stored.has_head and not self.predicts_tokens:
                fit_output_layer(model, self.head_order, initialised)
        if initialised or self.starts_fresh:
            architecture_of(config).initialise_head(model)
        transplant(model, self._load_donors(model_class))
        if self.reinit == "shuffle":
            _shuffle_matrices(model, self.seed)
        self._add_tokens(model)
        model, new_rows = self._add_positions(model)
        table = model.get_input_embeddings()
        if self.reinit == "embeddings":
            _reinitialise_embeddings(table, embedding_init_std(config))
        elif self.reinit == "permute":
            _permute_embeddings(table.weight, special_ids(self.stored.tokenizer), self.seed)

        untrained_tokens = np.arange(stored_vocab_size, len(table.weight))
        if self.has_fresh_embeddings or self.reinit == "embeddings":
            # A decoder reads its start token too, although that occurs in no row.
            used = {*(self.used_tokens or range(len(table.weight))), getattr(config, "decoder_start_token_id", None)}
            untrained_tokens = np.array(sorted(token for token in used if token is not None))
        untrained_position_tables = _position_tables(model) if self.has_fresh_embeddings else []
        for name, parameter in model.named_parameters():
            if parameter is table.weight and len(untrained_tokens):
                new_rows[name] = untrained_tokens
            elif name in untrained_position_tables:
                new_rows[name] = np.arange(len(parameter))
        poolers = {name[: name.index("pooler") + len("pooler")] for name in initialised if ".pooler." in name}
        return Prepared(model, [*head_names(model), *poolers], new_rows)

    def with_frozen_body(self) -> Any:
        """Return the prepared model with everything frozen except its token embeddings and its head."""
        model, head, _ = self()
        model.requires_grad_(False)
        for module in (model.get_input_embeddings(), *map(model.get_submodule, head)):
            module.requires_grad_(True)
        return model

    def _load_donors(self, model_class: Any) -> dict[str, Any]:
        """Load each donor once, as the class of the model that receives its part."""
        loaded = {}
        with torch.random.fork_rng([]):  # their heads are drawn, which must not change any fresh weight
            for donor in {donor.digest: donor for donor in self.donors.values()}.values():
                config = with_settings(donor.config, self.settings)
                loaded[donor.digest] = donor.load(model_class, config, with_head=False)[0]
        return {part: loaded[donor.digest] for part, donor in self.donors.items()}

    @torch.no_grad()
    def _add_tokens(self, model: Any) -> None:
        """Append an embedding for each new token: a weighted sum of its pieces', scaled to their mean norm.

        Earlier pieces weigh more, so that 12 and 21 get different embeddings.
        """
        if not self.new_tokens:
            return
        first = model.config.vocab_size
        table = model.resize_token_embeddings(first + len(self.new_tokens), mean_resizing=False).weight
        if self.has_fresh_embeddings:
            table[first:].normal_(0, embedding_init_std(model.config))
            return
        for number, pieces in enumerate(self.new_tokens, first):
            row = 0.5 ** torch.arange(len(pieces)) @ table[pieces]
            table[number] = row * table[pieces].norm(dim=1).mean() / row.norm()

    def _add_positions(self, model: Any) -> tuple[Any, dict[str, np.ndarray]]:
        """Extend the position embeddings by repeating the trained ones, so that neighbouring positions stay similar.

        Return the model, and for each extended table the indices of its new rows.
        """
        if not self.extra_positions:
            return model, {}
        trained = max_length_of(model.config)
        state = model.state_dict()
        new_rows = {}
        for name in _position_tables(model):
            rows = len(state[name])
            repeated = rows - trained + torch.arange(self.extra_positions) % trained
            state[name] = torch.cat([state[name], state[name][repeated]])
            new_rows[name] = np.arange(rows, rows + self.extra_positions)
        config = _with_more_positions(model.config, self.extra_positions)
        return type(model).from_pretrained(None, config=config, state_dict=state, dtype=torch.float32), new_rows


def _with_more_positions(config: Any, count: int) -> Any:
    return with_settings(config, {"max_position_embeddings": config.get_text_config().max_position_embeddings + count})


def _position_tables(model: Any) -> list[str]:
    """Return the names of the position embeddings: the tensors that grow when the config has more positions."""
    if max_length_of(model.config) == MAX_POSITIONS:
        return []
    longer = _with_more_positions(model.config, 1)
    with torch.device("meta"):
        shapes = type(model)(longer).state_dict()
    return [name for name, tensor in model.state_dict().items() if tensor.shape != shapes[name].shape]


@torch.no_grad()
def _reinitialise_embeddings(table: Any, std: float) -> None:
    """Draw every token's embedding anew, as in a new model. Position embeddings are kept."""
    table.weight.normal_(0, std)
    if table.padding_idx is not None:
        table.weight[table.padding_idx] = 0


@torch.no_grad()
def _permute_embeddings(table: Tensor, special: set[int], seed: int) -> None:
    """Shuffle the embeddings of the ordinary tokens, so that each gets one that was trained at another frequency."""
    rows = np.setdiff1d(np.arange(len(table)), list(special))
    table[rows] = table[stream(seed, "permute").permutation(rows)]


@torch.no_grad()
def _shuffle_matrices(model: Any, seed: int) -> None:
    """Put the entries of each weight matrix in a random order, which keeps their distribution and nothing else."""
    for number, matrix in enumerate(parameter for parameter in model.parameters() if parameter.ndim > 1):
        entries = matrix.detach().flatten().numpy()
        matrix.copy_(torch.from_numpy(stream(seed, "shuffle", number).permutation(entries)).view_as(matrix))
