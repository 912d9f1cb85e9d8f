"""The `baselines` command: what a task's rows give away without a transformer."""

from pathlib import Path

import numpy as np

from prelingual.console import print_table
from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.examples import Examples
from prelingual.datasets_scripts.relatives import overlap, overlap_notes
from prelingual.datasets_scripts.tasks import open_task
from prelingual.datasets_scripts.tasks.base import Task
from prelingual.errors import require
from prelingual.evaluation.config import BaselinesConfig
from prelingual.evaluation.metrics import best_constant, measure
from prelingual.evaluation.predictions import describe_task, predictions_file, write_predictions
from prelingual.evaluation.shortcuts import shortcuts_for
from prelingual.model_cards.markdown import points
from prelingual.outcomes import Outcome
from prelingual.runs import Json, Run

CONSTANT = "constant"


def baselines(config: BaselinesConfig) -> Outcome:
    task = open_task(config)
    require(not task.models_language, f"{task.name} has no shortcuts. Its control is `finetune --reinit all`.")
    teacher = task
    if task.trained_on:
        data = None if config.train_data == "hub" else Path(config.train_data) if config.train_data else config.data
        require(
            not (data and data.is_file()),
            f"{task.name} is scored after learning {task.trained_on}. Name that task's folder as --train-data.",
        )
        teacher = open_task(TaskConfig(task=task.trained_on, data=data))
    train = teacher.training_rows(config.train_rows)
    splits = {split: task.load(split) for split in task.scored}
    splits = {
        split: rows.take(known)
        for split, rows in splits.items()
        if len(known := np.flatnonzero(~np.isnan(rows.labels)))
    }
    shortcuts = shortcuts_for(task)
    files = [predictions_file(split, name) for name in shortcuts for split in splits]
    details = {"inputs": {"data": config.data and str(config.data)}}
    run = Run(
        config.out, "baselines", {"task": describe_task(task, {"train": train, **splits})}, files, details=details
    )
    with run.claim(config.overwrite) as result:
        if result is None:
            scores = {CONSTANT: {split: _scores(task, examples, None) for split, examples in splits.items()}}
            for name, fit in shortcuts.items():
                predict, scores[name] = fit(train), {}
                for split, examples in splits.items():
                    predictions = predict(examples)
                    write_predictions(run.folder / predictions_file(split, name), task, examples, predictions)
                    scores[name][split] = _scores(task, examples, predictions)
            result = run.finish({"baselines": scores, "overlap": overlap(train, splits, task.has_phrases)})
    rows = [
        [name, split, f"{scores['n']:,}", *(points(scores[metric]) for metric in task.metrics)]
        for name, by_split in result["baselines"].items()
        for split, scores in by_split.items()
    ]
    print_table(["Baseline", "Split", "Rows", *task.metrics], rows)
    for line in overlap_notes(result):
        print(line)
    return Outcome.of(run, result)


def _scores(task: Task, examples: Examples, predictions: np.ndarray | None) -> Json:
    """With no predictions, each metric gets its own best constant."""
    labels, scores = examples.labels, {}
    for metric in task.metrics:
        answers = np.full(len(labels), best_constant(metric, labels)) if predictions is None else predictions
        scores[metric] = measure(metric, labels, answers)
    return {**scores, "n": len(labels)}
