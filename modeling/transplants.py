"""`finetune --transfer`: name the parts of a model, check that they fit another, and move their weights.

Importing this module must not load torch, because a study checks its transplants while it plans.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

lazy from torch import Tensor, nn

from prelingual.errors import require, unknown
from prelingual.modeling.architectures import ARCHITECTURES, architecture_named, architecture_of
from prelingual.modeling.description import ModelDescription
lazy from prelingual.modeling.introspection import is_norm

ROLES = ("embeddings", "attention", "mlp", "norms")
LAYER = "layer:"
SIZE_NAMES = frozendict(
    hidden_size="width",
    num_hidden_layers="number of layers",
    num_attention_heads="number of heads",
    intermediate_size="feed-forward width",
)
SIZES_THAT_MATTER = frozendict(
    embeddings=("hidden_size",),
    attention=("hidden_size", "num_hidden_layers", "num_attention_heads"),
    mlp=("hidden_size", "num_hidden_layers", "intermediate_size"),
    norms=("hidden_size", "num_hidden_layers"),
    layer=("hidden_size", "num_attention_heads", "intermediate_size"),
)


def parse_transfer(entries: Sequence[str]) -> dict[str, str | None]:
    """Read `PART[=MODEL]` entries. Return each part's model, which is None for the one that is being fine-tuned."""
    sources: dict[str, str | None] = {}
    for entry in entries:
        part, equals, model = entry.partition("=")
        if number := re.fullmatch(rf"{LAYER}([0-9]{{1,6}})", part):
            part = f"{LAYER}{int(number[1])}"
        elif part not in ROLES:
            raise unknown("part", part, [*ROLES, f"{LAYER}N"])
        require(model or not equals, f"--transfer {entry} names no model. Write {part}=MODEL, or only {part}.")
        require(part not in sources, f"--transfer names {part} twice.")
        sources[part] = model or None
    return dict(sorted(sources.items()))


def require_part_fits(part: str, donor: ModelDescription, model: ModelDescription) -> None:
    """Raise an error unless this part of `donor` can take the place of the same part of `model`."""
    require(
        architecture_named(model.architecture).parts,
        f"--transfer does not know the parts of a {model.architecture} model. "
        f"It knows those of {', '.join(name for name, entry in ARCHITECTURES.items() if entry.parts)}.",
    )
    refusal = f"Cannot transfer {part} from {donor.name} to {model.name}"
    require(
        donor.architecture == model.architecture,
        f"{refusal}: one is a {donor.architecture} model, and the other a {model.architecture} model.",
    )
    kind, _, number = part.partition(":")
    for size in SIZES_THAT_MATTER[kind]:
        require(
            donor.sizes[size] == model.sizes[size],
            f"{refusal}: their {SIZE_NAMES[size]} is {donor.sizes[size]:,} and {model.sizes[size]:,}.",
        )
    for each in (donor, model) if number else ():
        layers = each.sizes["num_hidden_layers"]
        require(int(number) < layers, f"There is no {part}: the layers of {each.name} are 0 to {layers - 1}.")
    if part == "embeddings":
        require(
            donor.vocab_size == model.vocab_size,
            f"{refusal}: they have {donor.vocab_size:,} and {model.vocab_size:,} embedding rows.",
        )
        require(
            (donor.has_ranked_ids, donor.symbols) == (model.has_ranked_ids, model.symbols),
            f"{refusal}: their token ids stand for different tokens.",
        )


def transplant(model: Any, donors: Mapping[str, Any]) -> None:
    """Copy each part's weights from its donor, a model of the same class. A whole layer overrides the other parts."""
    for part in sorted(donors, key=lambda part: part.startswith(LAYER)):
        ours, theirs = (dict(_parameters_of(each, part)) for each in (model, donors[part]))
        require(ours, f"This model has no weights in its {part}, so there is nothing to transfer.")
        for name in sorted(ours.keys() | theirs.keys()):
            shapes = [tuple(each[name].shape) if name in each else "missing" for each in (theirs, ours)]
            require(
                shapes[0] == shapes[1],
                f"Cannot transfer {part}: {name} is {shapes[0]} in the model that gives it, and {shapes[1]} here.",
            )
            ours[name].data.copy_(theirs[name])


def _parameters_of(model: Any, part: str) -> Iterator[tuple[str, Tensor]]:
    """Yield the parameters of one part. Of the head, only a language model's output embeddings belong to any."""
    for prefix, module in model.base_model.named_modules():
        for name, parameter in module.named_parameters(prefix, recurse=False):
            layer = re.search(r"\.(\d+)\.", name)
            if part in (_role(model, name, module), layer and LAYER + layer[1]):
                yield name, parameter
    output = model.get_output_embeddings()
    if part == "embeddings" and output is not None and not model.config.tie_word_embeddings:
        yield "the output embeddings", output.weight


def _role(model: Any, name: str, module: nn.Module) -> str | None:
    patterns = architecture_of(model.config).parts
    assert patterns
    if is_norm(module):
        return "norms"
    if re.search(patterns.attention, name):  # before embeddings, since T5 keeps its relative positions there
        return "attention"
    if re.search(patterns.mlp, name):
        return "mlp"
    return "embeddings" if isinstance(module, nn.Embedding) else None
