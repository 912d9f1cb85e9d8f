"""The keys that each table of a study file may have, with their types."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_type_hints

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.corpora.language_spec import ControlName
from prelingual.errors import InputError, require_type, unknown
from prelingual.evaluation.config import ProbeConfig
from prelingual.files import open_text
from prelingual.names import parse_name
from prelingual.runs import Json
from prelingual.training.config import FinetuneConfig, Mode, PresetName, PretrainConfig


def _flags(config: type, **changed: Any) -> Json:
    """A command's flags, less those that the study sets."""
    ours = ("out", "seed", "overwrite", "reference", "language", "model", "from_", *get_type_hints(TaskConfig))
    return {**{name: hint for name, hint in get_type_hints(config).items() if name not in ours}, **changed}


ROW_LENGTHS = ("min_length", "max_length")
PRETRAIN = _flags(PretrainConfig, reference=str, track=list[str], **dict.fromkeys(ROW_LENGTHS, int))
FINETUNE = _flags(FinetuneConfig, lr=float | list[float], track=list[str])
LANGUAGE_STAGE = {"language": str, **PRETRAIN}
TASK_STAGE = {"task": str, **{key: FINETUNE[key] for key in ("steps", "epochs", "batch_size", "dropout")}, "lr": float}
PROBE = _flags(ProbeConfig, data=str, arms=list[str])
REFERENCE = {"task": str, "corpus": str, "config": str, "column": list[str], "tokens": int, "vocab_size": int}
TASK = {
    **get_type_hints(TaskConfig),
    "name": str,
    "data": str,
    "text_columns": list[str],
    "pretrain": dict,
    "finetune": dict,
}
ARM = {
    "language": str,
    "finetune_seeds": list[int],
    "stages": list[dict],
    "matched": list[ControlName],
    "model": str,
    "pretrain": dict,
    "finetune": dict,
    "tasks": list[str],
    "control": str,
    "published": str,
}
CONTRAST = {"arms": list[str], "against": list[str], "tasks": list[str]}
STUDY = {
    "preset": PresetName,
    "paper": str,
    "tasks": list[str | dict],
    "modes": list[Mode],
    "pretrain_seeds": list[int],
    "finetune_seeds": list[int],
    "reference": str | dict,
    "pretrain": dict,
    "finetune": dict,
    "probe": dict,
    "arms": dict,
    "contrasts": dict,
}


def read_toml(path: Path) -> Json:
    with open_text(path) as file:
        try:
            return tomllib.loads(file.read())
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{path} is not valid TOML: {error}.") from None


def check_table(table: Json, types: Mapping[str, Any]) -> None:
    for key, value in table.items():
        if key not in types:
            raise unknown("key", key, types)
        require_type(key, value, types[key])


@contextmanager
def within(place: object) -> Iterator[None]:
    """Say where in the file an error lies."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def beside(name: str, home: Path) -> str:
    """A path in a study file starts from the file's folder. What is not there may be a Hub id."""
    return str(home.absolute() / name) if Path(parse_name(str(home / name)).base).exists() else name
