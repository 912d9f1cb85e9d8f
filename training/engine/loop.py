"""The one training loop. It never asks which language, task or architecture it has."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from statistics import fmean
from threading import Event
from types import FrameType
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


@dataclass
class Progress:
    step: int = 0
    tokens: int = 0
    seconds: float = 0.0
    unlogged: list[float] = field(default_factory=list)
    """The losses since the last line of the journal."""
    best_step: int = 0
    best_score: float | None = None


class Selection(NamedTuple):
    """The weights with the best score, the earliest of equals, are those that the run ends with."""

    every: int
    measure: Callable[[Processes, Runtime], float]
    direction: int = 1
    """-1 where lower is better."""


class Loop:
    def __init__(
        self,
        run: Run,
        stepper: TrainingStep,
        config: TrainingConfig,
        trainee: TrainableModel,
        selection: Selection | None,
    ) -> None:
        self.run, self.stepper, self.config, self.trainee, self.selection = run, stepper, config, trainee, selection
        self.processes, self.training = stepper.processes, stepper.training
        self.checkpoints = Checkpoints(run.folder, stepper.model, stepper.optimizer)
        found = self.processes.on_main(self.checkpoints.find)
        self.progress = Progress(**self.checkpoints.load(found)) if found else Progress()
        self.unread: list[torch.Tensor] = []
        self.read_at = self.saved_at = time.monotonic()

    def train(self, batches: BatchSource, stop: Event) -> Json:
        """Run to the last step, and return what it cost."""
        now, steps, config, main = self.progress, self.training.steps, self.config, self.processes.is_main
        if now.step and main:
            note(f"Resuming after step {now.step:,}")
        lines = metrics_log(self.run, now.step, config.track) if main else nullcontext(lambda line: None)
        with lines as record, progress("step", steps, now.step, show=main) as show:
            while now.step < steps:
                batch = batches(now.step)
                self.unread.append(self.stepper(batch, now.step))
                now.step += 1
                now.tokens += len(batch.rows.ids)

                scored = self._validate()
                logging = _every(config.log_every, now.step) or now.step == steps or scored
                if logging or time.monotonic() - self.read_at > SECONDS_BETWEEN_UPDATES:
                    self._read_losses()
                    loss, lr = fmean(now.unlogged), self.training.lr_at(now.step - 1)
                    show(now.step, f"loss {loss:.3f}  {now.tokens / now.seconds:,.0f} tokens/s")
                    if logging:
                        record(
                            {
                                "step": now.step,
                                "loss": loss,
                                "lr": lr,
                                "tokens": now.tokens,
                                "seconds": now.seconds,
                                **scored,
                            }
                        )
                        now.unlogged = []
                if _every(config.keep_every, now.step):
                    self._require_finite_weights()
                    self.processes.on_main(self._keep)
                if now.step < steps:
                    self._save_if_due(stop)
        self._require_finite_weights()
        cost = {"steps": steps, "tokens": now.tokens, "seconds": now.seconds, "micro_batch": self.stepper.micro_batch}
        if not self.selection:
            return cost
        self.checkpoints.restore(self.checkpoints.best)
        return {**cost, "best_step": now.best_step}

    def _validate(self) -> Json:
        now, selection = self.progress, self.selection
        if not selection or not (_every(selection.every, now.step) or now.step == self.training.steps):
            return {}
        self._require_finite_weights()
        score = selection.measure(self.processes, self.stepper.runtime)
        if now.best_score is None or selection.direction * (score - now.best_score) > 0:
            now.best_step, now.best_score = now.step, score
            self.checkpoints.keep_as_best()
        self.stepper.model.train()
        self.read_at = time.monotonic()  # scoring is no part of the training time
        return {"validation": score}

    def _read_losses(self) -> None:
        """This waits for the device, so it is not done at every step."""
        now = self.progress
        losses = torch.stack(self.unread).tolist() if self.unread else []
        for step, loss in enumerate(losses, now.step - len(losses) + 1):
            if not math.isfinite(loss):
                raise Diverged(f"The loss is {loss} at step {step:,}, so no result was saved. Try a lower --lr.")
        now.unlogged += losses
        now.seconds += time.monotonic() - self.read_at
        self.unread, self.read_at = [], time.monotonic()

    def _save_if_due(self, stop: Event) -> None:
        step, every = self.progress.step, self.config.save_every
        due = _every(every, step) if every else time.monotonic() - self.saved_at > SECONDS_BETWEEN_CHECKPOINTS
        stopping, due = self.processes.any(stop.is_set(), due)  # clocks and signals differ between processes
        if stopping or due:
            self._require_finite_weights()
            self.processes.on_main(self._save)
            self.saved_at = time.monotonic()
        if stopping:
            raise Interrupted(f"Stopped after step {step:,}, which is saved. The same command goes on from there.")

    def _save(self) -> None:
        sync(self.run.folder / METRICS)  # so that no power cut leaves a checkpoint ahead of the journal
        self.checkpoints.save(asdict(self.progress))

    def _require_finite_weights(self) -> None:
        """The last update follows the last loss, and may be the one that overflowed."""
        self._read_losses()
        if not torch.stack([parameter.isfinite().all() for parameter in self.stepper.parameters]).all():
            raise Diverged(
                f"The weights are not finite after step {self.progress.step:,}, so they were not saved. "
                "Try a lower --lr."
            )

    def _keep(self) -> None:
        (self.run.folder / KEPT).mkdir(exist_ok=True)
        folder = self.run.folder / KEPT / f"step-{self.progress.step}"
        with atomic(folder) as partial:
            self.trainee.save(partial, folder)


def _every(interval: int | None, step: int) -> bool:
    return interval is not None and step % interval == 0


STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Yield an event that the signals set. They may come twice, from a launcher and a scheduler, so none kills."""
    asked = threading.Event()

    def ask(number: int, frame: FrameType | None) -> None:
        asked.set()

    handled = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, ask) for number in handled}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
