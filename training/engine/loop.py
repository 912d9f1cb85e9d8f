"""The training loop. It is the same for every language, task and architecture."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from statistics import fmean
from threading import Event
from typing import NamedTuple

import torch

from prelingual.console import note, progress
from prelingual.errors import Diverged, Interrupted
from prelingual.files import atomic, sync
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import Runtime
from prelingual.modeling.saving import TrainableModel
from prelingual.runs import KEPT, METRICS, Json, Run
from prelingual.training.config import TrainingConfig
from prelingual.training.engine.checkpoints import Checkpoints
from prelingual.training.engine.logs import metrics_log
from prelingual.training.engine.sampling import BatchSource
from prelingual.training.engine.step import TrainingStep

SECONDS_BETWEEN_CHECKPOINTS = 300
SECONDS_BETWEEN_UPDATES = 1
CURVE_POINTS = 20

type CurvePoint = Callable[[Processes, Runtime], Json]
"""Measures the model for its loss curve, and returns entries for a line of the metrics log."""


@dataclass
class Progress:
    """How far a run has come. Checkpoints store these fields by name."""

    step: int = 0
    tokens: int = 0
    seconds: float = 0.0
    unlogged: list[float] = field(default_factory=list)
    """The losses since the last line of the metrics log."""
    best_step: int = 0
    best_score: float | None = None


class CheckpointSelection(NamedTuple):
    """Validate every `every` steps, and end the run with the weights that scored best. The earliest wins a tie."""

    every: int
    measure: Callable[[Processes, Runtime], float]
    direction: int = 1
    """1 if a higher score is better, and -1 if a lower one is."""


class TrainingLoop:
    """Takes a run's steps, from its newest checkpoint if it has one, and logs, validates and saves on the way."""

    def __init__(
        self,
        run: Run,
        training_step: TrainingStep,
        config: TrainingConfig,
        trainable: TrainableModel,
        selection: CheckpointSelection | None,
        curve_point: CurvePoint | None,
    ) -> None:
        self.run = run
        self.training_step = training_step
        self.config = config
        self.trainable = trainable
        self.selection = selection
        self.curve_point = curve_point
        self.processes = training_step.processes
        self.training = training_step.training
        self.checkpoints = Checkpoints(run.folder, training_step.model, training_step.optimizers)
        checkpoint = self.processes.on_main(self.checkpoints.find)
        self.progress = Progress(**self.checkpoints.load(checkpoint)) if checkpoint else Progress()
        self.unread_losses: list[torch.Tensor] = []
        self.read_at = self.saved_at = time.monotonic()

    def train(self, batches: BatchSource, stop: Event) -> Json:
        """Train to the last step, and return the steps, tokens and seconds that it took.

        If `stop` is set, save a checkpoint and raise `Interrupted`.
        """
        state, steps, config = self.progress, self.training.steps, self.config
        is_main = self.processes.is_main
        if state.step and is_main:
            note(f"Resuming after step {state.step:,}")
        log = metrics_log(self.run, state.step, config.track) if is_main else nullcontext(lambda line: None)
        with log as write_line, progress("step", steps, state.step, show=is_main) as show:
            while state.step < steps:
                batch = batches(state.step)
                self.unread_losses.append(self.training_step(batch, state.step))
                state.step += 1
                state.tokens += len(batch.rows.ids)

                validation = self._validate_if_due()
                should_log = _is_due(config.log_every, state.step) or state.step == steps or bool(validation)
                if should_log or time.monotonic() - self.read_at > SECONDS_BETWEEN_UPDATES:
                    self._read_losses()
                    show(state.step, f"loss {fmean(state.unlogged):.3f}  {state.tokens / state.seconds:,.0f} tokens/s")
                if should_log:
                    write_line(self._log_line() | validation | self._curve_point_if_due())
                    state.unlogged = []
                if _is_due(config.keep_every, state.step):
                    self._require_finite_weights()
                    self.processes.on_main(self._keep_model)
                if state.step < steps:
                    self._save_if_due(stop)
        self._require_finite_weights()
        cost = {
            "steps": steps,
            "tokens": state.tokens,
            "seconds": state.seconds,
            "micro_batch": self.training_step.micro_batch,
        }
        if not self.selection:
            return cost
        self.checkpoints.restore(self.checkpoints.best)
        return {**cost, "best_step": state.best_step}

    def _log_line(self) -> Json:
        state = self.progress
        return {
            "step": state.step,
            "loss": fmean(state.unlogged),
            "lr": self.training.lr_at(state.step - 1),
            "tokens": state.tokens,
            "seconds": state.seconds,
        }

    def _curve_point_if_due(self) -> Json:
        """Measure the model at about `CURVE_POINTS` of the logged steps, including the last."""
        step, steps, log_every = self.progress.step, self.training.steps, self.config.log_every
        every = log_every * math.ceil(steps / (CURVE_POINTS * log_every))
        if not self.curve_point or not (_is_due(every, step) or step == steps):
            return {}
        self._require_finite_weights()
        entries = self.curve_point(self.processes, self.training_step.runtime)
        self.read_at = time.monotonic()  # this does not count as training time
        return entries

    def _validate_if_due(self) -> Json:
        """Return the validation score as an entry for the metrics log, or nothing if none is due at this step."""
        state, selection = self.progress, self.selection
        if not selection or not (_is_due(selection.every, state.step) or state.step == self.training.steps):
            return {}
        self._require_finite_weights()
        score = selection.measure(self.processes, self.training_step.runtime)
        if state.best_score is None or selection.direction * (score - state.best_score) > 0:
            state.best_step, state.best_score = state.step, score
            self.checkpoints.keep_as_best()
        self.training_step.model.train()
        self.read_at = time.monotonic()  # validation does not count as training time
        return {"validation": score}

    def _read_losses(self) -> None:
        """Fetch the recent losses and check that they are finite. This waits for the device, so most steps skip it."""
        state = self.progress
        losses = torch.stack(self.unread_losses).tolist() if self.unread_losses else []
        for step, loss in enumerate(losses, state.step - len(losses) + 1):
            if not math.isfinite(loss):
                raise Diverged(f"The loss is {loss} at step {step:,}, so no result was saved. Try a lower --lr.")
        state.unlogged += losses
        state.seconds += time.monotonic() - self.read_at
        self.unread_losses = []
        self.read_at = time.monotonic()

    def _save_if_due(self, stop: Event) -> None:
        step, every = self.progress.step, self.config.save_every
        due = _is_due(every, step) if every else time.monotonic() - self.saved_at > SECONDS_BETWEEN_CHECKPOINTS
        stopping, due = self.processes.any(stop.is_set(), due)  # clocks and signals differ between processes
        if stopping or due:
            self._require_finite_weights()
            self.processes.on_main(self._save)
            self.saved_at = time.monotonic()
        if stopping:
            raise Interrupted(f"Stopped after step {step:,}, which is saved. Run the same command to resume.")

    def _save(self) -> None:
        sync(self.run.folder / METRICS)  # so that a power cut cannot leave a checkpoint ahead of the metrics log
        self.checkpoints.save(asdict(self.progress))

    def _require_finite_weights(self) -> None:
        """Check the weights as well as the losses, since the latest update may have overflowed after a finite loss."""
        self._read_losses()
        if not torch.stack([parameter.isfinite().all() for parameter in self.training_step.parameters]).all():
            raise Diverged(
                f"The weights are not finite after step {self.progress.step:,}, so they were not saved. "
                "Try a lower --lr."
            )

    def _keep_model(self) -> None:
        """Save a copy of the model in `kept/step-N`, for `--keep-every`."""
        (self.run.folder / KEPT).mkdir(exist_ok=True)
        folder = self.run.folder / KEPT / f"step-{self.progress.step}"
        with atomic(folder) as partial:
            self.trainable.save(partial, folder)


def _is_due(interval: int | None, step: int) -> bool:
    return interval is not None and step % interval == 0
