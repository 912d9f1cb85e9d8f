"""The tables of scores, of differences from scratch, and of the study's own contrasts."""

from collections.abc import Callable
from statistics import fmean

from prelingual.model_cards.markdown import points, signed
from prelingual.studies.report.bootstrap import Estimate
from prelingual.studies.report.document import Cell, Table, listed
from prelingual.studies.report.record import Record, Row
from prelingual.studies.report.scores import Column, average

AT_CONSTANT, NOISE = "†", "≈"
METRIC_NAMES = {"spearmanr": "Spearman", "pearson": "Pearson", "f1": "F1", "matthews_correlation": "Matthews"}


def scores_table(record: Record, columns: list[Column]) -> Table:
    def score(row: Row, column: Column) -> Cell:
        if row not in column.scores:
            return _absent(row, column)
        estimate = column.scores[row]
        main = _with_spread(
            estimate.value, column.deviations.get(row), column.show
        ) + f" {AT_CONSTANT}" * column.at_constant(estimate.value)
        return [main, _span(estimate, column.show), *published(row.arm["published"], column)]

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
        return [points(found.value), _span(found, points)] if found else [""]

    arms = [[[row.title], *(score(row, column) for column in columns)] for row in record.rows]
    constants: list[Cell] = [["" if column.constant is None else points(column.constant)] for column in columns]
    names = {name: None for column in columns for name in column.shortcuts}
    shortcuts = [[[name], *(shortcut(name, column) for column in columns)] for name in names]
    quoted = [
        [[name, "quoted by the paper"], *(published(name, column, "") or [""] for column in columns)]
        for name in (record.paper or {}).get("quoted", ())
        if any(name in column.published for column in columns)
    ]
    if columns[0].is_loss:
        caption = "Loss in nats a token: the mean over seeds, their standard deviation, and a 95% interval."
        return Table(caption, _header(columns), [arms])
    caption = (
        "Scores × 100: the mean over seeds, their standard deviation in brackets, and a 95% interval. "
        f"{AT_CONSTANT} marks a score no better than the best constant answer on the same rows."
    )
    baselines: list[list[Cell]] = [[["best constant"], *constants], *shortcuts]
    return Table(caption, _header(columns), [arms, baselines, quoted] if quoted else [arms, baselines])


def differences_table(record: Record, columns: list[Column]) -> Table | None:
    def difference(row: Row, control: Row, column: Column) -> Cell:
        if not {row, control} <= column.scores.keys():
            return _absent(row, column)
        gain = column.scores[row] - column.scores[control]
        cell = [column.signed(gain.value) + f" {NOISE}" * gain.is_noise(), _span(gain, column.signed)]
        ours, theirs = (column.published.get(each.arm["published"]) for each in (row, control))
        return [*cell, f"paper {signed(ours[0] - theirs[0])}"] if ours and theirs else cell

    pairs = {row: control for row in record.rows if (control := record.control_of(row))}
    if not pairs:
        return None
    controls = list({control.title: None for control in pairs.values()})
    rows = [
        [
            [row.title, *[f"less {control.title}"] * (len(controls) > 1)],
            *(difference(row, control, column) for column in columns),
        ]
        for row, control in pairs.items()
    ]
    caption = (
        f"Differences from {controls[0] if len(controls) == 1 else 'the control of each arm'}, with 95% intervals that "
        f"are not corrected for their number. {NOISE} marks a difference that is within noise: its interval holds 0."
    )
    return Table(caption, _header(columns), [rows])


def contrasts_table(record: Record, columns: list[Column]) -> Table | None:
    contrasts, rows = record.plan["contrasts"], []
    for name, contrast in contrasts.items():
        usual = _averaged(record, [task["name"] for task in record.tasks if not task["tests"]])
        tasks = _averaged(record, contrast.get("tasks") or usual)
        chosen = [column for column in columns if column.task and column.is_first and column.task["name"] in tasks]
        mean = average(chosen) if len(chosen) == len(tasks) else Column("", "")
        sides = [[row for row in record.rows if row.arm["name"] in contrast[side]] for side in ("arms", "against")]
        title = [
            name,
            f"{listed(contrast['arms'], 4)}, less {listed(contrast['against'], 4)}",
            *[f"on {listed(tasks)}"] * (tasks != usual),
        ]
        if not all(row in mean.scores for side in sides for row in side):
            rows.append([title, ["missing"], [""]])
            continue
        first, second = (Estimate.mean([mean.scores[row] for row in side]) for side in sides)
        gain, among = first - second, len(contrasts)
        cell = [mean.signed(gain.value), _span(gain, mean.signed, among)]
        if all(row.arm["published"] in mean.published for side in sides for row in side):
            theirs = [fmean(mean.published[row.arm["published"]][0] for row in side) for side in sides]
            cell.append(f"paper {signed(theirs[0] - theirs[1])}")
        rows.append(
            [title, cell, ["within noise" if gain.is_noise(among) else "higher" if gain.value > 0 else "lower"]]
        )
    caption = (
        "Differences in the average over tasks, between the means of two sets of arms. The intervals are widened by "
        f"Bonferroni's rule, so that all {len(contrasts)} hold at once with 95% confidence."
    )
    return Table(caption, [["Contrast"], ["Difference"], ["Verdict"]], [rows]) if rows else None


def _averaged(record: Record, names: list[str]) -> list[str]:
    """A loss is never averaged with a score."""
    losses = [task["name"] for task in record.tasks if task["metrics"][0] == "loss"]
    return [name for name in names if name not in losses] or names


def metric_name(column: Column) -> str:
    return METRIC_NAMES.get(column.metric, column.metric)


def _header(columns: list[Column]) -> list[Cell]:
    return [["Arm"], *([column.title, metric_name(column)] if column.task else [column.title] for column in columns)]


def _with_spread(value: float, deviation: float | None, show: Callable[[float], str] = points) -> str:
    return show(value) if deviation is None else f"{show(value)} ({show(deviation)})"


def _span(estimate: Estimate, show: Callable[[float], str], among: int = 1) -> str:
    return " to ".join(map(show, estimate.interval(among)))


def _absent(row: Row, column: Column) -> Cell:
    return ["missing" if column.task and column.task["name"] in row.runs else ""]
