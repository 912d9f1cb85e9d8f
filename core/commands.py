"""The table of commands, which the command line and the Python functions share.

Its imports are lazy, so that nothing heavy loads before the arguments are parsed.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

lazy from prelingual.datasets_scripts.build import build
lazy from prelingual.datasets_scripts.catalogue import languages, tasks
lazy from prelingual.datasets_scripts.config import (
    BuildConfig,
    InspectConfig,
    LanguagesConfig,
    ReferenceConfig,
    SampleConfig,
    TasksConfig,
)
lazy from prelingual.datasets_scripts.inspection import inspect, sample
lazy from prelingual.datasets_scripts.make_reference import reference
lazy from prelingual.evaluation.analyses.analyze import analyze
lazy from prelingual.evaluation.analyses.probe import probe
lazy from prelingual.evaluation.baselines import baselines
lazy from prelingual.evaluation.config import AnalyzeConfig, BaselinesConfig, EvaluateConfig, ProbeConfig
lazy from prelingual.evaluation.scoring import evaluate
lazy from prelingual.publishing.command import publish
lazy from prelingual.publishing.config import PublishConfig
lazy from prelingual.studies.config import ReportConfig, StudyConfig
lazy from prelingual.studies.report.write_report import report
lazy from prelingual.studies.study import study
lazy from prelingual.training.config import FinetuneConfig, PretrainConfig
lazy from prelingual.training.finetune import finetune
lazy from prelingual.training.pretrain import pretrain


class Command(NamedTuple):
    summary: str
    """The command's line in `prelingual --help`."""
    config: Callable[[], Any]
    """Call this to import and get the command's config class."""
    function: Callable[[], Callable[..., Any]]
    """Call this to import and get the function that runs the command."""


COMMANDS = frozendict(
    languages=Command("List the built-in languages", lambda: LanguagesConfig, lambda: languages),
    tasks=Command("List the fine-tuning tasks", lambda: TasksConfig, lambda: tasks),
    sample=Command("Print a few rows of a language", lambda: SampleConfig, lambda: sample),
    inspect=Command("Show a language's dependencies, frequencies and entropy", lambda: InspectConfig, lambda: inspect),
    reference=Command(
        "Make a tokenizer and token counts from natural text", lambda: ReferenceConfig, lambda: reference
    ),
    build=Command("Write a language or a generated task as a dataset", lambda: BuildConfig, lambda: build),
    pretrain=Command("Pre-train a model on a language", lambda: PretrainConfig, lambda: pretrain),
    finetune=Command("Fine-tune a model on a task, and score it", lambda: FinetuneConfig, lambda: finetune),
    evaluate=Command(
        "Score a fine-tuned model, or a language model's grammar", lambda: EvaluateConfig, lambda: evaluate
    ),
    baselines=Command(
        "Score simple baselines on a task, such as a constant answer", lambda: BaselinesConfig, lambda: baselines
    ),
    probe=Command(
        "Measure how far apart the tokens are that a pre-trained model relates", lambda: ProbeConfig, lambda: probe
    ),
    analyze=Command(
        "Score a model's attention heads, and compare two models' layers", lambda: AnalyzeConfig, lambda: analyze
    ),
    study=Command("Run arms × tasks × seeds, and report them", lambda: StudyConfig, lambda: study),
    report=Command("Write a study's report as HTML, Markdown and LaTeX", lambda: ReportConfig, lambda: report),
    publish=Command("Upload a dataset, a model or a study to the Hub", lambda: PublishConfig, lambda: publish),
)
