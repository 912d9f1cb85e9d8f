"""For language modelling: each arm's validation loss against the tokens it has cost, and the tokens that it saves."""

from typing import NamedTuple

import numpy as np

from prelingual.model_cards.figures import curves_panel
from prelingual.model_cards.markdown import signed
from prelingual.runs import Json
from prelingual.studies.report.bootstrap import Bootstrap, Estimate
from prelingual.studies.report.comparisons import NOISE
from prelingual.studies.report.document import Cell, Figure, Table
from prelingual.studies.report.provenance import amount
from prelingual.studies.report.record import Record, Row


class Curve(NamedTuple):
    before: float
    """The tokens of pre-training."""
    tokens: np.ndarray
    """With those."""
    losses: np.ndarray
    resampled: np.ndarray
    """By resample of the seeds, and point."""


def savings(record: Record, task: Json) -> tuple[Table, Figure]:
    curves = {row: curve for row in record.rows if (curve := _curve(record, row, task["name"]))}
    rows: list[list[Cell]] = []
    for row, curve in curves.items():
        cells: list[Cell] = [[row.title], [amount(curve.before)], [amount(curve.tokens[-1] - curve.before)], [""]]
        if (control := record.control_of(row)) in curves and control:
            other = curves[control]
            each = [
                saved(curve.tokens, ours, other.tokens, theirs)
                for ours, theirs in zip(curve.resampled, other.resampled, strict=True)
            ]
            share = Estimate(saved(curve.tokens, curve.losses, other.tokens, other.losses), np.array(each))
            cells[-1] = [
                f"{signed(share.value)}%" + f" {NOISE}" * share.is_noise(),
                " to ".join(map(signed, share.interval())),
            ]
        rows.append(cells)
    caption = (
        f"Tokens saved on {task['name']}: the share of its control's tokens that an arm did without, pre-training "
        "counted, to reach the loss that the control ended with. Where the arm ends worse, it is minus the share that "
        "the control saved. The 95% intervals are over seeds. A loss read before the rate has decayed is high, which "
        "shrinks either figure."
    )
    header = [["Arm"], ["Pre-training tokens"], ["Tokens of text"], ["Tokens saved"]]
    lines = {row.title: (curve.tokens / 1e6, curve.losses) for row, curve in curves.items()}
    figure = Figure(
        f"curves-{record.tasks.index(task)}",
        "Validation loss, as the mean over seeds, against all the tokens that a model has been trained on.",
        [curves_panel(task["name"], "Millions of tokens", "Validation loss", lines)] if lines else [],
    )
    return Table(caption, header, [rows]), figure


def saved(tokens: np.ndarray, losses: np.ndarray, their_tokens: np.ndarray, their_losses: np.ndarray) -> float:
    if losses.min() > their_losses.min():
        return -saved(their_tokens, their_losses, tokens, losses)
    level = their_losses.min()
    after = int(np.argmax(losses <= level))
    span = [after, max(after - 1, 0)]
    return float(1 - np.interp(level, losses[span], tokens[span]) / their_tokens[-1])


def _curve(record: Record, row: Row, task: str) -> Curve | None:
    groups: dict[int | None, list[list[float]]] = {}
    costs, lines = [], []
    for (before, _), run in row.finished(task).items():
        lines = [line for line in run.history if "validation" in line]
        groups.setdefault(before, []).append([line["validation"] for line in lines])
        costs.append(sum(stage.result["training"]["tokens"] for stage in record.ancestors(run)))
    if not lines:
        return None
    bootstrap, matrices = Bootstrap(), [np.array(group) for group in groups.values()]
    resampled = [
        bootstrap.over_seeds(
            str(row.arm["pretrain"]),
            f"{row.title} {task}",
            [np.tile(runs[:, [point]], bootstrap.size) for runs in matrices],
        )
        for point in range(len(lines))
    ]
    cost, losses = float(np.mean(costs)), np.mean([runs.mean(0) for runs in matrices], 0)
    return Curve(cost, cost + np.array([line["tokens"] for line in lines]), losses, np.transpose(resampled))
