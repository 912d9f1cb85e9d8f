"""The table of architectures. A new one is a file in this folder and a line below.

A type with no entry can still be fine-tuned, through its stock forward pass. Importing the table loads no library.
"""

from typing import Any

from prelingual.modeling.architectures.base import Architecture
from prelingual.modeling.architectures.classifiers import T5, Bart, Bert, T5Family
from prelingual.modeling.architectures.gpt2 import Gpt2
from prelingual.modeling.architectures.gpt_neox import GptNeoX
from prelingual.modeling.architectures.roberta import Roberta
from prelingual.modeling.objectives import Objective

ARCHITECTURES: frozendict[str, Architecture] = frozendict(
    {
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
"""By the `model_type` of `transformers`, with a hyphen for each underscore."""
PRETRAINABLE = tuple(name for name, architecture in ARCHITECTURES.items() if architecture.objectives)


def architecture_name(config: Any) -> str:
    return config.model_type.replace("_", "-")


def architecture_of(config: Any) -> Architecture:
    return ARCHITECTURES.get(architecture_name(config), Architecture())


def objective_of(config: Any) -> Objective:
    return architecture_of(config).objective_of(config)


def language_model_for(config: Any) -> Any:
    return objective_of(config).model_class(config)
