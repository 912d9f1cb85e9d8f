"""The table of architectures. To add one, write a file in this folder and add a line to the table.

A model type with no entry can still be fine-tuned, through its stock forward pass. Importing this package must not load
torch or numpy, because `--help` reads the table.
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
"""The keys are the `model_type` of `transformers`, with hyphens in place of underscores."""
PRETRAINABLE = tuple(name for name, architecture in ARCHITECTURES.items() if architecture.objectives)


def architecture_name(config: Any) -> str:
    return config.model_type.replace("_", "-")


def architecture_of(config: Any) -> Architecture:
    """Return the table's entry for a `transformers` config, or the defaults if it has none."""
    return ARCHITECTURES.get(architecture_name(config), Architecture())


def objective_of(config: Any) -> Objective:
    """Return the objective that a model with this config is set up for."""
    return architecture_of(config).objective_of(config)


def language_model_for(config: Any) -> Any:
    """Return the `transformers` class that has the language-model head for this config's objective."""
    return objective_of(config).model_class(config)
