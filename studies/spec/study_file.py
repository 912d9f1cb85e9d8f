"""Read a study file into its arms, tasks and seeds, and check all that can be checked without data."""

from dataclasses import dataclass, replace
from pathlib import Path

from prelingual.datasets_scripts.corpora.language_spec import TEXT, join_parts, split_parts
from prelingual.datasets_scripts.languages import LANGUAGES
from prelingual.errors import require, require_range, unknown
from prelingual.names import parse_name
from prelingual.runs import Json
from prelingual.seeds import MAX_SEED
from prelingual.studies.papers import PAPERS
from prelingual.studies.spec import keys
from prelingual.studies.spec.keys import KeyTypes, check_table, prefix_errors, read_toml
from prelingual.training.recipes.presets import DEFAULT_PRESET

BUILT_IN = frozendict({path.stem: path for path in sorted((Path(__file__).parents[1] / "builtin").glob("*.toml"))})
MAX_RUNS = 100_000
MAX_CONTRASTS = 50
MAX_STAGES = 32
DEFAULT_HOLDOUT = 0.1
"""The share of the training rows that a learning-rate trial holds out and is scored on."""
TRAINING_LENGTH = ("steps", "epochs")


@dataclass(frozen=True)
class TaskEntry:
    """One entry of a study file's `tasks`."""

    name: str
    flags: Json
    """The flags that select the task and its data, such as `task` and `data`."""
    pretrain: Json
    """Pre-training settings that override the arms'. If there are any, each arm pre-trains a model for this task."""
    finetune: Json


@dataclass(frozen=True)
class Arm:
    """One condition of a study: how its model is pre-trained, and how that model is fine-tuned."""

    name: str
    stages: list[Json]
    """In order. Each has a `language` and flags of `pretrain`, or an intermediate `task` and flags of `finetune`."""
    model: str | None
    """An external model to start from, as a folder or a Hub id."""
    pretrain: Json
    """The pre-training settings that all its stages share."""
    finetune: Json
    """Its own fine-tuning settings, which override the task's and the study's."""
    finetune_seeds: list[int]
    modes: list[str]
    tasks: list[str]
    control: str | None
    """The arm that the report compares it with."""
    published: str
    """The name of its row in the paper's tables."""

    @property
    def is_scratch(self) -> bool:
        """Whether it is fine-tuned from random weights."""
        return not (self.stages or self.model)


@dataclass(frozen=True)
class StudyFile:
    """The checked contents of a study file, with defaults filled in and paths resolved."""

    path: Path
    preset: str
    paper: str | None
    tasks: list[TaskEntry]
    pretrain_seeds: list[int]
    reference: str | Json | None
    """The folder of a stored reference, or the flags with which `prelingual reference` makes one."""
    finetune: Json
    probe: Json | None
    arms: list[Arm]
    contrasts: Json

    def finetune_settings(self, *overrides: Json) -> Json:
        """Merge the study's fine-tuning settings with these tables, of which a later one overrides an earlier one.

        In the result, `lr` is the sorted list of learning rates to choose from. It is empty if no table sets one.
        """
        merged = dict(self.finetune)
        for table in overrides:
            if table.keys() & TRAINING_LENGTH:  # `steps` overrides an earlier `epochs`, and the other way round
                merged = {key: value for key, value in merged.items() if key not in TRAINING_LENGTH}
            merged |= table
        lr = merged.get("lr")
        rates = []
        if lr is not None:
            rates = sorted(_distinct("finetune.lr", lr if isinstance(lr, list) else [lr]))
        return {"holdout": DEFAULT_HOLDOUT, **merged, "lr": rates}


def read_study_file(name: str) -> StudyFile:
    """Read and check a study, given the name of a built-in one or the path of a file."""
    path = BUILT_IN.get(name, Path(name))
    if not path.is_file():
        require(path.suffix != ".toml", f"The study file {name} does not exist.")
        raise unknown("study", name, BUILT_IN)
    table = read_toml(path)
    folder = path.parent
    with prefix_errors(name):
        check_table(table, keys.STUDY)
        require(table.get("arms"), "A study needs at least one [arms.NAME].")
        _check_subtables(table, pretrain=keys.PRETRAIN, finetune=keys.FINETUNE, probe=keys.PROBE)
        tasks = [_read_task(entry, folder) for entry in table.get("tasks", [])]
        task_names = _distinct("tasks", [task.name for task in tasks])
        study_file = StudyFile(
            path=path,
            preset=table.get("preset", DEFAULT_PRESET),
            paper=table.get("paper"),
            tasks=tasks,
            pretrain_seeds=_distinct("pretrain_seeds", table.get("pretrain_seeds", [0])),
            reference=_read_reference(table.get("reference"), folder),
            finetune=table.get("finetune", {}),
            probe=_resolve_key(table["probe"], "data", folder) if "probe" in table else None,
            arms=[arm for arm_name in table["arms"] for arm in _read_arm(arm_name, table, task_names, folder)],
            contrasts={**table.get("contrasts", {}), **_matched_contrasts(table["arms"])},
        )
        _check_names(study_file)
        _check_limits(study_file)
        _check_contrasts(study_file)
    return study_file


def _read_task(entry: str | Json, folder: Path) -> TaskEntry:
    table: Json = {"task": entry} if isinstance(entry, str) else dict(entry)
    with prefix_errors("tasks"):
        check_table(table, keys.TASK)
        require(
            "task" in table, 'A task given as a table needs the key task, as in { task = "custom", data = "a.csv" }.'
        )
        _check_subtables(table, pretrain=keys.PRETRAIN, finetune=keys.FINETUNE)
    name = table.pop("name", table["task"])
    finetune = table.pop("finetune", {})
    require("mode" not in finetune, "A task cannot set finetune.mode. Set it for an arm or for the whole study.")
    pretrain = table.pop("pretrain", {})
    require("reference" not in pretrain, "A task cannot set a reference. Set it for an arm or for the whole study.")
    return TaskEntry(name, _resolve_key(table, "data", folder), pretrain, finetune)


def _read_reference(value: str | Json | None, folder: Path) -> str | Json | None:
    if not isinstance(value, dict):
        return str(folder / value) if value else None
    with prefix_errors("reference"):
        check_table(value, keys.REFERENCE)
    return _resolve_key(value, "corpus", folder)


def _read_arm(name: str, study: Json, task_names: list[str], folder: Path) -> list[Arm]:
    """Read the table `[arms.NAME]`. Returns that arm, and then one more for each of its matched controls."""
    table = study["arms"][name]
    with prefix_errors(f"arms.{name}"):
        require(isinstance(table, dict), f"An arm must be a table, such as [arms.{name}].")
        check_table(table, keys.ARM)
        _check_subtables(table, pretrain=keys.PRETRAIN, finetune=keys.FINETUNE)
        pretrain = {**study.get("pretrain", {}), **table.get("pretrain", {})}
        stages = _read_stages(table, pretrain, folder)
        model = table.get("model")
        require(
            not (model and "language" in table),
            "An arm starts from a language or from a model, not both. To pre-train a model further, list stages.",
        )
        finetune = table.get("finetune", {})
        mode = finetune.get("mode", study.get("finetune", {}).get("mode"))
        modes = [mode] if mode else _distinct("modes", study.get("modes", ["full"]))
        tasks = _distinct("tasks", table.get("tasks", task_names))
        _require_among("task", tasks, task_names)
        seeds = _distinct("finetune_seeds", table.get("finetune_seeds", study.get("finetune_seeds", [0])))
        arm = Arm(
            name=name,
            stages=stages,
            model=_resolve_path(model, folder) if model else None,
            pretrain=pretrain,
            finetune=finetune,
            finetune_seeds=seeds,
            modes=modes,
            tasks=tasks,
            control=table.get("control"),
            published=table.get("published", name),
        )
        controls = {control: _matched_arm(arm, control) for control in table.get("matched", [])}
    return [arm, *controls.values()]


def _read_stages(arm: Json, pretrain: Json, folder: Path) -> list[Json]:
    """Read an arm's `stages`, or its `language` as a single stage. A language's stage inherits `pretrain`."""
    require(not ("language" in arm and "stages" in arm), "An arm has a language or stages, not both.")
    listed = [{"language": arm["language"]}] if "language" in arm else arm.get("stages", [])
    require(listed or "pretrain" not in arm, "Only an arm with a language can have pretrain settings.")
    require(len(listed) <= MAX_STAGES, f"An arm can have at most {MAX_STAGES} stages.")
    stages = []
    for number, stage in enumerate(listed, 1):
        with prefix_errors(f"stage {number}"):
            require(("language" in stage) != ("task" in stage), "A stage needs a language or a task, but not both.")
            check_table(stage, keys.LANGUAGE_STAGE if "language" in stage else keys.TASK_STAGE)
        if "language" in stage:
            stage = {**pretrain, **stage, "language": _resolve_language(stage["language"], folder)}
        if "reference" in stage:
            stage = {**stage, "reference": str(folder / stage["reference"])}
        stages.append(stage)
    return stages


def _matched_arm(arm: Arm, control: str) -> Arm:
    """Copy an arm, with each of its languages replaced by that language's control, such as `shuffled`."""
    require(any("language" in stage for stage in arm.stages), "Only an arm with a language can have matched controls.")
    stages = []
    for stage in arm.stages:
        if "language" in stage:
            parts = [part._replace(control=control) for part in split_parts(stage["language"])]
            stage = {**stage, "language": join_parts(parts)}
        stages.append(stage)
    name = _matched_name(arm.name, control)
    return replace(arm, name=name, stages=stages, published=name)


def _matched_name(arm: str, control: str) -> str:
    return f"{arm}, {control}"


def _matched_contrasts(arms: Json) -> Json:
    """Make a contrast between each arm and each of its matched controls, on the arm's tasks."""
    return {
        f"{name} over {control}": {
            "arms": [name],
            "against": [_matched_name(name, control)],
            "tasks": arm.get("tasks", []),
        }
        for name, arm in arms.items()
        for control in arm.get("matched", [])
    }


def _resolve_path(name: str, folder: Path) -> str:
    """Resolve a path against the study file's folder. If nothing is there, keep the name, which may be a Hub id."""
    exists = Path(parse_name(str(folder / name)).base).exists()
    return str(folder.absolute() / name) if exists else name


def _resolve_key(table: Json, key: str, folder: Path) -> Json:
    """Resolve the path that a table holds under `key`, if it has that key."""
    return {**table, key: _resolve_path(table[key], folder)} if key in table else table


def _resolve_language(language: str, folder: Path) -> str:
    """Resolve the paths in a language or a mixture: those of texts, built corpora and Python files."""

    def resolve(name: str) -> str:
        if name.startswith(TEXT):
            return TEXT + _resolve_path(name.removeprefix(TEXT), folder)
        return name if parse_name(name).base in LANGUAGES else _resolve_path(name, folder)

    return join_parts([part._replace(language=resolve(part.language)) for part in split_parts(language, folder)])


def _check_names(study_file: StudyFile) -> None:
    """Check that the arms have distinct names, and that the paper, the probed arms and the controls exist."""
    arms = _distinct("arms", [arm.name for arm in study_file.arms])
    if study_file.paper:
        _require_among("paper", [study_file.paper], list(PAPERS))
    if study_file.probe:
        _require_among("arm to probe", study_file.probe.get("arms", []), arms)
    _require_among("control", [arm.control for arm in study_file.arms if arm.control], arms)


def _check_limits(study_file: StudyFile) -> None:
    """Check the range of the seeds, and the numbers of runs and contrasts."""
    for seed in study_file.pretrain_seeds + [seed for arm in study_file.arms for seed in arm.finetune_seeds]:
        require_range("A seed", seed, 0, MAX_SEED)
    runs = 0
    for arm in study_file.arms:
        seed_pairs = len(study_file.pretrain_seeds) * len(arm.finetune_seeds)
        trials = len(study_file.finetune_settings(arm.finetune)["lr"])
        runs += len(arm.tasks) * len(arm.modes) * (seed_pairs + trials)
    require(runs <= MAX_RUNS, f"The study has {runs:,} runs, and the limit is {MAX_RUNS:,}.")
    require(len(study_file.contrasts) <= MAX_CONTRASTS, f"A study can have at most {MAX_CONTRASTS} contrasts.")


def _check_contrasts(study_file: StudyFile) -> None:
    arms = [arm.name for arm in study_file.arms]
    tasks = [task.name for task in study_file.tasks]
    for name, contrast in study_file.contrasts.items():
        with prefix_errors(f"contrasts.{name}"):
            require(isinstance(contrast, dict), "A contrast must be a table with the lists `arms` and `against`.")
            check_table(contrast, keys.CONTRAST)
            compared = _distinct("arms", contrast.get("arms", [])) + _distinct("against", contrast.get("against", []))
            _require_among("arm", _distinct("A contrast", compared), arms)
            _require_among("task", contrast.get("tasks", []), tasks)


def _check_subtables(table: Json, **subtables: KeyTypes) -> None:
    for name, types in subtables.items():
        with prefix_errors(name):
            check_table(table.get(name, {}), types)


def _require_among(kind: str, names: list[str], choices: list[str]) -> None:
    for name in names:
        if name not in choices:
            raise unknown(kind, name, choices)


def _distinct[T](key: str, values: list[T]) -> list[T]:
    """Return the values of a key, after checking that there is at least one and that none is repeated."""
    require(values, f"{key} must list at least one value.")
    require(len(set(values)) == len(values), f"{key} lists the same value twice: {values}.")
    return values
