"""Scoring a model on a task's splits: the `evaluate` command, and the end of `finetune`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import datasets
import numpy as np
from evaluate import Metric, MetricInfo
from tokenizers import Tokenizer

from prelingual.datasets_scripts.corpora.contamination import require_unseen
from prelingual.datasets_scripts.rows import offsets_of
from prelingual.datasets_scripts.tasks import open_task
from prelingual.datasets_scripts.tasks.base import Task
from prelingual.datasets_scripts.tasks.diagnostics import Diagnostic
from prelingual.datasets_scripts.tasks.encoding import Encoded, choose_tokenizer, encode, longest_row
from prelingual.datasets_scripts.tasks.examples import Examples
from prelingual.datasets_scripts.tasks.language_modeling import LanguageModeling
from prelingual.datasets_scripts.tasks.relatives import overlap_notes
from prelingual.datasets_scripts.tasks.skills import Skill
from prelingual.datasets_scripts.tasks.symbols import SymbolTask
from prelingual.datasets_scripts.tokenization.tokenizer import tokenizer_digest
from prelingual.errors import require, require_range
from prelingual.evaluation.config import MIN_LENGTH, EvaluateConfig
from prelingual.evaluation.inference import predict, target_predictions, token_losses
from prelingual.evaluation.metrics import measure
from prelingual.evaluation.predictions import describe_task, predictions_file, write_predictions
from prelingual.evaluation.zero_shot import diagnose
from prelingual.model_cards.markdown import shown
from prelingual.modeling.batches import Batch
from prelingual.modeling.heads import classes_of, head_order
from prelingual.modeling.loading import StoredModel, open_model
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import Runtime, choose_runtime
from prelingual.modeling.saving import saved_length
from prelingual.runs import Json, Outcome, Run


def evaluate(config: EvaluateConfig) -> Outcome:
    """Load a fine-tuned model, score it on a task, and save the predictions and scores as a run."""
    stored = open_model(config.model)
    task = open_task(config, classes_of(stored.config) if stored.has_head else None)
    if isinstance(task, Diagnostic):
        return diagnose(config, task, stored)
    is_language_modeling = isinstance(task, LanguageModeling)
    predicts_tokens = isinstance(task, LanguageModeling | Skill)
    if isinstance(task, Skill):
        stored.description.require_causal_model(task.name, task.vocab_size)
    if is_language_modeling:
        stored.description.require_language_model()
        require(
            config.max_length or hasattr(stored.config, "prelingual_max_length"),
            f"Give --max-length, at most 2 above the rows that {stored.name} was pre-trained on.",
        )
    model = stored.load_for_scoring(predicts_tokens)
    reads = f"the symbols of {stored.symbols}" if stored.symbols else "text"
    require(
        stored.symbols == (task.name if isinstance(task, SymbolTask) else None),
        f"{stored.name} reads {reads}. Fine-tune a model on {task.name} first.",
    )
    order = None if predicts_tokens else head_order(model.config, task, config.model)
    names = _splits_to_score(config, task)
    examples = {name: task.load(name) for name in names}
    if is_language_modeling and config.split != "train":
        require_unseen(stored.folder, (text for split in examples.values() for text in split.all_texts()))
    tokenizer, max_length = _tokenizer_and_length(config, stored, task, examples)
    splits = {
        name: encode(task, split, tokenizer, max_length, stored.takes_segments) for name, split in examples.items()
    }

    processes = Processes()
    runtime = choose_runtime(model, processes, max_length, "fp32", config.micro_batch)
    recipe = {
        "model": stored.digest,
        "tokenizer": tokenizer_digest(tokenizer),
        "task": describe_task(task, examples),
        "max_length": max_length,
    }
    inputs = {**stored.describe(), "data": str(config.data) if config.data else None}
    details = {"inputs": inputs, "runtime": runtime.describe()}
    run = Run(config.out, "evaluate", recipe, [predictions_file(name) for name in names], details=details)
    with processes.claim(run, config.overwrite) as result:
        if result is None:
            scores = score(model, task, splits, run.folder, processes, runtime, order)
            result = processes.on_main(lambda: run.finish(scores))
    if processes.is_main:
        print(summary(run.folder, result))
    return Outcome.of(run, result)


def score(
    model: Any,
    task: Task,
    splits: Mapping[str, Encoded],
    folder: Path,
    processes: Processes,
    runtime: Runtime,
    order: list[int] | None = None,
) -> Json:
    """Write each split's predictions, and return the `metrics` and `encoding` of a result.

    If the model numbers its classes differently from the task, `order` gives the task's class for each of its outputs.
    """
    predicted = {name: predict_split(model, task, split, processes, runtime) for name, split in splits.items()}
    if order:
        predicted = {
            name: (examples, np.take(order, predictions.astype(int)))
            for name, (examples, predictions) in predicted.items()
        }

    def write() -> Json:
        for name, (examples, predictions) in predicted.items():
            write_predictions(folder / predictions_file(name), task, examples, predictions)
        return {
            "metrics": {
                name: _metrics(task, examples.labels, predictions)
                for name, (examples, predictions) in predicted.items()
            },
            "encoding": {name: split.losses for name, split in splits.items()},
        }

    return processes.on_main(write)


def predict_split(
    model: Any, task: Task, split: Encoded, processes: Processes, runtime: Runtime
) -> tuple[Examples, np.ndarray]:
    """Run the model on a split, and return the examples and a prediction for each, in the form that metrics take.

    For language modelling, a row's label is its number of hidden tokens, and its prediction is their summed loss.
    For a skill, the prediction is the number of the answer's tokens that are right.
    """
    exact = replace(runtime, precision="fp32")
    if isinstance(task, Skill):
        lengths = split.examples.labels.astype(int)
        batch = Batch.of_answers(split.rows, lengths)
        is_right = target_predictions(model, batch, processes, exact) == batch.labels
        return split.examples, np.add.reduceat(is_right.astype(float), offsets_of(lengths)[:-1])
    if not isinstance(task, LanguageModeling):
        return split.examples, predict(model, split.rows, processes, runtime)
    counts, sums = token_losses(model, split.rows, model.config.vocab_size, processes, exact).by_row()
    return Examples([], counts), sums


def summary(folder: Path, result: Json) -> str:
    """Format a result for printing: a line of scores for each split, then any overlap with the training rows."""
    lines = []
    for split, metrics in result["metrics"].items():
        scores = ", ".join(f"{name} {shown(value, name)}" for name, value in metrics.items() if name != "n")
        encoding = result["encoding"][split]
        unlabelled = encoding.get("rows", metrics["n"]) - metrics["n"]
        unscored = f"{unlabelled:,} more have no label; " if unlabelled else ""
        lines.append(
            f"{folder}: {scores or 'no labels to score'} on {metrics['n']:,} {split} rows "
            f"({unscored}{encoding['cut_rows']:.1%} of rows cut, {encoding['unknown_tokens']:.1%} of tokens unknown)."
        )
    return "\n".join([*lines, *overlap_notes(result)])


def _splits_to_score(config: EvaluateConfig, task: Task) -> Sequence[str]:
    if config.split:
        return [config.split]
    if config.data and config.data.is_file() and not isinstance(task, LanguageModeling):
        return task.scored[:1]  # a single table holds one split
    return task.scored


def _tokenizer_and_length(
    config: EvaluateConfig, stored: StoredModel, task: Task, splits: Mapping[str, Examples]
) -> tuple[Tokenizer, int]:
    """Return the tokenizer to use, and the length to truncate rows to."""
    require_range("--max-length", config.max_length, MIN_LENGTH, stored.max_length)
    if not isinstance(task, SymbolTask):
        tokenizer = choose_tokenizer(task, stored.tokenizer, stored.config.vocab_size)
        return tokenizer, config.max_length or saved_length(stored.config)
    length = (
        config.max_length
        or getattr(stored.config, "prelingual_cut_to", None)
        or longest_row(splits.values(), stored.tokenizer)
    )
    require(
        length <= stored.max_length,
        f"A row has {length:,} tokens, but the model has {stored.max_length:,} positions. "
        f"Cut the rows with --max-length {stored.max_length}, or fine-tune on rows as long.",
    )
    return stored.tokenizer, length


def _metrics(task: Task, labels: np.ndarray, predictions: np.ndarray) -> Json:
    """Compute the task's metrics on the labelled rows."""
    known = ~np.isnan(labels)
    if not known.any():
        return {"n": len(labels)}
    metric = TaskMetric(keep_in_memory=True)
    scorers = {name: task.scorers.get(name, name) for name in task.metrics}
    scores = metric.compute(predictions=predictions[known].astype(float), references=labels[known], scorers=scorers)
    return {**scores, "n": int(known.sum())}


class TaskMetric(Metric):
    """Wraps our metrics as an `evaluate` metric, because `evaluate.load("glue")` would run code from the Hub."""

    def _info(self) -> MetricInfo:
        number = datasets.Value("float64")  # an integer type would silently truncate a regression's predictions
        return MetricInfo(
            description="GLUE's metrics, and macro F1. Classes are given by number.",
            citation="",
            features=datasets.Features({"predictions": number, "references": number}),
        )

    def _compute(
        self, predictions: list[float], references: list[float], scorers: Mapping[str, str]
    ) -> dict[str, float | None]:
        return {name: measure(each, np.array(references), np.array(predictions)) for name, each in scorers.items()}
