"""For language modelling: how many fewer training tokens an arm needs than its control to reach the same loss."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prelingual.model_cards.figures import curves_panel
from prelingual.model_cards.markdown import signed
from prelingual.studies.report.comparisons import Column, Comparison, against_control
from prelingual.studies.report.document import Cell, Figure, Table, short_count
from prelingual.studies.report.stored_study import Row, StoredStudy
from prelingual.studies.report.uncertainty import Estimate, seed_noise


class Curve(NamedTuple):
    """An arm's validation loss against the number of tokens that it has been trained on."""

    pretraining_tokens: float
    tokens: np.ndarray
    """The number of tokens at each point of the curve, including those of pre-training."""
    repeats: dict[int, np.ndarray]
    """The losses of each independent repeat at those points, by its seed."""

    @property
    def mean_losses(self) -> np.ndarray:
        return np.mean(list(self.repeats.values()), 0)


def tokens_saved(study: StoredStudy, column: Column) -> tuple[Table, Figure]:
    """Make the table of tokens saved on a language-modelling task, and the plot of the curves behind it."""
    [task] = column.tasks
    curves = {row: curve for row in study.rows if (curve := _curve(study, row, task))}
    rows: list[list[Cell]] = []
    for row, curve in curves.items():
        saving = [""]
        if (losses := against_control(study, row, column)) and losses.against[0] in curves:
            share = _compare_tokens(study, losses, curve, curves[losses.against[0]])
            interval = share.shown_interval
            if share.interval:
                interval = " to ".join(signed(float(np.clip(end, -1, 1))) for end in share.interval)
            saving = [share.marked(f"{signed(share.estimate.value)}%"), interval]
        text_tokens = curve.tokens[-1] - curve.pretraining_tokens
        rows.append([[row.title], [short_count(curve.pretraining_tokens)], [short_count(text_tokens)], saving])
    caption = (
        f"Tokens saved on {task}: how many fewer tokens an arm needed than its control to reach the control's lowest "
        "validation loss, as a share of the control's tokens. Pre-training tokens are counted. If the arm never "
        "reaches that loss, the value is negative: it is the share that the control saved in reaching the arm's lowest "
        "loss. A loss measured before the learning rate has decayed is higher than a run of that length would end "
        "with, which shrinks the saving in either direction."
    )
    header = [["Arm"], ["Pre-training tokens"], ["Tokens of text"], ["Tokens saved"]]
    lines = {row.title: (curve.tokens / 1e6, curve.mean_losses) for row, curve in curves.items()}
    figure = Figure(
        f"curves-{[entry['name'] for entry in study.tasks].index(task)}",
        "Validation loss, as the mean over seeds, against the number of training tokens, including pre-training.",
        [curves_panel(task, "Millions of tokens", "Validation loss", lines)] if lines else [],
    )
    return Table(caption, header, [rows]), figure


def saved(tokens: np.ndarray, losses: np.ndarray, control_tokens: np.ndarray, control_losses: np.ndarray) -> float:
    """The share of the control's tokens that the first curve saves in reaching the control's lowest loss.

    If it never reaches that loss, the two curves swap roles and the share is negative.
    """
    target = control_losses.min()
    if losses.min() > target:
        return -saved(control_tokens, control_losses, tokens, losses)
    first_reached = int(np.argmax(losses <= target))
    segment = [first_reached, max(first_reached - 1, 0)]  # backwards, since np.interp needs rising losses
    return float(1 - np.interp(target, losses[segment], tokens[segment]) / control_tokens[control_losses.argmin()])


def _compare_tokens(study: StoredStudy, losses: Comparison, curve: Curve, control_curve: Curve) -> Comparison:
    """Restate the comparison of an arm's loss with its control's as the share of tokens saved."""

    def share(arm_losses: np.ndarray, control_losses: np.ndarray) -> float:
        return saved(curve.tokens, arm_losses, control_curve.tokens, control_losses)

    [row], [control], [task] = losses.arms, losses.against, losses.column.tasks
    arm_mean, control_mean = curve.mean_losses, control_curve.mean_losses
    value = share(arm_mean, control_mean)
    # Only the final model's loss is stored by row, so each resample shifts the whole curve as it shifts that loss.
    row_noise = np.array([share(arm_mean + shift, control_mean) for shift in losses.estimate.row_noise]) - value
    arm_noise = seed_noise(curve.repeats, lambda mean: share(mean, control_mean))
    control_noise = seed_noise(control_curve.repeats, lambda mean: share(arm_mean, mean))
    arm_part = Estimate(value, row_noise, {study.pairing_group(row, task): arm_noise}, losses.estimate.diverged)
    control_part = Estimate(0, np.zeros_like(row_noise), {study.pairing_group(control, task): control_noise})
    return replace(losses, estimate=Estimate.weighted_sum([(1, arm_part), (1, control_part)]))


def _curve(study: StoredStudy, row: Row, task: str) -> Curve | None:
    """Read an arm's curve from the metrics logs of its runs. Return None if they hold no validation loss."""
    repeats, costs, log = {}, [], []
    for seed, runs in study.repeats(row, task).items():
        logs = [[line for line in run.history if "validation" in line] for run in runs]
        repeats[seed] = np.mean([[line["validation"] for line in lines] for lines in logs], 0)
        costs.append(sum(stage.result["training"]["tokens"] for stage in study.pretraining_of(runs[0])))
        log = logs[-1]
    if not log:
        return None
    pretraining_tokens = float(np.mean(costs))
    return Curve(pretraining_tokens, pretraining_tokens + np.array([line["tokens"] for line in log]), repeats)
