"""A job is one `prelingual` command of a study, with its folder and the jobs that must finish before it."""

import shlex
import sys
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import NamedTuple

from prelingual.evaluation.metrics import direction
from prelingual.modeling.description import ModelDescription
from prelingual.runs import RESULT, Json, has_diverged, read_result

PREPARATION_STAGES = frozendict(references="reference", corpora="build", baselines="baselines")
"""The stages that need no GPU. The study runs them in its own process."""
STAGES = frozendict(
    **PREPARATION_STAGES,
    pretrain="pretrain",
    taught="finetune",  # on an intermediate task
    trials="finetune",  # to choose a learning rate
    finetune="finetune",
    evaluate="evaluate",
    probe="probe",
    analyze="analyze",
)
"""The command that each stage runs, in the order of the stages. A stage's name is also its folder in the study."""
PRETRAINING_STAGES = ("pretrain", "taught")
"""The stages that an arm can chain in any order, each continuing the model of the one before."""
LOGS = "logs"


@dataclass(frozen=True, eq=False)
class Job:
    stage: str
    """A key of `STAGES`."""
    title: str
    """Its name for the user. Titles are stored in `run.json` and matched by later plans, so they must not change."""
    folder: Path
    flags: Json
    needs: tuple[Job, ...] = ()
    """The jobs that make its inputs, directly or not."""
    trials: dict[float, Job] = field(default_factory=dict)
    """Its trials, by learning rate. The job trains at the rate of the trial with the best `metric`."""
    metric: str = ""
    work: Work | None = None
    start: ModelDescription | None = None
    """The model that a pre-training job continues, if any."""
    is_untrained: bool = False
    """Whether it only saves random weights, for a scratch arm or an arm whose first stage is an intermediate task."""

    @property
    def done(self) -> bool:
        """Whether it has a result. A trial that diverged is done too, since it has shown that its rate is too high."""
        return (self.folder / RESULT).is_file() or (self.stage == "trials" and has_diverged(self.folder))

    @property
    def prerequisites(self) -> list[Job]:
        return [*self.needs, *self.trials.values()]

    @property
    def order(self) -> tuple[int, int, str]:
        """A sort key that puts every job after its prerequisites. Jobs with the same key can run at the same time.

        Jobs are ordered by stage, and an arm's chained pre-training stages by how many come before them.
        """
        if self.stage not in PRETRAINING_STAGES:
            return list(STAGES).index(self.stage), 0, self.stage
        depth = sum(need.stage in PRETRAINING_STAGES for need in self.needs)
        return list(STAGES).index("pretrain"), depth, self.stage

    @property
    def log(self) -> Path:
        """The file that receives the command's output."""
        # A corpus job's `out` is the dataset, and its `folder` is the config one level inside that.
        study_folder = self.flags.get("out", self.folder).parents[1]
        return study_folder / log_of(self.folder.relative_to(study_folder))

    def begin(self) -> list[str]:
        """Print the job's command line for its log, and return the arguments to run it with.

        Call this in the job's own process, because it exits if a prerequisite failed or every trial diverged.
        """
        if missing := [job.title for job in self.prerequisites if not job.done]:
            print(f"Not started, since {missing[0]} did not finish.", flush=True)
            sys.exit(1)
        lr = best_rate(self.trials, self.metric) if self.trials else self.flags.get("lr")
        if self.trials and lr is None:
            print("Not started, since the trial of every learning rate diverged. Add a lower one.", flush=True)
            sys.exit(1)
        arguments = [STAGES[self.stage], *_as_arguments({**self.flags, "lr": lr, "out": self.folder})]
        print("prelingual", shlex.join(arguments), flush=True)
        return arguments


class Work(NamedTuple):
    """The size of a run's model and the amount of training, from which its time and memory are estimated."""

    architecture: Json
    vocab_size: int
    steps: int
    tokens_per_step: float
    target_share: float = 0
    """The share of positions at which the model predicts a token. It is 0 for classification and regression."""

    def for_inference(self, tokens: float) -> Work:
        """Return the work of running the same model forward on so many tokens, which costs a third of training."""
        return self._replace(steps=1, tokens_per_step=tokens / 3)

    @property
    def embedding_parameters(self) -> int:
        return self.architecture["hidden_size"] * self.vocab_size

    @property
    def parameters(self) -> int:
        width = self.architecture["hidden_size"]
        per_layer = width * (4 * width + 2 * self.architecture["intermediate_size"])
        return self.embedding_parameters + self.architecture["num_hidden_layers"] * per_layer


def log_of(run: Path) -> Path:
    """Return the path of a run's log. Both `run` and the result are relative to the study's folder."""
    return Path(LOGS, f"{run.parts[0]}-{run.parts[1]}.log")


def best_rate(trials: dict[float, Job], metric: str) -> float | None:
    """Return the learning rate that scored best on held-out training rows, or None if no trial has a result.

    A tie goes to the lower rate, and an undefined score ranks last. A trial that diverged has no result.
    """
    results = {rate: result for rate in sorted(trials) if (result := read_result(trials[rate].folder))}

    def rank(rate: float) -> float:
        score = results[rate]["metrics"]["holdout"][metric]
        return -inf if score is None else direction(metric) * score

    return max(results, key=rank, default=None)


def _as_arguments(flags: Json) -> list[str]:
    """Write flags as command-line arguments. Those that are None, False or an empty list are left out."""
    arguments = []
    for name, value in flags.items():
        if value is None or value is False or value == []:
            continue
        arguments.append(f"--{name.rstrip('_').replace('_', '-')}")
        if isinstance(value, list):
            arguments += map(str, value)
        elif value is not True:
            arguments.append(str(value))
    return arguments
