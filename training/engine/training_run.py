"""What pre-training and fine-tuning do alike with a model and a folder: claim, train, score, save, card."""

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
from prelingual.runs import DIVERGED, KEPT, METRICS, Json, Outcome, Run, default_folder
from prelingual.training.config import TrainingConfig
from prelingual.training.engine.checkpoints import CHECKPOINTS
from prelingual.training.engine.logs import TRACKERS
from prelingual.training.engine.loop import Loop, Selection, stop_requests
from prelingual.training.engine.sampling import BatchSource
from prelingual.training.engine.step import TrainingStep
from prelingual.training.model_card import model_card, own_context
from prelingual.training.recipes.identity import recipe_of
from prelingual.training.recipes.presets import Hyperparameters


@dataclass(frozen=True, kw_only=True)
class TrainingRun:
    name: str
    title: str
    remark: str = ""
    """What was inferred from the user's input, to be seen before the work starts."""
    recipe: Json
    inputs: Json
    trainee: TrainableModel
    longest: int
    """The most tokens in a row."""
    training: Hyperparameters
    batches: BatchSource
    selection: Selection | None = None
    score: Callable[[Path, Processes, Runtime, Json], Json]
    """Its last argument is what training cost."""
    scored_files: Sequence[str] = ()
    summary: Callable[[Path, Json], str]

    @property
    def trained(self) -> int:
        return self.trainee.model.num_parameters(only_trainable=True)

    def run(self, config: TrainingConfig) -> Outcome:
        processes, rows = Processes(), self.training.steps * self.training.batch_size
        runtime = choose_runtime(
            self.trainee.model, processes, self.longest, config.precision, config.micro_batch, config.compile, rows
        )
        recipe = recipe_of(config, self.training, **self.recipe)
        intervals = {name: getattr(config, name) for name in ("save_every", "keep_every", "log_every")}
        run = Run(
            config.out or default_folder(self.title, recipe),
            self.name,
            recipe,
            files=[*self.trainee.files, CARD, METRICS, *self.scored_files],
            private=[CHECKPOINTS, KEPT, TRACKERS, DIVERGED, FINGERPRINT],
            details={"inputs": self.inputs, "runtime": runtime.describe(), "intervals": intervals},
        )
        with processes.claim(run, config.overwrite) as result:
            if processes.is_main:
                part = f" ({self.trained:,} trained)" * (self.trained < self.trainee.parameters)
                size = f"{self.trainee.parameters:,} parameters{part}, {self.training.steps:,} steps on {runtime}"
                note(f"{self.name} {self.title}: {'already finished' if result else size}. {self.remark}".strip())
            result = result or self._train(run, config, processes, runtime)
            processes.on_main(lambda: remove(run.folder / CHECKPOINTS))
        if processes.is_main:
            print(self.summary(run.folder, result))
        return Outcome.of(run, result)

    def _train(self, run: Run, config: TrainingConfig, processes: Processes, runtime: Runtime) -> Json:
        def finish() -> Json:
            self.trainee.save(run.folder, run.folder)
            write_text(run.folder / CARD, model_card(run.recipe, result, own_context(run.recipe, self.inputs)))
            return run.finish(result)

        # A signal after the last step is not obeyed: finishing is quicker than a checkpoint and a restart.
        with stop_requests() as stop, _recording_divergence(run, processes):
            stepper = TrainingStep(self.trainee.model, self.training, processes, runtime)
            cost = Loop(run, stepper, config, self.trainee, self.selection).train(self.batches, stop)
            del stepper  # scoring can use the optimiser's memory
            scores = self.score(run.folder, processes, runtime, cost)
            if not all(isfinite(value or 0) for split in scores["metrics"].values() for value in split.values()):
                raise Diverged("A score is not finite, so no result was saved. Try a lower --lr.")
            result = {
                **scores,
                "parameters": self.trainee.parameters,
                "trained_parameters": self.trained,
                "training": cost,
            }
            return processes.on_main(finish)


@contextmanager
def _recording_divergence(run: Run, processes: Processes) -> Iterator[None]:
    """Leave a file by which a study tells a learning rate that is too high from a run that crashed."""
    if processes.is_main:
        remove(run.folder / DIVERGED)
    try:
        yield
    except Diverged as error:
        if processes.is_main:
            write_json(run.folder / DIVERGED, {"message": str(error)})
        raise
