"""Read a study file into its arms, tasks and seeds, and check all that can be checked without data."""

from dataclasses import dataclass, replace
from pathlib import Path

from prelingual.datasets_scripts.corpora.language_spec import TEXT, join_parts, split_parts
from prelingual.datasets_scripts.languages import LANGUAGES
from prelingual.errors import InputError, require, require_range, unknown
from prelingual.modeling.transplants import parse_transfer
from prelingual.names import parse_name
from prelingual.runs import Json
from prelingual.seeds import MAX_SEED
from prelingual.studies.papers import PAPERS
from prelingual.studies.spec import keys
from prelingual.studies.spec.keys import KeyTypes, check_table, prefix_errors, read_toml
from prelingual.studies.spec.sweeps import expand_sweep, point_name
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
    family: str
    """Its name without the swept values, which all the arms of one sweep share."""
    point: Json
    """Its value of each swept key. Empty if it is not part of a sweep."""
    matched_with: str | None = None
    """For a matched control, the name of the arm that it was made for."""

    @property
    def swept_pretraining(self) -> Json:
        """The swept flags of `pretrain`, with this arm's values."""
        return {
            key.removeprefix("pretrain."): value for key, value in self.point.items() if key.startswith("pretrain.")
        }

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
    analyze: Json | None
    arms: list[Arm]
    contrasts: Json

    def arm_for(self, name: str, arm: Arm) -> Arm | None:
        """Find the arm that `name` means to another `arm`. Of a sweep, it is the point with that arm's values.

        Return None if no arm or sweep has this name.
        """
        named = _arms_named(name, self.arms)
        matching = named if len(named) == 1 else [each for each in named if each.point.items() <= arm.point.items()]
        if named and not matching:
            raise InputError(f"{name} is a sweep with no point that matches. Name one, such as {named[0].name!r}.")
        return matching[0] if matching else None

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
        _check_subtables(table, pretrain=keys.PRETRAIN, finetune=keys.FINETUNE, probe=keys.PROBE, analyze=keys.ANALYZE)
        tasks = [_read_task(entry, folder) for entry in table.get("tasks", [])]
        task_names = _distinct("tasks", [task.name for task in tasks])
        arms = [arm for arm_name in table["arms"] for arm in _read_arms(arm_name, table, task_names, folder)]
        _distinct("arms", [arm.name for arm in arms])
        contrasts = {
            name: _read_contrast(name, each, arms, task_names) for name, each in table.get("contrasts", {}).items()
        }
        study_file = StudyFile(
            path=path,
            preset=table.get("preset", DEFAULT_PRESET),
            paper=table.get("paper"),
            tasks=tasks,
            pretrain_seeds=_distinct("pretrain_seeds", table.get("pretrain_seeds", [0])),
            reference=_read_reference(table.get("reference"), folder),
            finetune=table.get("finetune", {}),
            probe=_read_analysis(table, "probe", arms, folder),
            analyze=_read_analysis(table, "analyze", arms, folder),
            arms=arms,
            contrasts=contrasts | _matched_contrasts(arms, task_names),
        )
        if study_file.paper:
            _require_among("paper", [study_file.paper], list(PAPERS))
        _check_limits(study_file)
        study_file = replace(study_file, arms=[_with_first_donors_model(arm, study_file) for arm in arms])
        study_file = replace(study_file, arms=[_with_control(arm, study_file) for arm in study_file.arms])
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


def _read_arms(name: str, study: Json, task_names: list[str], folder: Path) -> list[Arm]:
    """Read the table `[arms.NAME]`. Returns an arm for each point of its sweep, then those of its matched controls."""
    table = study["arms"][name]
    with prefix_errors(f"arms.{name}"):
        require(isinstance(table, dict), f"An arm must be a table, such as [arms.{name}].")
        check_table(table, keys.ARM)
        arms = [_read_arm(name, point, each, study, task_names, folder) for point, each in expand_sweep(table)]
        return [
            *arms,
            *(_matched_arm(arm, control) for control in dict.fromkeys(table.get("matched", [])) for arm in arms),
        ]


def _read_arm(family: str, point: Json, table: Json, study: Json, task_names: list[str], folder: Path) -> Arm:
    """Read an arm from its table, in which the values of a sweep's `point` are already filled in."""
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
    tasks = _distinct("tasks", table.get("tasks", task_names))
    _require_among("task", tasks, task_names)
    name = point_name(family, point)
    return Arm(
        name=name,
        stages=stages,
        model=resolve_path(model, folder) if model else None,
        pretrain=pretrain,
        finetune=finetune,
        finetune_seeds=_distinct("finetune_seeds", (study | table).get("finetune_seeds", [0])),
        modes=[mode] if mode else _distinct("modes", study.get("modes", ["full"])),
        tasks=tasks,
        control=table.get("control"),
        published=table.get("published", name),
        family=family,
        point=point,
    )


def _read_stages(arm: Json, pretrain: Json, folder: Path) -> list[Json]:
    """Read an arm's `stages`, or its `language` as a single stage. A language's stage inherits `pretrain`."""
    require(not ("language" in arm and "stages" in arm), "An arm has a language or stages, not both.")
    listed = [{"language": arm["language"]}] if "language" in arm else arm.get("stages", [])
    allowed = () if "model" in arm else keys.MODEL_FLAGS
    require(
        listed or all(key in allowed for key in arm.get("pretrain", {})),
        f"Only an arm with a language can have pretrain settings, except for scratch's {', '.join(keys.MODEL_FLAGS)}.",
    )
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
    name = f"{arm.name}, {control}"
    return replace(
        arm, name=name, stages=stages, published=name, family=f"{arm.family}, {control}", matched_with=arm.name
    )


def _matched_contrasts(arms: list[Arm], task_names: list[str]) -> Json:
    """Make a contrast between each arm and each of its matched controls, on the arm's tasks."""
    return {
        f"{control.matched_with} over {control.name.rpartition(', ')[2]}": {
            "arms": [control.matched_with],
            "against": [control.name],
            "tasks": [] if control.tasks == task_names else control.tasks,
        }
        for control in arms
        if control.matched_with
    }


def _with_first_donors_model(arm: Arm, study_file: StudyFile) -> Arm:
    """An arm with no language or model, whose parts all come from elsewhere, takes the model of its first donor."""
    with prefix_errors(f"arms.{arm.name}"):
        sources = list(transferred_parts(arm.finetune).values())
        if not (arm.is_scratch and sources):
            return arm
        require(all(sources), "This arm has no language or model, so each part must name its source, as PART=ARM.")
        if donor := study_file.arm_for(sources[0], arm):
            require(not donor.is_scratch, f"{donor.name} has no language or model of its own to take parts from.")
            return replace(arm, stages=donor.stages, model=donor.model, pretrain=donor.pretrain)
        return replace(arm, model=resolve_path(sources[0], study_file.path.parent))


def transferred_parts(finetune: Json) -> dict[str, str]:
    """Read the setting `transfer`. Each part's source is an arm's name, a model, or "" for the arm's own model."""
    entries = finetune.get("transfer", [])
    parts = parse_transfer([entries] if isinstance(entries, str) else entries)
    return {part: source or "" for part, source in parts.items()}


def _with_control(arm: Arm, study_file: StudyFile) -> Arm:
    """Resolve the name of an arm's control. If scratch is swept, the default is its point with the arm's values."""
    if arm.control:
        with prefix_errors(f"arms.{arm.name}"):
            if not (control := study_file.arm_for(arm.control, arm)):
                raise unknown("control", arm.control, [each.name for each in study_file.arms])
        return replace(arm, control=control.name)
    first = next((each for each in study_file.arms if each.is_scratch), None)
    if not first or not first.point:
        return arm
    points = (each for each in _arms_named(first.family, study_file.arms) if each.point.items() <= arm.point.items())
    return replace(arm, control=next(points, first).name)


def _arms_named(name: str, arms: list[Arm]) -> list[Arm]:
    """Return the arm of this name, or else all the arms of the sweep of this name."""
    return [arm for arm in arms if arm.name == name] or [arm for arm in arms if arm.family == name]


def _arm_names(kind: str, names: list[str], arms: list[Arm]) -> list[str]:
    """Check a list of arms, and replace the name of a sweep by those of its points."""
    _require_among(kind, names, list(dict.fromkeys(name for arm in arms for name in (arm.family, arm.name))))
    return [arm.name for name in names for arm in _arms_named(name, arms)]


def _read_analysis(study: Json, command: str, arms: list[Arm], folder: Path) -> Json | None:
    """Read the table `[probe]` or `[analyze]`."""
    if command not in study:
        return None
    table = _resolve_key(study[command], "data", folder)
    return {**table, "arms": _arm_names(f"arm to {command}", table["arms"], arms)} if "arms" in table else table


def _read_contrast(name: str, contrast: Json, arms: list[Arm], task_names: list[str]) -> Json:
    with prefix_errors(f"contrasts.{name}"):
        require(isinstance(contrast, dict), "A contrast must be a table with the lists `arms` and `against`.")
        check_table(contrast, keys.CONTRAST)
        sides = {side: _arm_names("arm", _distinct(side, contrast.get(side, [])), arms) for side in ("arms", "against")}
        _distinct("A contrast", sides["arms"] + sides["against"])
        _require_among("task", contrast.get("tasks", []), task_names)
    return contrast | sides


def resolve_path(name: str, folder: Path) -> str:
    """Resolve a path against the study file's folder. If nothing is there, keep the name, which may be a Hub id."""
    exists = Path(parse_name(str(folder / name)).base).exists()
    return str(folder.absolute() / name) if exists else name


def _resolve_key(table: Json, key: str, folder: Path) -> Json:
    """Resolve the path that a table holds under `key`, if it has that key."""
    return {**table, key: resolve_path(table[key], folder)} if key in table else table


def _resolve_language(language: str, folder: Path) -> str:
    """Resolve the paths in a language or a mixture: those of texts, built corpora and Python files."""

    def resolve(name: str) -> str:
        if name.startswith(TEXT):
            return TEXT + resolve_path(name.removeprefix(TEXT), folder)
        return name if parse_name(name).base in LANGUAGES else resolve_path(name, folder)

    return join_parts([part._replace(language=resolve(part.language)) for part in split_parts(language, folder)])


def _check_limits(study_file: StudyFile) -> None:
    """Check the range of the seeds, and the numbers of runs and contrasts."""
    for seed in study_file.pretrain_seeds + [seed for arm in study_file.arms for seed in arm.finetune_seeds]:
        require_range("A seed", seed, 0, MAX_SEED)
    runs = 0
    for arm in study_file.arms:
        seed_pairs = len(study_file.pretrain_seeds) * len(arm.finetune_seeds)
        for task in (task for task in study_file.tasks if task.name in arm.tasks):
            trials = len(study_file.finetune_settings(task.finetune, arm.finetune)["lr"])
            runs += len(arm.modes) * (seed_pairs + trials)
    require(runs <= MAX_RUNS, f"The study has {runs:,} runs, and the limit is {MAX_RUNS:,}.")
    require(len(study_file.contrasts) <= MAX_CONTRASTS, f"A study can have at most {MAX_CONTRASTS} contrasts.")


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
