"""`report.md`, and the same table on the terminal."""

from pathlib import Path
from typing import NamedTuple

from prelingual.console import print_table
from prelingual.files import write_text
from prelingual.model_cards.markdown import points, render
from prelingual.runs import read_result
from prelingual.studies.cells import Cell
from prelingual.studies.grid import Grid
from prelingual.studies.results import Scores

REPORT = "report.md"


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


class Section(NamedTuple):
    title: str
    scores: Table
    trials: Table
    cautions: list[str]


def write_report(grid: Grid, out: Path) -> None:
    sections = [_section([cell for cell in grid.cells if cell.task is task]) for task in grid.tasks]
    holes = [(job.title, job.log.relative_to(out)) for job in grid.jobs if not job.done]
    values = {"design": grid.design, "sections": sections, "pretraining": _pretraining(grid), "holes": holes}
    write_text(out / REPORT, render("prelingual.studies", "report.md.jinja", **values))
    for section in sections:
        print(f"\n{section.title}")
        print_table(*section.scores)
        for caution in section.cautions:
            print(caution)


def _section(cells: list[Cell]) -> Section:
    task, scores = cells[0].task, [Scores.of(cell) for cell in cells]
    scratch = {cell.mode: score.mean for cell, score in zip(cells, scores, strict=True) if cell.arm.is_scratch}
    rows = [_row(cell, score, scratch.get(cell.mode)) for cell, score in zip(cells, scores, strict=True)]
    scored, whole = max(score.rows or 0 for score in scores), task.task.rows
    cautions = []
    if all(len(cell.runs) == 1 for cell in cells):
        cautions.append("Each figure is one seed, so small differences may be noise.")
    if scored and (task.train_rows, scored) != (whole["train"], whole["validation"]):
        cautions.append(
            f"These are {task.train_rows:,} training and {scored:,} validation rows, where the whole task has "
            f"{whole['train']:,} and {whole['validation']:,}: do not compare the scores with published ones."
        )
    if any(None in score.values.values() for score in scores):
        cautions.append("An undefined score means constant predictions, and counts as 0 in a mean.")
    if at_edge := [cell.arm.name for cell in cells if _chose_an_edge(cell)]:
        cautions.append(f"The best learning rate lay at an end of the grid for {', '.join(at_edge)}.")
    return Section(
        f"{task.name}: {task.task.metrics[0]} × 100 on {scored:,} validation rows",
        Table(["Arm", "Mean", "SD", "Over scratch", "Each seed", "Learning rate"], rows),
        _trials(cells),
        cautions,
    )


def _chose_an_edge(cell: Cell) -> bool:
    trials = cell.first_run.trials
    return bool(trials) and cell.first_run.lr() in (min(trials), max(trials))


def _row(cell: Cell, scores: Scores, scratch: float | None) -> list[str]:
    each = ", ".join(points(scores.values[seeds]) if seeds in scores.values else "missing" for seeds in cell.runs)
    if scores.mean is None:
        return [cell.arm.name, "missing", "", "", each, ""]
    spread = "" if scores.deviation is None else points(scores.deviation)
    gain = "" if scratch is None or cell.arm.is_scratch else f"{100 * (scores.mean - scratch):+.1f}"
    lr = cell.first_run.lr() or cell.identity["finetune"]["lr"]
    return [cell.arm.name, points(scores.mean), spread, gain, each, f"{lr:g}"]


def _trials(cells: list[Cell]) -> Table:
    tried = {cell.arm.name: cell.first_run.trial_scores() for cell in cells}
    rates = sorted({rate for scores in tried.values() for rate in scores})
    rows = [
        [arm, *(points(scores[rate]) if rate in scores else "" for rate in rates)]
        for arm, scores in tried.items()
        if scores
    ]
    return Table(["Arm", *(f"{rate:g}" for rate in rates)], rows)


def _pretraining(grid: Grid) -> Table:
    rows = []
    for arm in grid.design.arms:
        for seed, model in grid.models[arm.name].items():
            if arm.language and (result := read_result(Path(model.location))):
                scores = result["metrics"]["validation"]
                losses = [f"{scores[name]:.2f}" for name in ("masked_loss", "unigram_entropy")]
                rows.append([arm.name, str(seed), f"{result['training']['steps']:,}", *losses])
    return Table(["Arm", "Seed", "Steps", "Loss at <mask>", "Uni-gram entropy"], rows)
