"""Scoring a model on a task's splits: the `evaluate` command, and the end of `finetune`."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from prelingual.datasets_scripts.encoding import Encoded, choose_tokenizer, encode
from prelingual.datasets_scripts.tasks import find_task
from prelingual.datasets_scripts.tasks.base import Examples, Task
from prelingual.datasets_scripts.tokens import tokenizer_digest
from prelingual.errors import require_range
from prelingual.evaluation.config import MIN_LENGTH, EvaluateConfig
from prelingual.evaluation.metrics import compute_metrics
from prelingual.evaluation.predict import predict
from prelingual.files import write_text
from prelingual.model_cards.markdown import points
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import choose_runtime
from prelingual.modeling.stored import open_model
from prelingual.runs import Json, Run


def evaluate(config: EvaluateConfig) -> Json:
    task = find_task(config.task)
    examples = task.load(config.split, config.data)
    stored = open_model(config.model)
    model = stored.for_scoring()
    max_length = config.max_length or getattr(stored.config, "prelingual_max_length", stored.max_length)
    require_range("--max-length", max_length, MIN_LENGTH, stored.max_length)
    tokenizer = choose_tokenizer(task, stored.tokenizer, stored.config.vocab_size)
    splits = {config.split: encode(task, examples, tokenizer, max_length)}

    processes = Processes()
    runtime = choose_runtime(model, processes, max_length, "fp32", config.micro_batch)
    recipe = {
        "model": stored.digest,
        "tokenizer": tokenizer_digest(tokenizer),
        "task": describe_task(task, {config.split: examples}),
        "max_length": max_length,
    }
    inputs = {**stored.describe(), "data": config.data and str(config.data)}
    details = {"inputs": inputs, "runtime": runtime.describe()}
    run = Run(config.out, "evaluate", recipe, [predictions_file(config.split)], details=details)
    with processes.claim(run, config.overwrite) as result:
        if result is None:
            scores = score(model, task, splits, run.folder, processes, runtime.micro_batch)
            result = processes.on_main(lambda: run.finish(scores))
    if processes.is_main:
        print(summary(run.folder, result))
    return result


def score(
    model: Any, task: Task, splits: Mapping[str, Encoded], folder: Path, processes: Processes, micro_batch: int
) -> Json:
    """Write each split's predictions, and return the `metrics` and `encoding` of a result."""
    predictions = {name: predict(model, split.rows, processes, micro_batch) for name, split in splits.items()}

    def write() -> Json:
        metrics = {}
        for name, split in splits.items():
            write_text(folder / predictions_file(name), _as_csv(split.labels, predictions[name]))
            hidden = np.isnan(split.labels).all()
            scores = {} if hidden else compute_metrics(task.metrics, predictions[name], split.labels)
            metrics[name] = {**scores, "n": len(split.rows)}
        return {"metrics": metrics, "encoding": {name: split.losses for name, split in splits.items()}}

    return processes.on_main(write)


def describe_task(task: Task, splits: Mapping[str, Examples]) -> Json:
    described = {name: examples.describe() for name, examples in splits.items()}
    return {"name": task.name, "symbolic": task.symbolic, **asdict(task), "splits": described}


def predictions_file(split: str) -> str:
    return f"predictions-{split}.csv"


def summary(folder: Path, result: Json) -> str:
    lines = []
    for split, metrics in result["metrics"].items():
        scores = ", ".join(f"{name} {points(value)}" for name, value in metrics.items() if name != "n")
        lost = result["encoding"][split]
        lines.append(
            f"{folder}: {scores or 'no labels to score'} on {metrics['n']:,} {split} rows "
            f"({lost['cut_rows']:.1%} of rows cut, {lost['unknown_tokens']:.1%} of tokens unknown)."
        )
    return "\n".join(lines)


def _as_csv(labels: np.ndarray, predictions: np.ndarray) -> str:
    known = ["" if np.isnan(label) else label for label in labels.tolist()]
    rows = enumerate(zip(known, predictions.tolist(), strict=True))
    return "index,label,prediction\n" + "".join(f"{index},{label},{value}\n" for index, (label, value) in rows)
