"""The tables through which the command line and the Python functions reach the folders above it.

Entries are `module:name` strings, so that nothing heavy loads before the arguments are parsed.
"""

from pkgutil import resolve_name
from typing import Any, NamedTuple


class Command(NamedTuple):
    summary: str
    config: str
    function: str


COMMANDS = {
    "languages": Command(
        "List the built-in languages",
        "datasets_scripts.config:LanguagesConfig",
        "datasets_scripts.catalogue:languages",
    ),
    "tasks": Command(
        "List the fine-tuning tasks",
        "datasets_scripts.config:TasksConfig",
        "datasets_scripts.catalogue:tasks",
    ),
    "sample": Command(
        "Print a few rows of a language",
        "datasets_scripts.config:SampleConfig",
        "datasets_scripts.sample:sample",
    ),
    "inspect": Command(
        "Show a language's dependencies, frequencies and entropy",
        "datasets_scripts.config:InspectConfig",
        "datasets_scripts.inspection:inspect",
    ),
    "reference": Command(
        "Make a tokenizer and token counts from natural text",
        "datasets_scripts.config:ReferenceConfig",
        "datasets_scripts.make_reference:reference",
    ),
    "build": Command(
        "Write a language or a generated task as a dataset",
        "datasets_scripts.config:BuildConfig",
        "datasets_scripts.build:build",
    ),
    "pretrain": Command(
        "Pre-train a model on a language",
        "training.config:PretrainConfig",
        "training.pretrain:pretrain",
    ),
    "finetune": Command(
        "Fine-tune a model on a task, and score it",
        "training.config:FinetuneConfig",
        "training.finetune:finetune",
    ),
    "evaluate": Command(
        "Score a fine-tuned model",
        "evaluation.config:EvaluateConfig",
        "evaluation.score:evaluate",
    ),
    "baselines": Command(
        "Score a task's constant answer and shortcuts",
        "evaluation.config:BaselinesConfig",
        "evaluation.baselines:baselines",
    ),
    "probe": Command(
        "Find how far a pre-trained model's predictions reach",
        "evaluation.config:ProbeConfig",
        "evaluation.probe:probe",
    ),
    "study": Command(
        "Run arms × tasks × seeds, and report them",
        "studies.config:StudyConfig",
        "studies.study:study",
    ),
    "report": Command(
        "Write a study's report as HTML, Markdown and LaTeX",
        "studies.config:ReportConfig",
        "studies.report.write:report",
    ),
    "publish": Command(
        "Put a dataset, a model or a study on the Hub",
        "evaluation.config:PublishConfig",
        "evaluation.publish:publish",
    ),
}
TYPES = {
    "Outcome": "outcomes:Outcome",
    "Inspection": "datasets_scripts.inspection:Inspection",
    "Report": "studies.report.results:Report",
    "InputError": "errors:InputError",
    "RunError": "errors:RunError",
}
"""What the commands return and raise as Python functions."""
PACKAGERS = {
    "dataset": "evaluation.publishing.configs:dataset_release",
    "pretrain": "training.packing:model_release",
    "finetune": "training.packing:model_release",
    "study": "studies.packing:study_release",
    "languages": "studies.languages:languages_release",
}
"""For `publish`: each lists what of its kind of folder goes up."""


def load(entry: str) -> Any:
    return resolve_name(f"prelingual.{entry}")
