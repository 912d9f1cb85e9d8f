"""The steps that pre-training and fine-tuning share: claim a folder, train, score, save, and write the card."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import isfinite
from pathlib import Path

from prelingual.console import note
from prelingual.datasets_scripts.corpora.contamination import FINGERPRINT
from prelingual.errors import Diverged
from prelingual.files import remove, write_json, write_text
from prelingual.model_cards.cards import CARD
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import Runtime, choose_runtime
from prelingual.modeling.saving import TrainableModel
from prelingual.runs import DIVERGED, KEPT, METRICS, Json, Outcome, Run, default_folder, stored_preset
from prelingual.signals import stop_requests
from prelingual.training.config import TrainingConfig
from prelingual.training.engine.checkpoints import CHECKPOINTS
from prelingual.training.engine.logs import TRACKERS
from prelingual.training.engine.loop import CheckpointSelection, CurvePoint, TrainingLoop
from prelingual.training.engine.sampling import BatchSource
from prelingual.training.engine.step import TrainingStep
from prelingual.training.model_card import card_context, model_card
from prelingual.training.recipes.identity import recipe_of
from prelingual.training.recipes.presets import Hyperparameters


@dataclass(frozen=True, kw_only=True)
class TrainingRun:
    """A loaded model with its batches and its scoring, ready to train. `pretrain` and `finetune` each build one."""

    command: str
    title: str
    """The name of the corpus or task, for messages and for the default folder."""
    remark: str = ""
    """A note on what was inferred from the user's files, printed before training starts."""
    recipe: Json
    """The model and data, identified by content. With the flags and hyperparameters, they are the run's identity."""
    inputs: Json
    """Where the model and data came from. This is recorded in `run.json`, but is not part of the identity."""
    trainable: TrainableModel
    max_length: int
    """The number of tokens in the longest row, including special tokens."""
    training: Hyperparameters
    batches: BatchSource
    selection: CheckpointSelection | None = None
    curve_point: CurvePoint | None = None
    score: Callable[[Path, Processes, Runtime, Json], Json]
    """Scores the trained model. It receives the run's folder first, and the result of `TrainingLoop.train` last."""
    prediction_files: Sequence[str] = ()
    summary: Callable[[Path, Json], str]
    """Builds the text to print at the end from the run's folder and its result."""

    @property
    def trained_parameters(self) -> int:
        return self.trainable.model.num_parameters(only_trainable=True)

    def run(self, config: TrainingConfig) -> Outcome:
        """Train, resuming an unfinished run in the same folder. A finished run only prints its summary again."""
        processes = Processes()
        rows = self.training.steps * self.training.batch_size
        runtime = choose_runtime(
            self.trainable.model, processes, self.max_length, config.precision, config.micro_batch, config.compile, rows
        )
        recipe = recipe_of(config, self.training, **self.recipe)
        intervals = {name: getattr(config, name) for name in ("save_every", "keep_every", "log_every")}
        folder = config.out or default_folder(self.title, recipe)
        preset = stored_preset(folder)
        run = Run(
            folder,
            self.command,
            recipe,
            files=[*self.trainable.files, CARD, METRICS, *self.prediction_files],
            private=[CHECKPOINTS, KEPT, TRACKERS, DIVERGED, FINGERPRINT],
            details={"inputs": self.inputs, "runtime": runtime.describe(), "intervals": intervals},
            advice=f"To go on with it, add --preset {preset}." if preset not in (None, recipe["preset"]) else "",
        )
        with processes.claim(run, config.overwrite) as result:
            if processes.is_main:
                status = "already finished" if result else self._describe_work(runtime)
                note(f"{self.command} {self.title}: {status}. {self.remark}".strip())
            result = result or self._train(run, config, processes, runtime)
            processes.on_main(lambda: remove(run.folder / CHECKPOINTS))
        if processes.is_main:
            print(self.summary(run.folder, result))
        return Outcome.of(run, result)

    def _describe_work(self, runtime: Runtime) -> str:
        size = f"{self.trainable.parameters:,} parameters"
        if self.trained_parameters < self.trainable.parameters:
            size += f" ({self.trained_parameters:,} trained)"
        return f"{size}, {self.training.steps:,} steps on {runtime}"

    def _train(self, run: Run, config: TrainingConfig, processes: Processes, runtime: Runtime) -> Json:
        # A stop signal after the last step is ignored, since finishing is quicker than a checkpoint and a restart.
        with stop_requests() as stop, _recording_divergence(run, processes):
            training_step = TrainingStep(self.trainable.model, self.training, processes, runtime)
            loop = TrainingLoop(run, training_step, config, self.trainable, self.selection, self.curve_point)
            cost = loop.train(self.batches, stop)
            del training_step, loop  # free the optimiser's memory for scoring
            scores = self.score(run.folder, processes, runtime, cost)
            if not all(isfinite(value or 0) for split in scores["metrics"].values() for value in split.values()):
                raise Diverged("A score is not finite, so no result was saved. Try a lower --lr.")
            result = {
                **scores,
                "parameters": self.trainable.parameters,
                "trained_parameters": self.trained_parameters,
                "training": cost,
            }
            return processes.on_main(lambda: self._save(run, result))

    def _save(self, run: Run, result: Json) -> Json:
        """Write the model and its card, and then the result, which marks the run as finished."""
        self.trainable.save(run.folder, run.folder)
        write_text(run.folder / CARD, model_card(run.recipe, result, card_context(run.recipe, self.inputs)))
        return run.finish(result)


@contextmanager
def _recording_divergence(run: Run, processes: Processes) -> Iterator[None]:
    """If training diverges, leave a file that says so. A study uses it to tell divergence from a crash."""
    if processes.is_main:
        remove(run.folder / DIVERGED)
    try:
        yield
    except Diverged as error:
        if processes.is_main:
            write_json(run.folder / DIVERGED, {"message": str(error)})
        raise
