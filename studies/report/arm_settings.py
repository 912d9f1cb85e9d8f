"""The tables of each arm's model and training settings, and the settings in which two arms differ.

Both come from the recipes that the runs stored. Recipes are flattened and compared whole, so a new flag shows up in
the report without being listed here.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import PurePath

from prelingual.model_cards.reproduce import architecture_in, corpus_title
from prelingual.modeling.objectives import OBJECTIVES
from prelingual.runs import Json
from prelingual.studies.report.document import Cell, Table, listed, unique
from prelingual.studies.report.stored_study import FinishedRun, Row, StoredStudy

type Settings = dict[str, str]
"""Settings as the report shows them, by their dotted keys in a recipe, such as "training.lr"."""

CORPUS_SIZES = ("vocab_size", "min_length", "max_length")
# These keys of a corpus say which language it is. Arms are meant to differ in them, so they are not settings.
LANGUAGE_KEYS = ("name", "config", "version", "parameters", "parts", "control", "text", "seed", "digest")
UNSET = "not set"
EXTERNAL_MODEL = "external model"
RATE = "training.lr"
RATES_TRIED = "learning rates tried"
LABELS = frozendict(
    {
        "architecture.num_hidden_layers": "layers",
        "architecture.hidden_size": "width",
        "architecture.num_attention_heads": "heads",
        "architecture.intermediate_size": "feed-forward width",
        "architecture.vocab_size": "vocabulary",
        "architecture.type": "architecture",
        "objective.name": "objective",
        "objective.chosen": "share of tokens predicted",
        "objective.masked": "share of those masked",
        "objective.replaced": "share of those replaced",
        "corpus.tokens": "corpus tokens",
        "corpus.reference": "reference",
        "corpus.vocab_size": "language vocabulary",
        "corpus.min_length": "shortest row",
        "corpus.max_length": "longest row",
        "training.optimizer": "optimiser",
        "training.grow_rows": "share of steps with growing rows",
        "training.clip": "gradient clipping",
        "transfer": "parts transferred",
        RATE: "learning rate",
    }
)
# These always get a column. Any other setting gets one if it varies, and is otherwise listed in the caption.
MODEL_COLUMNS = ("preset", *(f"architecture.{key}" for key in ("num_hidden_layers", "hidden_size", "vocab_size")))
TRAINING_COLUMNS = ("training.steps", "training.batch_size", RATE, "precision")


class ArmSettings:
    """The settings of every arm on every task for which it has a finished run."""

    def __init__(self, study: StoredStudy) -> None:
        self.study = study
        self.model = cache(self._model)
        self.stages = cache(self._stages)
        self.finetuning = cache(self._finetuning)

    def tables(self) -> list[Table]:
        """Make the tables of models, of pre-training settings and of fine-tuning settings."""
        study = self.study
        cells = [(row, task["name"]) for task in study.trained_tasks for row in study.rows]
        cells = [(row, task) for row, task in cells if row.finished(task)]
        models = _by_arm((row.arm["name"], task, [self.model(row, task)]) for row, task in cells)
        stages = _by_arm((row.arm["name"], task, self.stages(row, task)) for row, task in cells)
        finetuning = [(row.title, task, self.finetuning(row, task)) for row, task in cells]
        return [
            _table("The model of each arm.", MODEL_COLUMNS, models),
            _table("Pre-training settings.", ("language", "objective.name", *TRAINING_COLUMNS), stages),
            _table("Fine-tuning settings.", ("training rows", *TRAINING_COLUMNS), finetuning),
        ]

    def differences(self, row: Row, other: Row, task: str) -> list[str]:
        """List the settings in which two arms differ on a task, each in the form "layers (3 against 2)".

        The language is left out, since that is what a study compares. So is a learning rate that both arms chose from
        the same list.
        """
        task = self.study.trained_on(task)
        ours, theirs = self.model(row, task), self.model(other, task)
        if (EXTERNAL_MODEL in ours) != (EXTERNAL_MODEL in theirs):  # an external model's sizes are not stored
            ours, theirs = (
                {key: each.get(key, UNSET) for key in (EXTERNAL_MODEL, "parameters")} for each in (ours, theirs)
            )
        elif EXTERNAL_MODEL not in ours:
            ours, theirs = _without(ours, "parameters"), _without(theirs, "parameters")  # they follow from the sizes
        found = list(_differing("", ours, theirs))

        our_stages, their_stages = self.stages(row, task), self.stages(other, task)
        if our_stages and their_stages and len(our_stages) != len(their_stages):
            found.append(f"stages of pre-training ({len(our_stages)} against {len(their_stages)})")
        for number, (ours, theirs) in enumerate(zip(our_stages, their_stages, strict=False), 1):
            prefix = "pre-training " if len(our_stages) == len(their_stages) == 1 else f"stage {number} "
            if ours["objective.name"] != theirs["objective.name"]:  # then compare only the settings that both have
                ours, theirs = ({key: each[key] for key in ours if key in theirs} for each in (ours, theirs))
            found += _differing(prefix, _without(ours, "language"), _without(theirs, "language"))

        ours, theirs = self.finetuning(row, task), self.finetuning(other, task)
        if self._tried_the_same_rates(row, other, task):
            ours, theirs = _without(ours, RATE), _without(theirs, RATE)
        return [*found, *_differing("fine-tuning ", ours, theirs)]

    def chose_different_rates(self, row: Row, other: Row, task: str) -> bool:
        """Whether two arms tried the same learning rates on a task, but chose different ones."""
        task = self.study.trained_on(task)
        rates = {self.finetuning(each, task).get(RATE) for each in (row, other)}
        return self._tried_the_same_rates(row, other, task) and len(rates) > 1

    def _tried_the_same_rates(self, row: Row, other: Row, task: str) -> bool:
        ours, theirs = (self.finetuning(each, task).get(RATES_TRIED) for each in (row, other))
        return ours is not None and ours == theirs

    def _model(self, row: Row, task: str) -> Settings:
        """The architecture and size of an arm's model, or the name and size of its external model."""

        def settings_of(run: FinishedRun) -> Settings:
            first = [run, *self.study.ancestors(run)][-1]
            size = {"parameters": run.result.get("parameters")}
            if "model" in first.recipe:
                inputs = self.study.files[first.folder]["inputs"]
                # Show only the last part of a local path, since a report may be published.
                name = inputs["model"] if "commit" in inputs else PurePath(inputs["model"]).name
                return _flat({EXTERNAL_MODEL: f"{name} ({first.recipe['model'][:8]})", **size})
            sizes = {"type": architecture_in(first.recipe), **first.recipe["architecture"]}
            attention = OBJECTIVES[first.recipe["objective"]["name"]].wording["attention"]
            return _flat(
                {"preset": first.recipe["preset"], "architecture": sizes, "initial attention": attention, **size}
            )

        return _merged(map(settings_of, row.finished(task).values()))

    def _stages(self, row: Row, task: str) -> list[Settings]:
        """The settings of each stage of pre-training, on a language or on an intermediate task."""

        def settings_of(run: FinishedRun) -> Settings:
            own = _without(self._recipe(run), "preset", "architecture", "corpus", "task", "tokenizer", "reads_text")
            if "task" in run.recipe:
                rows = run.recipe["task"]["splits"]["train"]["rows"]
                intermediate = {"language": f"the task {run.recipe['task']['name']}", "training rows": rows}
                return _flat({**intermediate, **own, "objective": {"name": "supervised"}})
            corpus = run.recipe["corpus"]
            about = {key: corpus["parameters"][key] for key in CORPUS_SIZES} | _without(corpus, *LANGUAGE_KEYS)
            about["reference"] = corpus["reference"][:8] if corpus["reference"] else None
            return _flat({"language": _language(corpus), "corpus": about, **own})

        lineages = [self.study.pretraining_of(runs[0]) for runs in self.study.repeats(row, task).values()]
        return [_merged(map(settings_of, stage)) for stage in zip(*lineages, strict=False)]

    def _finetuning(self, row: Row, task: str) -> Settings:
        def settings_of(run: FinishedRun) -> Settings:
            recipe = _without(self._recipe(run), "task", "preset")
            if row.arm["scratch"]:  # fresh weights are what scratch means, so they are no difference in settings
                recipe = _without(recipe, "reinit")
            if "transfer" in recipe:  # the checksums of the parts' models differ from seed to seed
                recipe["transfer"] = list(recipe["transfer"])
            rows = run.recipe["task"]["splits"]["train"]["rows"]
            return _flat({"training rows": rows, **recipe, "tokenizer": recipe["tokenizer"][:8]})

        rates = sorted(self.study.trial_scores(row, task))
        return _merged(map(settings_of, row.finished(task).values())) | _flat({RATES_TRIED: rates or None})

    def _recipe(self, run: FinishedRun) -> Json:
        """A run's recipe with the precision that it ran in, and without its seed and its starting model's checksum."""
        stored = self.study.files[run.folder]
        ran_in = {runtime["precision"] for runtime in [*stored.get("earlier_runtimes", ()), stored["runtime"]]}
        training = _without(run.recipe["training"], "seed", *(["mask_rate"] if "corpus" in run.recipe else []))
        return {**_without(run.recipe, "model"), "training": training, "precision": " and ".join(sorted(ran_in))}


def _language(corpus: Json, mixture: Json | None = None) -> str:
    """Name a corpus's language, with the parameters and checksum that tell it from another of the same name.

    Sizes are shown as settings instead, except where a part of a mixture has its own.
    """
    if "parts" in corpus:
        mixed = " + ".join(f"{part['weight']:g} × {_language(part, corpus)}" for part in corpus["parts"])
        return f"{mixed}, control={corpus['control']}" if "control" in corpus else mixed
    sizes = (mixture or corpus)["parameters"]
    own = {key: value for key, value in corpus["parameters"].items() if key not in CORPUS_SIZES or value != sizes[key]}
    own.pop("arguments", None)  # the title has them
    digest = own.pop("digest", None) or corpus.get("text", {}).get("digest")
    details = [f"{key}={value}" for key, value in own.items() if value is not False]
    if digest:
        details.append(digest[:8])
    return f"{corpus_title(corpus)} ({', '.join(details)})" if details else corpus_title(corpus)


def _flat(recipe: Json, prefix: str = "") -> Settings:
    """Flatten nested settings into dotted keys, and format their values. Those that are None are left out."""
    flat: Settings = {}
    for key, value in recipe.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.")
        elif value is not None:
            flat[prefix + key] = _shown(value)
    return flat


def _shown(value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:g}"
        case list():
            return " / ".join(map(_shown, value))
    return str(value)


def _merged(seeds: Iterable[Settings]) -> Settings:
    """Merge the settings of an arm's seeds. They can differ, as when some ran on another machine: "bf16 or fp32"."""
    by_seed = list(seeds)
    keys = unique(key for settings in by_seed for key in settings)
    return {key: " or ".join(sorted({settings.get(key, UNSET) for settings in by_seed})) for key in keys}


def _without(settings: Json, *keys: str) -> Json:
    return {key: value for key, value in settings.items() if key not in keys}


def _label(key: str) -> str:
    return LABELS.get(key, key.removeprefix("training.").removeprefix("architecture.").replace("_", " "))


def _differing(prefix: str, ours: Settings, theirs: Settings) -> Iterator[str]:
    for key in ours | theirs:
        if ours.get(key) != theirs.get(key):
            yield f"{prefix}{_label(key)} ({ours.get(key, UNSET)} against {theirs.get(key, UNSET)})"


def _by_arm(cells: Iterable[tuple[str, str, list[Settings]]]) -> list[tuple[str, str, Settings]]:
    """Turn (arm, task, settings of each stage) into table lines of (arm, note, settings), one for each stage.

    The note numbers the stage if there are several, and names the tasks if the arm's settings depend on the task.
    """
    arms: dict[str, dict[str, tuple[list[Settings], list[str]]]] = {}
    for arm, task, stages in cells:
        # The parameter count includes the task's head, which would give every task a line of its own.
        stages = [stage if EXTERNAL_MODEL in stage else _without(stage, "parameters") for stage in stages]
        _, tasks = arms.setdefault(arm, {}).setdefault(repr(stages), (stages, []))
        tasks.append(task)
    lines = []
    for arm, variants in arms.items():
        for stages, tasks in variants.values():
            for number, settings in enumerate(stages, 1):
                notes = [f"stage {number}"] if len(stages) > 1 else []
                if len(variants) > 1:
                    notes.append(f"for {listed(tasks)}")
                lines.append((arm, ", ".join(notes), settings))
    return lines


def _table(caption: str, columns: Sequence[str], lines: Sequence[tuple[str, str, Settings]]) -> Table:
    """Make a table from lines of (arm, note, settings). Arms with the same note and settings share a row."""
    values = {key: {each.get(key) for *_, each in lines} for *_, settings in lines for key in settings}
    keys = [key for key in columns if key in values]
    keys += [key for key in values if key not in keys and len(values[key]) > 1]
    if shared := [f"{_label(key)} {lines[0][2][key]}" for key in values if key not in keys]:
        caption += f" The same for all: {', '.join(shared)}."
    alike: dict[tuple[str, ...], list[str]] = {}
    for arm, note, settings in lines:
        alike.setdefault((note, *(settings.get(key, "") for key in keys)), []).append(arm)
    rows: list[list[Cell]] = [
        [["; ".join(arms), *filter(None, [note])], *([value] for value in shown)]
        for (note, *shown), arms in alike.items()
    ]
    return Table(caption, [["Arm"], *([_label(key).capitalize()] for key in keys)], [rows])
