"""A study file: its arms, tasks and seeds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_type_hints

from prelingual.datasets_scripts.config import MAX_SEED
from prelingual.datasets_scripts.languages import LANGUAGES
from prelingual.datasets_scripts.names import parse_name
from prelingual.errors import require, require_range, unknown
from prelingual.runs import Json
from prelingual.studies.toml_files import check_table, read_toml, within
from prelingual.training.config import FinetuneConfig, PresetName, PretrainConfig

BUILT_IN = {path.stem: path for path in sorted((Path(__file__).parent / "builtin").glob("*.toml"))}
MAX_RUNS = 100_000
HOLDOUT = 0.1


def _keys(config: type, **changed: Any) -> Json:
    """A command's flags as the keys of a table, less those that the study sets."""
    ours = ("out", "seed", "overwrite", "reference", "language", "model", "task", "data")
    hints = {name: hint for name, hint in get_type_hints(config).items() if name not in ours}
    return {**hints, "track": list[str], **changed}


PRETRAIN_KEYS = _keys(PretrainConfig, reference=str)
FINETUNE_KEYS = _keys(FinetuneConfig, lr=float | list[float])
REFERENCE_KEYS = {"task": str, "corpus": str, "config": str, "column": list[str], "tokens": int, "vocab_size": int}
ARM_KEYS = {"language": str, "model": str, "pretrain": dict, "finetune": dict}
STUDY_KEYS = {
    "preset": PresetName,
    "tasks": list[str],
    "modes": list[Literal["full"]],
    "pretrain_seeds": list[int],
    "finetune_seeds": list[int],
    "reference": str | dict,
    "pretrain": dict,
    "finetune": dict,
    "arms": dict,
}


@dataclass(frozen=True)
class Arm:
    name: str
    language: str | None
    model: str | None
    pretrain: Json
    finetune: Json
    modes: list[str]
    rates: list[float]
    """The learning rates to choose from. Empty: the preset's."""
    holdout: float

    @property
    def is_scratch(self) -> bool:
        return self.language is None and self.model is None


@dataclass(frozen=True)
class Design:
    path: Path
    preset: str
    tasks: list[str]
    pretrain_seeds: list[int]
    finetune_seeds: list[int]
    reference: str | Json | None
    """A folder, or the flags of `prelingual reference`."""
    arms: list[Arm]


def read_design(name: str) -> Design:
    path = BUILT_IN.get(name, Path(name))
    if not path.is_file():
        require(path.suffix != ".toml", f"The study file {name} does not exist.")
        raise unknown("study", name, BUILT_IN)
    table = read_toml(path)
    with within(name):
        check_table(table, STUDY_KEYS)
        require(table.get("arms"), "A study needs at least one [arms.NAME].")
        _check_stages(table)
        design = Design(
            path=path,
            preset=table.get("preset", "tiny"),
            tasks=_distinct("tasks", table.get("tasks", [])),
            pretrain_seeds=_distinct("pretrain_seeds", table.get("pretrain_seeds", [0])),
            finetune_seeds=_distinct("finetune_seeds", table.get("finetune_seeds", [0])),
            reference=_reference(table.get("reference"), path.parent),
            arms=[_arm(name, table, path.parent) for name in table["arms"]],
        )
        for seed in design.pretrain_seeds + design.finetune_seeds:
            require_range("A seed", seed, 0, MAX_SEED)
        seeds = len(design.pretrain_seeds) * len(design.finetune_seeds)
        runs = sum(len(design.tasks) * len(arm.modes) * (seeds + len(arm.rates)) for arm in design.arms)
        require(runs <= MAX_RUNS, f"The study has {runs:,} runs, and the limit is {MAX_RUNS:,}.")
    return design


def _arm(name: str, study: Json, home: Path) -> Arm:
    table = study["arms"][name]
    with within(f"arms.{name}"):
        require(isinstance(table, dict), f"An arm is a table, such as [arms.{name}].")
        check_table(table, ARM_KEYS)
        _check_stages(table)
        language, model = table.get("language"), table.get("model")
        require(language is None or model is None, "An arm starts from a language or from a model, not both.")
        require(language or "pretrain" not in table, "Only an arm with a language has pretrain settings.")
        pretrain = {**study.get("pretrain", {}), **table.get("pretrain", {})}
        if "reference" in pretrain:
            pretrain["reference"] = str(home / pretrain["reference"])
        finetune = dict(study.get("finetune", {}))
        if table.get("finetune", {}).keys() & {"steps", "epochs"}:  # the arm's length replaces the study's
            finetune = {key: value for key, value in finetune.items() if key not in ("steps", "epochs")}
        finetune |= table.get("finetune", {})
        modes = [finetune.pop("mode")] if "mode" in finetune else _distinct("modes", study.get("modes", ["full"]))
        lr, holdout = finetune.pop("lr", None), finetune.pop("holdout", HOLDOUT)
        rates = [] if lr is None else sorted(_distinct("finetune.lr", lr if isinstance(lr, list) else [lr]))
    if language and parse_name(language).base not in LANGUAGES:
        language = _beside(language, home)
    return Arm(name, language, model and _beside(model, home), pretrain, finetune, modes, rates, holdout)


def _check_stages(table: Json) -> None:
    for stage, keys in (("pretrain", PRETRAIN_KEYS), ("finetune", FINETUNE_KEYS)):
        with within(stage):
            check_table(table.get(stage, {}), keys)


def _reference(value: str | Json | None, home: Path) -> str | Json | None:
    if not isinstance(value, dict):
        return value and str(home / value)
    with within("reference"):
        check_table(value, REFERENCE_KEYS)
    return {**value, "corpus": _beside(value["corpus"], home)} if "corpus" in value else value


def _beside(name: str, home: Path) -> str:
    """A path in a study file starts from the file's folder. What is not there may be a Hub id."""
    return str(home.absolute() / name) if Path(parse_name(str(home / name)).base).exists() else name


def _distinct(key: str, values: list[Any]) -> list[Any]:
    require(values, f"{key} must list at least one.")
    require(len(set(values)) == len(values), f"{key} lists one twice: {values}.")
    return values
