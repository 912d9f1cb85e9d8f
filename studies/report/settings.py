"""Each arm's model and recipe as its runs recorded them, and the settings in which two arms differ.

Recipes are flattened and compared whole, so a new flag shows up here without being listed.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import PurePath

from prelingual.model_cards.reproduce import architecture_in, title_of
from prelingual.modeling.objectives import OBJECTIVES
from prelingual.runs import Json
from prelingual.studies.report.document import Cell, Table, listed
from prelingual.studies.report.record import Finished, Row, StoredStudy

Settings = dict[str, str]
"""Values as the report shows them, by their dotted keys in a recipe."""

SHAPE = ("vocab_size", "min_length", "max_length")
OF_THE_LANGUAGE = ("name", "config", "version", "parameters", "parts", "control", "text", "seed", "digest")
UNSET = "not set"
RATE, RATES = "training.lr", "rates tried"
LABELS = {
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
    RATE: "learning rate",
}
# A table always gives these a column. Any other setting has one if it varies, and otherwise stands in the caption.
MODEL_COLUMNS = ("preset", *(f"architecture.{key}" for key in ("num_hidden_layers", "hidden_size", "vocab_size")))
TRAINING_COLUMNS = ("training.steps", "training.batch_size", RATE, "precision")


class Recipes:
    """The settings of every arm on every task for which it has a finished run."""

    def __init__(self, record: StoredStudy) -> None:
        self.record = record
        self.model, self.stages, self.finetuning = cache(self._model), cache(self._stages), cache(self._finetuning)

    def tables(self) -> list[Table]:
        record = self.record
        cells = [(row, task["name"]) for task in record.tasks if not task["tests"] for row in record.rows]
        cells = [(row, task) for row, task in cells if row.finished(task)]
        models = _by_arm((row.arm["name"], task, [self.model(row, task)]) for row, task in cells)
        stages = _by_arm((row.arm["name"], task, self.stages(row, task)) for row, task in cells)
        finetuning = [(row.title, task, self.finetuning(row, task)) for row, task in cells]
        return [
            _table("The model of each arm.", MODEL_COLUMNS, models),
            _table("Pre-training.", ("language", "objective.name", *TRAINING_COLUMNS), stages),
            _table("Fine-tuning.", ("training rows", *TRAINING_COLUMNS), finetuning),
        ]

    def differences(self, row: Row, other: Row, task: str) -> list[str]:
        """Each as "layers (3 against 2)". The language is left out, since that is what a study compares."""
        task = self.record.trained_on(task)
        ours, theirs = self.model(row, task), self.model(other, task)
        if "given model" in ours.keys() ^ theirs.keys():  # the sizes of a given model are not on record
            ours, theirs = (
                {key: each.get(key, UNSET) for key in ("given model", "parameters")} for each in (ours, theirs)
            )
        elif "given model" not in ours:
            ours, theirs = _without(ours, "parameters"), _without(theirs, "parameters")  # they follow from the sizes
        found = list(_differing("", ours, theirs))

        our_stages, their_stages = self.stages(row, task), self.stages(other, task)
        if our_stages and their_stages and len(our_stages) != len(their_stages):
            found.append(f"stages of pre-training ({len(our_stages)} against {len(their_stages)})")
        for number, (ours, theirs) in enumerate(zip(our_stages, their_stages, strict=False), 1):
            prefix = "pre-training " if len(our_stages) == len(their_stages) == 1 else f"stage {number} "
            if ours["objective.name"] != theirs["objective.name"]:  # then only the settings that both have compare
                ours, theirs = ({key: each[key] for key in ours if key in theirs} for each in (ours, theirs))
            found += _differing(prefix, _without(ours, "language"), _without(theirs, "language"))

        ours, theirs = self.finetuning(row, task), self.finetuning(other, task)
        if self._tried_the_same_rates(row, other, task):
            ours, theirs = _without(ours, RATE), _without(theirs, RATE)
        return [*found, *_differing("fine-tuning ", ours, theirs)]

    def chose_different_rates(self, row: Row, other: Row, task: str) -> bool:
        """Whether the same list of learning rates gave them different ones, which `differences` leaves out."""
        task = self.record.trained_on(task)
        rates = {self.finetuning(each, task).get(RATE) for each in (row, other)}
        return self._tried_the_same_rates(row, other, task) and len(rates) > 1

    def _tried_the_same_rates(self, row: Row, other: Row, task: str) -> bool:
        ours, theirs = (self.finetuning(each, task).get(RATES) for each in (row, other))
        return ours is not None and ours == theirs

    def _model(self, row: Row, task: str) -> Settings:
        def of(run: Finished) -> Settings:
            first = [run, *self.record.ancestors(run)][-1]
            size = {"parameters": run.result.get("parameters")}
            if "model" in first.recipe:
                inputs = self.record.files[first.folder]["inputs"]
                # A local model goes by its folder's name, since a report may be published.
                name = inputs["model"] if "commit" in inputs else PurePath(inputs["model"]).name
                return _flat({"given model": f"{name} ({first.recipe['model'][:8]})", **size})
            sizes = {"type": architecture_in(first.recipe), **first.recipe["architecture"]}
            attention = OBJECTIVES[first.recipe["objective"]["name"]].wording["attention"]
            return _flat(
                {"preset": first.recipe["preset"], "architecture": sizes, "initial attention": attention, **size}
            )

        return _merged(map(of, row.finished(task).values()))

    def _stages(self, row: Row, task: str) -> list[Settings]:
        def of(run: Finished) -> Settings:
            own = _without(self._recipe(run), "preset", "architecture", "corpus", "task", "tokenizer", "reads_text")
            if "task" in run.recipe:
                rows = run.recipe["task"]["splits"]["train"]["rows"]
                taught = {"language": f"the task {run.recipe['task']['name']}", "training rows": rows}
                return _flat({**taught, **own, "objective": {"name": "supervised"}})
            corpus = run.recipe["corpus"]
            about = {key: corpus["parameters"][key] for key in SHAPE} | _without(corpus, *OF_THE_LANGUAGE)
            about["reference"] = corpus["reference"] and corpus["reference"][:8]
            return _flat({"language": _language(corpus), "corpus": about, **own})

        lineages = [self.record.pretraining_of(runs[0]) for runs in self.record.units(row, task).values()]
        return [_merged(map(of, stage)) for stage in zip(*lineages, strict=False)]

    def _finetuning(self, row: Row, task: str) -> Settings:
        def of(run: Finished) -> Settings:
            recipe = _without(self._recipe(run), "task", "preset", *["reinit"] * row.arm["scratch"])
            rows = run.recipe["task"]["splits"]["train"]["rows"]
            return _flat({"training rows": rows, **recipe, "tokenizer": recipe["tokenizer"][:8]})

        rates = sorted(self.record.trial_scores(row, task))
        return _merged(map(of, row.finished(task).values())) | _flat({RATES: rates or None})

    def _recipe(self, run: Finished) -> Json:
        """With the precision that it ran in, and without what tells one seed from another."""
        stored = self.record.files[run.folder]
        ran_in = {runtime["precision"] for runtime in [*stored.get("earlier_runtimes", ()), stored["runtime"]]}
        training = _without(run.recipe["training"], "seed")
        return {**_without(run.recipe, "model"), "training": training, "precision": " and ".join(sorted(ran_in))}


def _language(corpus: Json, mixture: Json | None = None) -> str:
    """Its name, and what else tells it from another of that name. Sizes are settings, unless one part has its own."""
    if "parts" in corpus:
        mixed = " + ".join(f"{part['weight']:g} × {_language(part, corpus)}" for part in corpus["parts"])
        return mixed + f", control={corpus.get('control')}" * ("control" in corpus)
    sizes = (mixture or corpus)["parameters"]
    own = {key: value for key, value in corpus["parameters"].items() if key not in SHAPE or value != sizes[key]}
    digest = own.pop("digest", None) or corpus.get("text", {}).get("digest")
    details = [f"{key}={value}" for key, value in own.items() if value is not False] + [digest and digest[:8]]
    return title_of(corpus) + f" ({', '.join(filter(None, details))})" * any(details)


def _flat(recipe: Json, prefix: str = "") -> Settings:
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
    """Seeds of one arm can differ too, as when some ran on another machine."""
    each = list(seeds)
    keys = {key: None for settings in each for key in settings}
    return {key: " or ".join(sorted({settings.get(key, UNSET) for settings in each})) for key in keys}


def _without(settings: Json, *keys: str) -> Json:
    return {key: value for key, value in settings.items() if key not in keys}


def _label(key: str) -> str:
    return LABELS.get(key, key.removeprefix("training.").removeprefix("architecture.").replace("_", " "))


def _differing(prefix: str, ours: Settings, theirs: Settings) -> Iterator[str]:
    for key in ours | theirs:
        if ours.get(key) != theirs.get(key):
            yield f"{prefix}{_label(key)} ({ours.get(key, UNSET)} against {theirs.get(key, UNSET)})"


def _by_arm(cells: Iterable[tuple[str, str, list[Settings]]]) -> list[tuple[str, str, Settings]]:
    """One line for each stage of an arm. A note numbers the stages, and names the tasks if they have their own."""
    arms: dict[str, dict[str, tuple[list[Settings], dict[str, None]]]] = {}
    for arm, task, stages in cells:
        # The count of parameters holds the head of the task, which is no reason for another line.
        stages = [each if "given model" in each else _without(each, "parameters") for each in stages]
        arms.setdefault(arm, {}).setdefault(repr(stages), (stages, {}))[1][task] = None
    lines = []
    for arm, variants in arms.items():
        for stages, tasks in variants.values():
            for number, settings in enumerate(stages, 1):
                note = [f"stage {number}"] * (len(stages) > 1) + [f"for {listed(list(tasks))}"] * (len(variants) > 1)
                lines.append((arm, ", ".join(note), settings))
    return lines


def _table(caption: str, columns: Sequence[str], lines: Sequence[tuple[str, str, Settings]]) -> Table:
    """Each line is an arm, a note and its settings. Arms that differ in nothing share a row."""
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
