"""A job is one `prelingual` command of a study, and what must finish before it."""

import shlex
import sys
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import NamedTuple

from prelingual.evaluation.metrics import direction
from prelingual.modeling.description import ModelDescription
from prelingual.runs import RESULT, Json, has_diverged, read_result

PREPARED = {"references": "reference", "corpora": "build", "baselines": "baselines"}
"""The stages that need no GPU, and that the study runs itself."""
STAGES = {
    **PREPARED,
    "pretrain": "pretrain",
    "taught": "finetune",
    "trials": "finetune",
    "finetune": "finetune",
    "evaluate": "evaluate",
    "probe": "probe",
}
"""In order: each stage's folder in the study, and its command."""
CHAINED = ("pretrain", "taught")
LOGS = "logs"


def log_of(run: Path) -> Path:
    """Both from the study's folder."""
    return Path(LOGS, f"{run.parts[0]}-{run.parts[1]}.log")


class Work(NamedTuple):
    """Enough to estimate what a run costs."""

    architecture: Json
    vocab_size: int
    steps: int
    tokens_per_step: float
    scored: float = 0
    """The share of the tokens at which it predicts a token."""

    def reading(self, tokens: float) -> Work:
        """The same model's forward passes alone, which cost a third of training."""
        return self._replace(steps=1, tokens_per_step=tokens / 3)

    @property
    def embeddings(self) -> int:
        return self.architecture["hidden_size"] * self.vocab_size

    @property
    def parameters(self) -> int:
        layers, width = self.architecture["num_hidden_layers"], self.architecture["hidden_size"]
        return self.embeddings + layers * width * (4 * width + 2 * self.architecture["intermediate_size"])


@dataclass(frozen=True, eq=False)
class Job:
    stage: str
    title: str
    folder: Path
    flags: Json
    needs: tuple[Job, ...] = ()
    trials: dict[float, Job] = field(default_factory=dict)
    """By learning rate. The one with the best `metric` gives this job its rate."""
    metric: str = ""
    work: Work | None = None
    start: ModelDescription | None = None
    """For pre-training: the model that it continues."""
    is_untrained: bool = False
    """Whether it only saves fresh weights, for scratch or for a first stage on a task."""

    @property
    def done(self) -> bool:
        """A trial that diverged has given its answer: that rate is too high."""
        return (self.folder / RESULT).is_file() or (self.stage == "trials" and has_diverged(self.folder))

    @property
    def prerequisites(self) -> list[Job]:
        return [*self.needs, *self.trials.values()]

    @property
    def turn(self) -> tuple[int, int, str]:
        """It needs only jobs of earlier turns. An arm's stages of pre-training take one each."""
        if self.stage not in CHAINED:
            return list(STAGES).index(self.stage), 0, self.stage
        return list(STAGES).index(CHAINED[0]), sum(need.stage in CHAINED for need in self.needs), self.stage

    @property
    def log(self) -> Path:
        out = self.flags.get("out", self.folder).parents[1]  # a corpus's run is one level down, in its config
        return out / log_of(self.folder.relative_to(out))

    def announce(self) -> list[str]:
        """In the job's own process: print its command for the log, and return the arguments."""
        if missing := [job.title for job in self.prerequisites if not job.done]:
            print(f"Not started, since {missing[0]} did not finish.", flush=True)
            sys.exit(1)
        lr = best_rate(self.trials, self.metric) if self.trials else self.flags.get("lr")
        if self.trials and lr is None:
            print("Not started, since the trial of every learning rate diverged. Add a lower one.", flush=True)
            sys.exit(1)
        arguments = [STAGES[self.stage]]
        for name, value in {**self.flags, "lr": lr, "out": self.folder}.items():
            if value not in (None, []) and value is not False:
                values = value if isinstance(value, list) else [] if value is True else [value]
                arguments += [f"--{name.rstrip('_').replace('_', '-')}", *map(str, values)]
        print("prelingual", shlex.join(arguments), flush=True)
        return arguments


def best_rate(trials: dict[float, Job], metric: str) -> float | None:
    """The best on held-out training rows, of the trials that finished without diverging.

    A tie goes to the lower rate, and an undefined score loses.
    """
    results = {rate: result for rate in sorted(trials) if (result := read_result(trials[rate].folder))}

    def rank(rate: float) -> float:
        score = results[rate]["metrics"]["holdout"][metric]
        return -inf if score is None else direction(metric) * score

    return max(results, key=rank, default=None)
