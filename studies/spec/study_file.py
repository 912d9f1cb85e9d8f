"""A study file: its arms, tasks and seeds."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from prelingual.datasets_scripts.config import MAX_SEED
from prelingual.datasets_scripts.corpora.language_spec import TEXT, join_parts, split_parts
from prelingual.datasets_scripts.languages import LANGUAGES
from prelingual.errors import require, require_range, unknown
from prelingual.names import parse_name
from prelingual.runs import Json
from prelingual.studies.papers import PAPERS
from prelingual.studies.spec import keys
from prelingual.studies.spec.keys import beside, check_table, read_toml, within

BUILT_IN = {path.stem: path for path in sorted((Path(__file__).parents[1] / "builtin").glob("*.toml"))}
MAX_RUNS = 100_000
MAX_CONTRASTS = 50
HOLDOUT = 0.1


@dataclass(frozen=True)
class TaskEntry:
    name: str
    flags: Json
    pretrain: Json
    """With any, the task has models of its own: they win over the arms' settings."""
    finetune: Json


@dataclass(frozen=True)
class Arm:
    name: str
    stages: list[Json]
    model: str | None
    pretrain: Json
    """Those that its stages share."""
    finetune: Json
    """Its own settings, which win over the task's and the study's."""
    finetune_seeds: list[int]
    modes: list[str]
    tasks: list[str]
    control: str | None
    published: str
    """Its name in the paper."""

    @property
    def is_scratch(self) -> bool:
        return not (self.stages or self.model)


@dataclass(frozen=True)
class StudyFile:
    path: Path
    preset: str
    paper: str | None
    tasks: list[TaskEntry]
    pretrain_seeds: list[int]
    reference: str | Json | None
    """A folder, or the flags of `prelingual reference`."""
    finetune: Json
    probe: Json | None
    arms: list[Arm]
    contrasts: Json

    def settings(self, *own: Json) -> Json:
        """The study's settings for fine-tuning under these, with `lr` as the list of rates to choose from."""
        merged = dict(self.finetune)
        for table in own:
            replaced = ("steps", "epochs") if table.keys() & {"steps", "epochs"} else ()  # either one is the length
            merged = {key: value for key, value in merged.items() if key not in replaced} | table
        lr = merged.get("lr")
        rates = [] if lr is None else sorted(_distinct("finetune.lr", lr if isinstance(lr, list) else [lr]))
        return {"holdout": HOLDOUT, **merged, "lr": rates}


def read_study_file(name: str) -> StudyFile:
    path = BUILT_IN.get(name, Path(name))
    if not path.is_file():
        require(path.suffix != ".toml", f"The study file {name} does not exist.")
        raise unknown("study", name, BUILT_IN)
    table, home = read_toml(path), path.parent
    with within(name):
        check_table(table, keys.STUDY)
        require(table.get("arms"), "A study needs at least one [arms.NAME].")
        _check_parts(table, pretrain=keys.PRETRAIN, finetune=keys.FINETUNE, probe=keys.PROBE)
        tasks = [_task(entry, home) for entry in table.get("tasks", [])]
        names = _distinct("tasks", [task.name for task in tasks])
        design = StudyFile(
            path=path,
            preset=table.get("preset", "tiny"),
            paper=table.get("paper"),
            tasks=tasks,
            pretrain_seeds=_distinct("pretrain_seeds", table.get("pretrain_seeds", [0])),
            reference=_reference(table.get("reference"), home),
            finetune=table.get("finetune", {}),
            probe=_located(table["probe"], "data", home) if "probe" in table else None,
            arms=[arm for name in table["arms"] for arm in _arms(name, table, names, home)],
            contrasts={**table.get("contrasts", {}), **_matched_contrasts(table["arms"])},
        )
        _check_whole(design)
    return design


def _check_whole(design: StudyFile) -> None:
    arms, tasks = [arm.name for arm in design.arms], [task.name for task in design.tasks]
    _distinct("arms", arms)
    _require_among("paper", [design.paper] if design.paper else [], list(PAPERS))
    _require_among("arm to probe", (design.probe or {}).get("arms", []), arms)
    _require_among("control", [arm.control for arm in design.arms if arm.control], arms)
    for seed in design.pretrain_seeds + [seed for arm in design.arms for seed in arm.finetune_seeds]:
        require_range("A seed", seed, 0, MAX_SEED)
    seeds = len(design.pretrain_seeds)
    runs = sum(
        len(arm.tasks) * len(arm.modes) * (seeds * len(arm.finetune_seeds) + len(design.settings(arm.finetune)["lr"]))
        for arm in design.arms
    )
    require(runs <= MAX_RUNS, f"The study has {runs:,} runs, and the limit is {MAX_RUNS:,}.")
    require(len(design.contrasts) <= MAX_CONTRASTS, f"A study has at most {MAX_CONTRASTS} contrasts.")
    for name, contrast in design.contrasts.items():
        with within(f"contrasts.{name}"):
            require(isinstance(contrast, dict), "A contrast is a table with the lists `arms` and `against`.")
            check_table(contrast, keys.CONTRAST)
            _require_among(
                "arm",
                _distinct(
                    "A contrast",
                    [*_distinct("arms", contrast.get("arms", [])), *_distinct("against", contrast.get("against", []))],
                ),
                arms,
            )
            _require_among("task", contrast.get("tasks", []), tasks)


def _task(entry: str | Json, home: Path) -> TaskEntry:
    table: Json = {"task": entry} if isinstance(entry, str) else dict(entry)
    with within("tasks"):
        check_table(table, keys.TASK)
        require(
            "task" in table, 'A task given as a table needs the key task, as in { task = "custom", data = "a.csv" }.'
        )
        _check_parts(table, pretrain=keys.PRETRAIN, finetune=keys.FINETUNE)
    name, finetune = table.pop("name", table["task"]), table.pop("finetune", {})
    require("mode" not in finetune, "A mode belongs to an arm or to the study, not to a task.")
    pretrain = table.pop("pretrain", {})
    require("reference" not in pretrain, "A reference belongs to an arm or to the study, not to a task.")
    return TaskEntry(name, _located(table, "data", home), pretrain, finetune)


def _arms(name: str, study: Json, tasks: list[str], home: Path) -> list[Arm]:
    """The arm, and its matched controls."""
    table = study["arms"][name]
    with within(f"arms.{name}"):
        require(isinstance(table, dict), f"An arm is a table, such as [arms.{name}].")
        check_table(table, keys.ARM)
        _check_parts(table, pretrain=keys.PRETRAIN, finetune=keys.FINETUNE)
        stages, model = read_stages(table, study.get("pretrain", {}), home), table.get("model")
        require(
            not (model and "language" in table),
            "An arm starts from a language or from a model, not both. To continue a model, list stages.",
        )
        finetune = table.get("finetune", {})
        mode = finetune.get("mode", study.get("finetune", {}).get("mode"))
        modes = [mode] if mode else _distinct("modes", study.get("modes", ["full"]))
        _require_among("task", _distinct("tasks", table.get("tasks", tasks)), tasks)
        pretrain = {**study.get("pretrain", {}), **table.get("pretrain", {})}
        seeds = _distinct("finetune_seeds", table.get("finetune_seeds", study.get("finetune_seeds", [0])))
        own = table.get("tasks", tasks), table.get("control"), table.get("published", name)
        arm = Arm(name, stages, model and beside(model, home), pretrain, finetune, seeds, modes, *own)
        matched = {_matched_name(name, kind): controlled(stages, kind) for kind in table.get("matched", [])}
    return [arm, *(replace(arm, name=title, stages=each, published=title) for title, each in matched.items())]


def _matched_name(arm: str, control: str) -> str:
    return f"{arm}, {control}"


def _matched_contrasts(arms: Json) -> Json:
    """An arm against each of its matched controls, on the tasks that it runs."""
    return {
        f"{name} over {control}": {
            "arms": [name],
            "against": [_matched_name(name, control)],
            "tasks": arm.get("tasks", []),
        }
        for name, arm in arms.items()
        for control in arm.get("matched", [])
    }


def _check_parts(table: Json, **parts: Json) -> None:
    for name, known in parts.items():
        with within(name):
            check_table(table.get(name, {}), known)


def _reference(value: str | Json | None, home: Path) -> str | Json | None:
    if not isinstance(value, dict):
        return value and str(home / value)
    with within("reference"):
        check_table(value, keys.REFERENCE)
    return _located(value, "corpus", home)


def _located(table: Json, key: str, home: Path) -> Json:
    return {**table, key: beside(table[key], home)} if key in table else table


def _require_among(kind: str, names: list[str], choices: list[str]) -> None:
    for name in names:
        if name not in choices:
            raise unknown(kind, name, choices)


def _distinct(key: str, values: list[Any]) -> list[Any]:
    require(values, f"{key} must list at least one.")
    require(len(set(values)) == len(values), f"{key} lists one twice: {values}.")
    return values


MAX_STAGES = 32


def read_stages(arm: Json, shared: Json, home: Path) -> list[Json]:
    """Each has a `language` and the flags of `pretrain`, or a `task` and those of `finetune`."""
    require(not ("language" in arm and "stages" in arm), "An arm has a language or stages, not both.")
    listed = arm.get("stages", [{"language": arm["language"]}] if "language" in arm else [])
    require(listed or "pretrain" not in arm, "Only an arm with a language has pretrain settings.")
    require(len(listed) <= MAX_STAGES, f"An arm has at most {MAX_STAGES} stages.")
    stages = []
    for number, stage in enumerate(listed, 1):
        with within(f"stage {number}"):
            require(("language" in stage) != ("task" in stage), "A stage has one of language and task.")
            check_table(stage, keys.LANGUAGE_STAGE if "language" in stage else keys.TASK_STAGE)
        if "language" in stage:
            stage = {
                **shared,
                **arm.get("pretrain", {}),
                **stage,
                "language": _located_language(stage["language"], home),
            }
        stages.append({**stage, "reference": str(home / stage["reference"])} if "reference" in stage else stage)
    return stages


def controlled(stages: list[Json], control: str) -> list[Json]:
    """With each language's matched control in its place."""
    require(any("language" in stage for stage in stages), "Only an arm with a language has matched controls.")

    def replaced(language: str) -> str:
        return join_parts([part._replace(control=control) for part in split_parts(language)])

    return [{**stage, "language": replaced(stage["language"])} if "language" in stage else stage for stage in stages]


def _located_language(language: str, home: Path) -> str:
    def moved(text: str) -> str:
        if text.startswith(TEXT):
            return TEXT + beside(text.removeprefix(TEXT), home)
        return text if parse_name(text).base in LANGUAGES else beside(text, home)

    return join_parts([part._replace(language=moved(part.language)) for part in split_parts(language, home)])
