"""The tables that say what the scores rest on: data, pre-training, and each run."""

from collections import Counter
from pathlib import Path

from prelingual.evaluation.analyses.rule_learning import what_was_learned
from prelingual.model_cards.markdown import shown
from prelingual.runs import Json
from prelingual.studies.planning.jobs import log_of
from prelingual.studies.report.document import Cell, Table
from prelingual.studies.report.record import DIVERGED, Finished, Row, StoredStudy


def data_table(record: StoredStudy) -> Table:
    rows = []
    for task in record.tasks:
        runs = [run for row in record.rows for run in row.finished(task["name"]).values()]
        for split in {split: None for run in runs for split in run.recipe["task"]["splits"]}:
            used = [run.recipe["task"]["splits"][split]["rows"] for run in runs]
            lost = [run.result["encoding"][split] for run in runs if split in run.result["encoding"]]
            shares = [
                _range([f"{each[key]:.1%}" for each in sorted(lost, key=lambda each: each[key])])
                for key in ("cut_rows", "unknown_tokens")
            ]
            whole = f"{task['whole'][split]:,}" if split in task["whole"] else ""
            counts = _range([f"{count:,}" for count in sorted(used)])
            overlap = _range([f"{share:.1%}" for share in overlaps(record, task, split)])
            rows.append([[task["name"], split], counts, [whole], *shares, overlap])
    header = [["Task"], ["Rows used"], ["Whole split"], ["Rows cut"], ["Unknown tokens"], ["Overlap"]]
    caption = "The rows of each task, and what tokenising lost. A range is over arms."
    if not any(row[-1] != [""] for row in rows):  # older runs did not measure it
        return Table(caption, header[:-1], [[row[:-1] for row in rows]])
    caption += (
        " Overlap is the share of rows that have a copy, a mirrored pair or a containing sentence among the training "
        "rows."
    )
    return Table(caption, header, [rows])


def overlaps(record: StoredStudy, task: Json, split: str) -> list[float]:
    """The shares of a split's rows that have a relative among the training rows, as the runs measured them, sorted."""
    runs = [
        record.open(task["baselines"]),
        *(run for row in record.rows for run in row.finished(task["name"]).values()),
    ]
    return sorted(run.result["overlap"][split] for run in runs if run and split in run.result.get("overlap", {}))


def pretraining_table(record: StoredStudy) -> Table:
    rows = []
    for name, runs in record.models.items():
        several_seeds = len(set(map(record.first_seed, runs))) > 1
        for run, variant in variants(record, runs).items():
            result, training = run.result, run.recipe["training"]
            losses = [[f"{result['metrics']['validation'][key]:.2f}"] for key in ("masked_loss", "unigram_entropy")]
            met = result.get("corpus")
            coverage = (
                [amount(met["distinct_tokens"]), f"{met['epochs']:.3g}", f"{met['vocabulary_used']:.0%}"]
                if met
                else [""] * 3
            )
            title = [name, *filter(None, [variant])]
            title += [f"seed {record.first_seed(run)}"] * several_seeds
            rows.append(
                [title, [f"{training['steps']:,}"], *([cell] for cell in coverage), *losses, [what_was_learned(result)]]
            )
    header = [
        ["Arm"],
        ["Steps"],
        ["Distinct tokens"],
        ["Epochs"],
        ["Vocabulary used"],
        ["Loss at hidden tokens"],
        ["Uni-gram entropy"],
        ["Learned"],
    ]
    caption = (
        "Distinct tokens are those of the corpus that the run met, each counted once however many epochs repeat it. "
        "Losses are in nats, on each language's own validation rows. The uni-gram entropy is the loss of a model that "
        "knows only how often each token occurs."
    )
    return Table(caption, header, [rows])


def variants(record: StoredStudy, runs: list[Finished]) -> dict[Finished, str]:
    """What sets each of an arm's pre-training runs apart from its others, the seed aside."""
    stages = record.stages(runs)
    kinds = Counter(stage for stage, _ in {(stage, row_lengths(run)) for run, stage in stages.items()})
    return {
        run: ", ".join([f"stage {stage}"] * bool(stage) + [row_lengths(run)] * (kinds[stage] > 1))
        for run, stage in stages.items()
    }


def row_lengths(run: Finished) -> str:
    shape = run.recipe["corpus"]["parameters"]
    return f"rows of {_range([f'{shape[key]:,}' for key in ('min_length', 'max_length')])[0]}"


def runs_table(record: StoredStudy) -> Table:
    def cell(row: Row, task: Json) -> Cell:
        name, metric = task["name"], task["metrics"][0]
        runs, each = row.finished(name).values(), []
        for seeds, run in row.runs.get(name, {}).items():
            absent = DIVERGED if seeds in row.diverged[name] else "missing"
            each.append(shown(run.result["metrics"][task["splits"][0]].get(metric), metric) if run else absent)
        rates = {f"lr {run.recipe['training']['lr']:g}" for run in runs if "training" in run.recipe}
        trained = {
            f"{amount(run.result['trained_parameters'])} trained"
            for run in runs
            if row.mode != "full" and "trained_parameters" in run.result
        }
        return [", ".join(each), *rates, *trained]

    rows = [[[row.title], *(cell(row, task) for task in record.tasks)] for row in record.rows]
    caption = "Each seed's score, and the learning rate. results.csv has every metric, and names each run's folder."
    return Table(caption, [["Arm"], *([task["name"]] for task in record.tasks)], [rows])


def trials_table(record: StoredStudy) -> Table:
    def cell(score: float | str | None, task: Json) -> Cell:
        return [score if isinstance(score, str) else shown(score, task["metrics"][0])]

    groups = [
        [(row, task, record.trial_scores(row, task["name"])) for row in record.rows if row.trials.get(task["name"])]
        for task in record.tasks
    ]
    rates = sorted({rate for group in groups for *_, scores in group for rate in scores})
    rows = [
        [
            [
                [row.title, task["name"]],
                *(cell(scores.get(rate, ""), task) for rate in rates),
            ]
            for row, task, scores in group
        ]
        for group in groups
    ]
    caption = (
        "Each of these arms took its best rate on held-out training rows. The reported rows had no part in the choice."
    )
    return Table(caption, [["Arm"], *([f"{rate:g}"] for rate in rates)], [group for group in rows if group])


def holes_table(record: StoredStudy) -> Table:
    rows = [
        [
            [record.plan["titles"].get(place, place), log_of(Path(place)).as_posix()],
            [DIVERGED if place in record.diverged else "unfinished"],
        ]
        for place in record.holes
    ]
    caption = "The same command tries an unfinished run again. For one that diverged, try a lower learning rate."
    return Table(caption, [["Run, and its log"], ["State"]], [rows])


def amount(count: float) -> str:
    size, unit = next(((size, unit) for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if count >= size), (1, ""))
    return f"{float(f'{count / size:.3g}'):g}{unit}"


def _range(rising: list[str]) -> Cell:
    return [" to ".join({rising[0]: None, rising[-1]: None}) if rising else ""]
