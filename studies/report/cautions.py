"""What a reader must know before trusting the tables. Each caution follows from the runs' own files."""

from collections.abc import Iterator

from prelingual.datasets_scripts.config import PAPER_TOKENS
from prelingual.evaluation.learning import LEAST_GAIN, missed_its_rule
from prelingual.runs import Json
from prelingual.studies.report.document import listed
from prelingual.studies.report.provenance import amount, trial_scores, variants
from prelingual.studies.report.record import Record
from prelingual.studies.report.scores import Column
from prelingual.training.presets import PRESETS


def cautions(record: Record, columns: list[Column]) -> list[str]:
    return [
        *_seeds(record),
        *_data(record),
        *_scale(record),
        *_epochs(record),
        *_pretraining(record),
        *_scores(record, columns),
    ]


def _seeds(record: Record) -> Iterator[str]:
    cells = [(row, seeds) for row in record.rows for task in row.runs if (seeds := row.finished(task))]
    if record.holes:
        yield f"{len(record.holes):,} of the study's runs have not finished, and the figures leave them out."
    if any(len({after for _, after in seeds}) == 1 for _, seeds in cells):
        yield (
            "Where there was one seed of fine-tuning, an interval holds none of that noise: another seed may well "
            "fall outside it."
        )
    if any(row.arm["pretrain"] and len({before for before, _ in seeds}) == 1 for row, seeds in cells):
        yield "There was one pre-training seed. The intervals are about these models, not about their languages."


def _data(record: Record) -> Iterator[str]:
    parts: dict[str, dict[str, None]] = {"trained on": {}, "scored on": {}}
    for task in record.tasks:
        for run in (run for row in record.rows for run in row.finished(task["name"]).values()):
            for split, used in run.recipe["task"]["splits"].items():
                if used["rows"] < task["whole"].get(split, used["rows"]):
                    parts["trained on" if split == "train" else "scored on"][task["name"]] = None
    if found := [f"{how} only a part of {listed(list(names))}" for how, names in parts.items() if names]:
        yield f"The models were {', and '.join(found)}: do not compare the scores with published ones."
    for name in record.plan["left_out"]:
        yield f"{name} was left out, since it is not on the Hub and no file was given."


def _scale(record: Record) -> Iterator[str]:
    if not record.paper or "preset" not in record.paper:
        return
    paper, found = PRESETS[record.paper["preset"]], dict[str, None]()
    for arm in record.arms:
        for run in record.models.get(arm["name"], ()):
            ours, theirs = run.recipe["architecture"], {**paper.architecture, **paper.language}
            if any(ours[key] < theirs[key] for key in ("num_hidden_layers", "hidden_size", "vocab_size")):
                found[f"{_shape(ours)} against {_shape(theirs)}"] = None
            training, full = run.recipe["training"], paper.pretraining
            if training["steps"] * training["batch_size"] < full.steps * full.batch_size:
                length = f"{training['steps']:,} steps of {training['batch_size']} rows"
                found[f"{length} against {full.steps:,} of {full.batch_size}"] = None
            tokens, whole = run.recipe["corpus"]["tokens"], record.paper["tokens"].get(arm["published"], PAPER_TOKENS)
            if tokens < whole:
                found[f"a corpus of {amount(tokens)} tokens for {arm['name']} against {amount(whole)}"] = None
    for task in record.tasks:
        full_length = paper.by_task.get(task["task"])
        for run in (run for row in record.rows for run in row.finished(task["name"]).values() if full_length):
            training = run.recipe["training"]
            if full_length and training["steps"] * training["batch_size"] < full_length.steps * full_length.batch_size:
                found["shorter fine-tuning"] = None
    if found:
        yield f"This is smaller than the paper's experiment: {'; '.join(found)}."


def _epochs(record: Record) -> Iterator[str]:
    runs = [
        run
        for row in record.rows
        for task in record.tasks
        if task.get("selects")
        for run in row.finished(task["name"]).values()
    ]
    if any("validate_every" in run.recipe for run in runs):
        yield "Each run is its best checkpoint on the validation split, which flatters that split. Read the test ones."
    if record.paper and (whole := record.paper.get("epochs")):
        met = [
            run.recipe["training"]["steps"]
            * run.recipe["training"]["batch_size"]
            / run.recipe["task"]["splits"]["train"]["rows"]
            for run in runs
        ]
        if min(met, default=whole) < whole:
            yield f"This is smaller than the paper's experiment: as few as {min(met):.2g} epochs against {whole}."


def _shape(architecture: Json) -> str:
    layers, width, tokens = (architecture[key] for key in ("num_hidden_layers", "hidden_size", "vocab_size"))
    return f"{layers} layers of width {width} with a vocabulary of {tokens:,}"


def _pretraining(record: Record) -> Iterator[str]:
    unlearned = []
    for name, runs in record.models.items():
        kinds = variants(record, runs)
        if missed := list({kinds[run]: None for run in runs if missed_its_rule(run.recipe, run.result)}):
            unlearned.append(name if len(missed) == len(set(kinds.values())) else f"{name} ({listed(missed)})")
    if unlearned:
        yield (
            f"Pre-training learned little beyond the tokens' frequencies for {listed(unlearned)}: the loss stayed "
            f"within {LEAST_GAIN:.0%} of the uni-gram entropy. Those scores say little of what the rules would teach."
        )


def _scores(record: Record, columns: list[Column]) -> Iterator[str]:
    def best(scores: dict) -> float:
        return max(estimate.value for estimate in scores.values())

    usual = [column for column in columns if column.shortcuts and column.scores and not column.is_challenge]
    if beaten := [column.title for column in usual if best(column.shortcuts) >= best(column.scores)]:
        yield f"A shortcut with no transformer does as well as the best arm, or better, on {listed(beaten)}."
    undefined, at_edge = False, dict[str, None]()
    for row, task in ((row, task) for row in record.rows for task in record.tasks):
        rates = trial_scores(row, task)
        for run in row.finished(task["name"]).values():
            undefined |= run.result["metrics"][task["splits"][0]].get(task["metrics"][0], 0) is None
            if rates and run.recipe["training"]["lr"] in (min(rates), max(rates)):
                at_edge[row.title] = None
    if undefined:
        yield "An undefined score means constant predictions, and counts as 0 in a mean."
    if at_edge:
        yield f"The best learning rate lay at an end of the grid for {listed(list(at_edge))}."
