"""The report's tables: first the scores and their differences, then the pre-training, data and runs behind them.

The tables of settings are in `arm_settings.py`, and that of tokens saved is in `tokens_saved.py`.
"""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean

from prelingual.evaluation.analyses.rule_learning import missed_its_rule, structure_of, what_was_learned
from prelingual.model_cards.markdown import points, shown, signed
from prelingual.runs import Json
from prelingual.studies.planning.jobs import log_of
from prelingual.studies.report.comparisons import (
    WITHIN_NOISE,
    Column,
    against_control,
    contrast,
    contrast_sides,
    contrast_tasks,
    metric_name,
)
from prelingual.studies.report.document import Cell, Table, listed, short_count, unique
from prelingual.studies.report.stored_study import DIVERGED, FinishedRun, Row, StoredStudy
from prelingual.studies.report.uncertainty import Estimate

AT_MOST_CONSTANT = "†"
MISSING = "missing"
PRETRAINING_SCORES = frozendict(masked_loss=".2f", lowest_loss=".2f", unigram_entropy=".2f", rule_accuracy=".1%")
"""The validation scores in the pre-training table, in order, each with its format."""
OVERLAP_MEANS = "a copy, the same pair of texts in the other order, or a longer or shorter part of the same sentence"


def scores_table(study: StoredStudy, columns: list[Column]) -> Table:
    """Each arm's score, followed by the baselines and by the other models that the paper quotes."""

    def score(row: Row, column: Column) -> Cell:
        if row not in column.scores:
            return [_why_absent([row], column.tasks)]
        estimate = column.scores[row]
        text = _with_deviation(estimate.value, column.deviations.get(row), column.show)
        if column.at_most_constant(estimate.value):
            text += f" {AT_MOST_CONSTANT}"
        cell = [text, *_interval(estimate, column.show)]
        if paper := published(row.arm["published"], column):
            cell.append(f"paper {paper}")
        return cell

    def published(name: str, column: Column) -> str:
        if name not in column.published:
            return ""
        mean, deviation = column.published[name]
        text = _with_deviation(mean, deviation)
        # The best constant applies to the paper only if we scored the whole split too. Its scores are rounded.
        same_rows = column.task and column.evaluation_rows == column.task["whole"].get(column.split)
        if same_rows and column.at_most_constant(round(mean, 3) - 0.0005):
            text += f" {AT_MOST_CONSTANT}"
        return text

    def shortcut(name: str, column: Column) -> Cell:
        estimate = column.shortcuts.get(name)
        return [points(estimate.value), *_interval(estimate, points)] if estimate else [""]

    arms = [[[row.title], *(score(row, column) for column in columns)] for row in study.rows]
    legend = (
        "Each cell has the mean over seeds and, if there are enough seeds, the standard deviation of the fine-tuning "
        "runs in brackets and a 95% interval."
    )
    if columns[0].is_loss:
        return Table(f"Loss in nats per token. {legend}", _header(columns), [arms])

    constants = [["" if column.constant is None else points(column.constant)] for column in columns]
    baselines: list[list[Cell]] = [[["best constant"], *constants]] if any(map(any, constants)) else []
    for name in unique(name for column in columns for name in column.shortcuts):
        baselines.append([[name], *(shortcut(name, column) for column in columns)])
    quoted = [
        [[name, "quoted by the paper"], *([published(name, column)] for column in columns)]
        for name in (study.paper or {}).get("quoted", ())
        if any(name in column.published for column in columns)
    ]
    caption = f"Scores × 100. {legend} {AT_MOST_CONSTANT} marks a mean that does not beat the best constant answer."
    return Table(caption, _header(columns), [group for group in (arms, baselines, quoted) if group])


def differences_table(study: StoredStudy, columns: list[Column]) -> Table | None:
    """Each arm's score minus that of its control. Return None if no arm has a control."""

    def difference(row: Row, control: Row, column: Column) -> Cell:
        comparison = against_control(study, row, column)
        if not comparison:
            return [_why_absent([row, control], column.tasks)]
        cell = [comparison.marked(column.signed(comparison.estimate.value)), comparison.shown_interval]
        return [*cell, *_paper_difference([row], [control], column)]

    controls = {row: control for row in study.rows if (control := study.control_of(row))}
    if not controls:
        return None
    names = unique(control.title for control in controls.values())
    rows = []
    for row, control in controls.items():
        title = [row.title] if len(names) == 1 else [row.title, f"minus {control.title}"]
        rows.append([title, *(difference(row, control, column) for column in columns)])
    caption = (
        f"Differences from {names[0] if len(names) == 1 else 'the control of each arm'}, with 95% intervals if the "
        f"runs allow. The intervals are not corrected for multiple comparisons. {WITHIN_NOISE} marks an interval that "
        "includes 0, which does not show that the arms are equal."
    )
    if any(study.missed_rule(row, task) for row in study.rows for column in columns for task in column.tasks):
        caption += ' "Not tested" means that the arm or its control did not learn the rule of its language.'
    return Table(caption, _header(columns), [rows])


def contrasts_table(study: StoredStudy, columns: list[Column]) -> Table:
    """The study file's contrasts, each with its difference and verdict."""
    contrasts = study.plan["contrasts"]
    rows: list[list[Cell]] = []
    for name, sides in contrasts.items():
        tasks = contrast_tasks(study, name)
        arms, against = contrast_sides(study, name)
        title = [name, f"{listed(sides['arms'], 4)}, minus {listed(sides['against'], 4)}"]
        if tasks != contrast_tasks(study):
            title.append(f"on {listed(tasks)}")
        comparison = contrast(study, columns, name)
        if not comparison:
            rows.append([title, [_why_absent([*arms, *against], tasks) or MISSING], [""]])
            continue
        cell = [comparison.column.signed(comparison.estimate.value)]
        if comparison.interval:
            cell.append(comparison.shown_interval)
        cell += _paper_difference(arms, against, comparison.column)
        rows.append([title, cell, comparison.verdict])
    caption = (
        "A contrast is the mean score of one set of arms minus that of another, averaged over tasks. It has a 95% "
        "interval if the runs allow."
    )
    if len(contrasts) > 1:
        caption += f" The intervals are Bonferroni-corrected for {len(contrasts)} contrasts."
    if any(task["metrics"][0] == "loss" for task in study.tasks):
        caption += " For a loss, lower is better."
    return Table(caption, [["Contrast"], ["Difference"], ["Verdict"]], [rows])


def pretraining_table(study: StoredStudy) -> Table:
    """How much of its corpus each pre-training run saw, and what it learned."""
    rows: list[list[Cell]] = []
    for name, runs in study.models.items():
        several_seeds = len(set(map(study.first_seed, runs))) > 1
        groups = study.seeds_by_variant(runs)
        for run, variant in study.variants(runs).items():
            title = [name, variant] if variant else [name]
            if several_seeds:
                title.append(f"seed {study.first_seed(run)}")
            coverage = ["", "", ""]  # version 0.1 did not measure it
            if seen := run.result.get("corpus"):
                tokens = short_count(seen["distinct_tokens"])
                coverage = [tokens, f"{seen['epochs']:.3g}", f"{seen['vocabulary_used']:.0%}"]
            validation = run.result["metrics"]["validation"]
            scores = [
                format(validation[key], spec) if validation.get(key) is not None else ""
                for key, spec in PRETRAINING_SCORES.items()
            ]
            seeds = _seeds_that_learned(groups[variant]) if run is groups[variant][0] else ""
            values = [f"{run.recipe['training']['steps']:,}", *coverage, *scores, what_was_learned(run.result), seeds]
            rows.append([title, *([value] for value in values)])
    header = [
        ["Arm"],
        ["Steps"],
        ["Corpus tokens seen"],
        ["Epochs"],
        ["Vocabulary used"],
        ["Loss at hidden tokens"],
        ["Lowest possible loss"],
        ["Uni-gram entropy"],
        ["Rule accuracy"],
        ["Learned"],
        ["Seeds that learned the rule"],
    ]
    caption = (
        "What each pre-training run saw and learned. Corpus tokens seen counts a row once, however many epochs repeat "
        "it. Losses are in nats, on each language's own validation rows, at the tokens that the model cannot see. The "
        "uni-gram entropy is the loss of a model that knows only how often each token occurs, and the lowest "
        "possible loss is that of one that also knows the rule. Rule accuracy is the share that the model gets right "
        "of the tokens that the rule determines. Those two are blank where the language has no such figure, or the "
        "run did not measure it. The count of seeds follows the Learned column, and covers the arm's finished runs."
    )
    if any("learned" not in run.result for runs in study.models.values() for run in runs):
        caption += " For runs of version 0.3 or earlier, whether the model learned word order was not measured."
    return Table(caption, header, [rows])


def _seeds_that_learned(runs: Sequence[FinishedRun]) -> str:
    """Say how many of these runs, which differ only in their seeds, learned their language's rule."""
    if structure_of(runs[0].recipe["corpus"]) == "frequencies":
        return "no rule"
    return f"{sum(not missed_its_rule(run.recipe, run.result) for run in runs)} of {len(runs)}"


def data_table(study: StoredStudy) -> Table:
    """How many rows of each split were used, what tokenization lost, and the overlap with the training rows."""
    rows: list[list[Cell]] = []
    for task in study.tasks:
        runs = study.runs_on(task["name"])
        for split in unique(split for run in runs for split in run.recipe["task"]["splits"]):
            used = _range((run.recipe["task"]["splits"][split]["rows"] for run in runs), ",")
            whole = f"{task['whole'][split]:,}" if split in task["whole"] else ""
            encodings = [run.result["encoding"][split] for run in runs if split in run.result["encoding"]]
            lost = [_range((encoding[key] for encoding in encodings), ".1%") for key in ("cut_rows", "unknown_tokens")]
            overlap = _range(study.overlaps(task, split), ".1%")
            rows.append([[task["name"], split], used, [whole], *lost, overlap])
    header = [["Task"], ["Rows used"], ["Whole split"], ["Rows cut"], ["Unknown tokens"], ["Overlap"]]
    caption = (
        "The rows used from each split, the share of them that were cut to the maximum length, and the share of their "
        "tokens that the tokenizer does not know. Where runs differ, the range is shown."
    )
    if all(row[-1] == [""] for row in rows):  # older runs did not measure the overlap
        return Table(caption, header[:-1], [[row[:-1] for row in rows]])
    caption += f" Overlap is the share of rows that also occur among the training rows, as {OVERLAP_MEANS}."
    return Table(caption, header, [rows])


def runs_table(study: StoredStudy) -> Table:
    """The score and learning rate of every fine-tuning run."""

    def cell(row: Row, task: Json) -> Cell:
        name, metric = task["name"], task["metrics"][0]
        scores = []
        for seeds, run in row.runs.get(name, {}).items():
            if run:
                scores.append(shown(run.result["metrics"][task["splits"][0]].get(metric), metric))
            else:
                scores.append(DIVERGED if seeds in row.diverged[name] else MISSING)
        runs = row.finished(name).values()
        notes = [f"lr {run.recipe['training']['lr']:g}" for run in runs if "training" in run.recipe]
        if row.mode != "full":
            counts = [run.result["trained_parameters"] for run in runs if "trained_parameters" in run.result]
            notes += [f"{short_count(count)} parameters trained" for count in counts]
        return [", ".join(scores), *unique(notes)]

    rows = [[[row.title], *(cell(row, task) for task in study.tasks)] for row in study.rows]
    caption = (
        "The score of each fine-tuning run, and its learning rate. results.csv has every metric, with each run's "
        "seeds and folder."
    )
    return Table(caption, [["Arm"], *([task["name"]] for task in study.tasks)], [rows])


def trials_table(study: StoredStudy) -> Table:
    """The score of each learning rate that was tried, with a group of rows for each task."""

    def cell(score: float | str | None, task: Json) -> Cell:
        return [score if isinstance(score, str) else shown(score, task["metrics"][0])]

    trials = [
        (task, {row: study.trial_scores(row, task["name"]) for row in study.rows if row.trials.get(task["name"])})
        for task in study.tasks
    ]
    rates = sorted({rate for _, by_row in trials for scores in by_row.values() for rate in scores})
    groups = [
        [
            [[row.title, task["name"]], *(cell(scores.get(rate, ""), task) for rate in rates)]
            for row, scores in by_row.items()
        ]
        for task, by_row in trials
        if by_row
    ]
    caption = (
        "The score of one trial run at each learning rate. Each of these arms took its best rate. Trials are scored on "
        "held-out training rows, so the evaluation rows had no part in the choice, and these scores cannot be compared "
        "with those above."
    )
    return Table(caption, [["Arm"], *([f"{rate:g}"] for rate in rates)], groups)


def unfinished_table(study: StoredStudy) -> Table:
    """The runs that the study lacks, each with its log."""
    rows = [
        [
            [study.plan["titles"].get(path, path), log_of(Path(path)).as_posix()],
            [DIVERGED if path in study.diverged else "unfinished"],
        ]
        for path in study.missing_runs
    ]
    caption = "Run the study again to retry an unfinished run. For one that diverged, try a lower learning rate."
    return Table(caption, [["Run, and its log"], ["State"]], [rows])


def _header(columns: list[Column]) -> list[Cell]:
    return [["Arm"], *([column.title, metric_name(column)] if column.task else [column.title] for column in columns)]


def _with_deviation(value: float, deviation: float | None, show: Callable[[float], str] = points) -> str:
    return show(value) if deviation is None else f"{show(value)} ({show(deviation)})"


def _interval(estimate: Estimate, show: Callable[[float], str]) -> list[str]:
    """The line of a cell that gives a score's interval, or no line if there are too few seeds."""
    if interval := estimate.interval():
        return [" to ".join(map(show, interval))]
    return ["a run diverged"] if estimate.diverged else []


def _paper_difference(arms: Sequence[Row], against: Sequence[Row], column: Column) -> list[str]:
    """The line of a cell that gives the same difference in the paper, or no line if the paper lacks an arm."""
    if not all(row.arm["published"] in column.published for row in (*arms, *against)):
        return []
    first, second = (fmean(column.published[row.arm["published"]][0] for row in side) for side in (arms, against))
    return [f"paper {signed(first - second)}"]


def _why_absent(rows: Sequence[Row], tasks: Sequence[str]) -> str:
    """The word to show in place of a score. It is empty if the study never planned that score."""
    if not all(task in row.runs for row in rows for task in tasks):
        return ""
    return DIVERGED if any(row.diverged[task] for row in rows for task in tasks) else MISSING


def _range(values: Iterable[float], format_spec: str) -> Cell:
    """Show the lowest and the highest value as "a to b", or just one of them if they look the same."""
    texts = [format(value, format_spec) for value in sorted(values)]
    return [" to ".join(unique(texts[:1] + texts[-1:]))]
