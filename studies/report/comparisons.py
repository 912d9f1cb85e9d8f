"""The tables of scores, of differences from each arm's control, and of the study's own contrasts."""

from collections.abc import Callable, Sequence
from statistics import fmean

from prelingual.model_cards.markdown import points, signed
from prelingual.studies.report.differences import NOISE, against_control, contrast, contrast_sides, contrast_tasks
from prelingual.studies.report.document import Cell, Table, listed
from prelingual.studies.report.record import DIVERGED, Row, StoredStudy
from prelingual.studies.report.scores import Column
from prelingual.studies.report.uncertainty import Estimate

AT_CONSTANT = "†"
METRIC_NAMES = {"spearmanr": "Spearman", "pearson": "Pearson", "f1": "F1", "matthews_correlation": "Matthews"}


def scores_table(record: StoredStudy, columns: list[Column]) -> Table:
    def score(row: Row, column: Column) -> Cell:
        if row not in column.scores:
            return [_why_absent([row], column.tasks)]
        estimate = column.scores[row]
        main = _with_spread(
            estimate.value, column.deviations.get(row), column.show
        ) + f" {AT_CONSTANT}" * column.at_constant(estimate.value)
        return [main, *_interval(estimate, column.show), *published(row.arm["published"], column)]

    def published(name: str, column: Column, prefix: str = "paper ") -> Cell:
        if name not in column.published:
            return []
        same_rows = column.task and column.rows == column.task["whole"].get(column.split)
        mark = (
            f" {AT_CONSTANT}" if same_rows and column.at_constant(round(column.published[name][0], 3) - 0.0005) else ""
        )
        return [prefix + _with_spread(*column.published[name]) + mark]

    def shortcut(name: str, column: Column) -> Cell:
        found = column.shortcuts.get(name)
        return [points(found.value), *_interval(found, points)] if found else [""]

    arms = [[[row.title], *(score(row, column) for column in columns)] for row in record.rows]
    constants: list[Cell] = [["" if column.constant is None else points(column.constant)] for column in columns]
    names = {name: None for column in columns for name in column.shortcuts}
    shortcuts = [[[name], *(shortcut(name, column) for column in columns)] for name in names]
    quoted = [
        [[name, "quoted by the paper"], *(published(name, column, "") or [""] for column in columns)]
        for name in (record.paper or {}).get("quoted", ())
        if any(name in column.published for column in columns)
    ]
    spread = (
        "the mean over seeds, the standard deviation of the runs in brackets, and a 95% interval if the seeds allow."
    )
    if columns[0].is_loss:
        return Table(f"Loss in nats a token: {spread}", _header(columns), [arms])
    caption = f"Scores × 100: {spread} {AT_CONSTANT} marks a mean no higher than the best constant answer's score."
    baselines: list[list[Cell]] = [[["best constant"], *constants], *shortcuts]
    return Table(caption, _header(columns), [arms, baselines, quoted] if quoted else [arms, baselines])


def differences_table(record: StoredStudy, columns: list[Column]) -> Table | None:
    def difference(row: Row, control: Row, column: Column) -> Cell:
        if not (found := against_control(record, row, column)):
            return [_why_absent([row, control], column.tasks)]
        cell = [column.signed(found.estimate.value) + f" {NOISE}" * found.is_noise, found.shown_interval]
        ours, theirs = (column.published.get(each.arm["published"]) for each in (row, control))
        return [*cell, f"paper {signed(ours[0] - theirs[0])}"] if ours and theirs else cell

    pairs = {row: control for row in record.rows if (control := record.control_of(row))}
    if not pairs:
        return None
    controls = list({control.title: None for control in pairs.values()})
    rows = [
        [
            [row.title, *[f"minus {control.title}"] * (len(controls) > 1)],
            *(difference(row, control, column) for column in columns),
        ]
        for row, control in pairs.items()
    ]
    caption = (
        f"Differences from {controls[0] if len(controls) == 1 else 'the control of each arm'}. The 95% intervals are "
        f"not corrected for their number. {NOISE} marks an interval that holds 0, which does not show that the arms "
        "are equal."
    )
    if any(record.missed_rule(row, task) for row in record.rows for column in columns for task in column.tasks):
        caption += ' "Not tested" means that the arm or its control did not learn its language\'s rule.'
    return Table(caption, _header(columns), [rows])


def contrasts_table(record: StoredStudy, columns: list[Column]) -> Table | None:
    contrasts, rows = record.plan["contrasts"], list[list[Cell]]()
    for name, names in contrasts.items():
        tasks, sides = contrast_tasks(record, name), contrast_sides(record, name)
        title = [
            name,
            f"{listed(names['arms'], 4)}, minus {listed(names['against'], 4)}",
            *[f"on {listed(tasks)}"] * (tasks != contrast_tasks(record)),
        ]
        if not (found := contrast(record, columns, name)):
            rows.append([title, [_why_absent([*sides[0], *sides[1]], tasks) or "missing"], [""]])
            continue
        column = found.column
        cell = [column.signed(found.estimate.value), *[found.shown_interval] * bool(found.interval)]
        if all(row.arm["published"] in column.published for side in sides for row in side):
            theirs = [fmean(column.published[row.arm["published"]][0] for row in side) for side in sides]
            cell.append(f"paper {signed(theirs[0] - theirs[1])}")
        rows.append([title, cell, found.verdict])
    caption = (
        "Differences between the means of two sets of arms, averaged over tasks, with 95% intervals if the runs allow."
    )
    if len(contrasts) > 1:
        caption += f" Bonferroni's rule widens them for {len(contrasts)} contrasts, so that all hold at once."
    if any(task["metrics"][0] == "loss" for task in record.tasks):
        caption += " For a loss, lower is better."
    return Table(caption, [["Contrast"], ["Difference"], ["Verdict"]], [rows]) if rows else None


def metric_name(column: Column) -> str:
    return METRIC_NAMES.get(column.metric, column.metric)


def _header(columns: list[Column]) -> list[Cell]:
    return [["Arm"], *([column.title, metric_name(column)] if column.task else [column.title] for column in columns)]


def _with_spread(value: float, deviation: float | None, show: Callable[[float], str] = points) -> str:
    return show(value) if deviation is None else f"{show(value)} ({show(deviation)})"


def _interval(estimate: Estimate, show: Callable[[float], str]) -> list[str]:
    if interval := estimate.interval():
        return [" to ".join(map(show, interval))]
    return ["a run diverged"] * estimate.diverged


def _why_absent(rows: Sequence[Row], tasks: Sequence[str]) -> str:
    """Nothing, if the study never planned the score."""
    if not all(task in row.runs for row in rows for task in tasks):
        return ""
    return DIVERGED if any(row.diverged[task] for row in rows for task in tasks) else "missing"
