"""The keys and types that each table of a study file may have, and the functions that read and check a TOML table."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_type_hints

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.corpora.language_spec import ControlName
from prelingual.errors import InputError, require, require_type, unknown
from prelingual.evaluation.config import AnalyzeConfig, ProbeConfig
from prelingual.files import open_text
from prelingual.runs import Json
from prelingual.training.config import FinetuneConfig, Mode, PresetName, PretrainConfig

type KeyTypes = Mapping[str, Any]
"""The keys that a table may have, each with the type of its value."""

SET_BY_THE_STUDY = ("out", "seed", "overwrite", "reference", "language", "model", "from_", *get_type_hints(TaskConfig))
ROW_LENGTHS = ("min_length", "max_length")
LANGUAGE_SIZES = ("vocab_size", *ROW_LENGTHS)
MODEL_FLAGS = ("preset", "objective", "architecture", "layers", "width", "heads", "model_config", "vocab_size")
"""The flags of `pretrain` that an untrained model takes from its arm."""
MAX_DEPTH = 20  # far more than any study needs, and far less than would overflow the stack


def _flag_types(config: type, **overrides: Any) -> KeyTypes:
    """List a command's flags with their types, except those that the study sets. `overrides` adds or retypes keys."""
    flags = {name: hint for name, hint in get_type_hints(config).items() if name not in SET_BY_THE_STUDY}
    return frozendict(flags | overrides)


PRETRAIN = _flag_types(PretrainConfig, reference=str, track=list[str], **dict.fromkeys(LANGUAGE_SIZES, int))
FINETUNE = _flag_types(FinetuneConfig, lr=float | list[float], track=list[str], transfer=str | list[str])
PROBE = _flag_types(ProbeConfig, data=str, arms=list[str])
ANALYZE = _flag_types(AnalyzeConfig, data=str, arms=list[str])
LANGUAGE_STAGE: KeyTypes = frozendict(language=str, **PRETRAIN)
TASK_STAGE: KeyTypes = frozendict(
    task=str, **{key: FINETUNE[key] for key in ("steps", "epochs", "batch_size", "dropout")}, lr=float
)
REFERENCE: KeyTypes = frozendict(task=str, corpus=str, config=str, column=list[str], tokens=int, vocab_size=int)
TASK: KeyTypes = frozendict(
    get_type_hints(TaskConfig), name=str, data=str, text_columns=list[str], pretrain=dict, finetune=dict
)
ARM: KeyTypes = frozendict(
    language=str,
    finetune_seeds=list[int],
    stages=list[dict],
    matched=list[ControlName],
    model=str,
    pretrain=dict,
    finetune=dict,
    tasks=list[str],
    control=str,
    published=str,
    sweep=dict,
)
CONTRAST: KeyTypes = frozendict(arms=list[str], against=list[str], tasks=list[str])
STUDY: KeyTypes = frozendict(
    preset=PresetName,
    paper=str,
    tasks=list[str | dict],
    modes=list[Mode],
    pretrain_seeds=list[int],
    finetune_seeds=list[int],
    reference=str | dict,
    pretrain=dict,
    finetune=dict,
    probe=dict,
    analyze=dict,
    arms=dict,
    contrasts=dict,
)


def read_toml(path: Path) -> Json:
    with open_text(path) as file:
        try:
            table = tomllib.loads(file.read())
        except UnicodeDecodeError:  # `open_text` explains this one
            raise
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not valid TOML: {error}.") from None
    require(_nests_within(table, MAX_DEPTH), f"{path} nests its keys or lists more than {MAX_DEPTH} deep.")
    return table


def _nests_within(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    items = value.values() if isinstance(value, dict) else value
    return depth > 0 and all(_nests_within(item, depth - 1) for item in items)


def check_table(table: Json, types: KeyTypes) -> None:
    """Refuse an unknown key, or a value of the wrong type."""
    for key, value in table.items():
        if key not in types:
            raise unknown("key", key, types)
        require_type(key, value, types[key])


@contextmanager
def prefix_errors(location: object) -> Iterator[None]:
    """Start the message of any `InputError` with the file or table that it concerns, as in "arms.nesting: ..."."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from None
