"""For language modelling: each arm's validation loss against the tokens it has cost, and the tokens that it saves."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prelingual.model_cards.figures import curves_panel
from prelingual.model_cards.markdown import signed
from prelingual.studies.report.differences import NOISE, Comparison, against_control
from prelingual.studies.report.document import Cell, Figure, Table
from prelingual.studies.report.provenance import amount
from prelingual.studies.report.record import Row, StoredStudy
from prelingual.studies.report.scores import Column
from prelingual.studies.report.uncertainty import Estimate, seed_noise


class Curve(NamedTuple):
    before: float
    """The tokens of pre-training."""
    tokens: np.ndarray
    """At each point of the curve, with those of pre-training."""
    units: dict[int, np.ndarray]
    """Each unit's losses at those points."""

    @property
    def losses(self) -> np.ndarray:
        return np.mean(list(self.units.values()), 0)


def savings(record: StoredStudy, column: Column) -> tuple[Table, Figure]:
    [task] = column.tasks
    curves = {row: curve for row in record.rows if (curve := _curve(record, row, task))}
    rows: list[list[Cell]] = []
    for row, curve in curves.items():
        cells: list[Cell] = [[row.title], [amount(curve.before)], [amount(curve.tokens[-1] - curve.before)], [""]]
        if (loss := against_control(record, row, column)) and loss.against[0] in curves:
            share = _share_saved(record, loss, curve, curves[loss.against[0]])
            interval = share.interval and " to ".join(signed(float(np.clip(end, -1, 1))) for end in share.interval)
            cells[-1] = [
                f"{signed(share.estimate.value)}%" + f" {NOISE}" * share.is_noise,
                interval or share.shown_interval,
            ]
        rows.append(cells)
    caption = (
        f"Tokens saved on {task}: the share of its control's tokens that an arm did without, pre-training counted, "
        "to reach the control's lowest loss. Where the arm stays above that, it is minus the share that the control "
        "saved. A loss read before the rate has decayed is high, which shrinks either figure."
    )
    header = [["Arm"], ["Pre-training tokens"], ["Tokens of text"], ["Tokens saved"]]
    lines = {row.title: (curve.tokens / 1e6, curve.losses) for row, curve in curves.items()}
    figure = Figure(
        f"curves-{[each['name'] for each in record.tasks].index(task)}",
        "Validation loss, as the mean over seeds, against all the tokens that a model has been trained on.",
        [curves_panel(task, "Millions of tokens", "Validation loss", lines)] if lines else [],
    )
    return Table(caption, header, [rows]), figure


def saved(tokens: np.ndarray, losses: np.ndarray, their_tokens: np.ndarray, their_losses: np.ndarray) -> float:
    if losses.min() > their_losses.min():
        return -saved(their_tokens, their_losses, tokens, losses)
    level = their_losses.min()
    after = int(np.argmax(losses <= level))
    span = [after, max(after - 1, 0)]
    return float(1 - np.interp(level, losses[span], tokens[span]) / their_tokens[their_losses.argmin()])


def _share_saved(record: StoredStudy, loss: Comparison, ours: Curve, theirs: Curve) -> Comparison:
    """The comparison of two arms' losses, restated as tokens saved."""

    def share(our_losses: np.ndarray, their_losses: np.ndarray) -> float:
        return saved(ours.tokens, our_losses, theirs.tokens, their_losses)

    [row], [control], [task] = loss.arms, loss.against, loss.column.tasks
    our_mean, their_mean = ours.losses, theirs.losses
    value = share(our_mean, their_mean)
    # Only the final model's loss is stored by row, so a resample of the rows shifts the whole curve by that much.
    row_noise = np.array([share(our_mean + shift, their_mean) for shift in loss.estimate.row_noise]) - value
    our_noise = {record.group_of(row, task): seed_noise(ours.units, lambda losses: share(losses, their_mean))}
    their_noise = {record.group_of(control, task): seed_noise(theirs.units, lambda losses: share(our_mean, losses))}
    parts = Estimate(value, row_noise, our_noise, loss.estimate.diverged), Estimate(0, 0 * row_noise, their_noise)
    return replace(loss, estimate=Estimate.weighted_sum([(1, part) for part in parts]))


def _curve(record: StoredStudy, row: Row, task: str) -> Curve | None:
    units, costs, lines = {}, [], []
    for seed, runs in record.units(row, task).items():
        histories = [[line for line in run.history if "validation" in line] for run in runs]
        units[seed] = np.mean([[line["validation"] for line in history] for history in histories], 0)
        costs.append(sum(stage.result["training"]["tokens"] for stage in record.ancestors(runs[0])))
        lines = histories[-1]
    if not lines:
        return None
    cost = float(np.mean(costs))
    return Curve(cost, cost + np.array([line["tokens"] for line in lines]), units)
