"""The table of architectures. To add one, write a file in this folder and add a line to the table.

A model type with no entry is trained through its stock forward pass. Importing this package must not load torch.
"""

from typing import Any

lazy from transformers.models.auto.configuration_auto import CONFIG_MAPPING_NAMES

from prelingual.errors import InputError, suggestion
from prelingual.modeling.architectures.base import Architecture
from prelingual.modeling.architectures.classifiers import T5, Bart, Bert, T5Family
from prelingual.modeling.architectures.gpt2 import Gpt2
from prelingual.modeling.architectures.gpt_neox import GptNeoX
from prelingual.modeling.architectures.llama import Llama, Qwen3
from prelingual.modeling.architectures.modernbert import ModernBert
from prelingual.modeling.architectures.roberta import Roberta
from prelingual.modeling.objectives import CAUSAL, MASKED, OBJECTIVES, Objective
lazy from prelingual.runs import Json

ARCHITECTURES: frozendict[str, Architecture] = frozendict(
    {
        "modernbert": ModernBert(),
        "llama": Llama(),
        "qwen3": Qwen3(),
        "roberta": Roberta(),
        "gpt2": Gpt2(),
        "gpt-neox": GptNeoX(),
        "bert": Bert(),
        "bart": Bart(),
        "t5": T5(),
        "mt5": T5Family(),
        "umt5": T5Family(),
    }
)
"""The keys are the `model_type` of `transformers`, with hyphens in place of underscores."""


def normalised(model_type: str) -> str:
    return model_type.lower().replace("_", "-")


def model_type_of(name: str) -> str:
    """Return the `model_type` that `transformers` has for an architecture's name."""
    types = {normalised(model_type): model_type for model_type in CONFIG_MAPPING_NAMES}
    if name not in types:
        raise InputError(f"transformers has no model_type {name!r}.{suggestion(name, types)} Remote code is not run.")
    return types[name]


def architecture_name(config: Any) -> str:
    return normalised(config.model_type)


def architecture_named(name: str) -> Architecture:
    """Return the table's entry for this name, or the defaults if it has none."""
    return ARCHITECTURES.get(name, Architecture())


def architecture_of(config: Any) -> Architecture:
    return architecture_named(architecture_name(config))


def objectives_for(name: str) -> tuple[Objective, ...]:
    """Return the objectives that an architecture can be trained with. The first is its default."""
    if (objectives := architecture_named(name).objectives) is not None:
        return objectives
    return tuple(objective for objective in OBJECTIVES.values() if model_type_of(name) in objective.model_types())


def objective_of(config: Any) -> Objective:
    """Return the objective that a model with this config is set up for."""
    objectives = objectives_for(architecture_name(config))
    if len(objectives) == 1:
        return objectives[0]
    return CAUSAL if getattr(config, "is_decoder", False) else MASKED


def classifier_settings(name: str, objective: Objective) -> Json:
    """Return the config entries that make a classifier of a model which `pretrain` made with this objective.

    An encoder that was trained as a decoder attends both ways again. Its classifier reads the first token, which would
    otherwise see no other.
    """
    return {"is_decoder": False} if objective.causal and MASKED in objectives_for(name) else {}


def language_model_for(config: Any) -> Any:
    """Return the `transformers` class that has the language-model head for this config's objective."""
    return objective_of(config).model_class(config)
