"""What a run's JSON files must hold, so that a damaged one is named when it is read.

A layout is a type, a list with the layout of every item, or a dictionary with the layout of each key. A key that ends
in "?" may be missing or null, as in the files of earlier releases. The key "*" stands for all keys.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from prelingual.errors import InputError

NUMBER = int | float
SCORES = {"*": {"*": NUMBER | None}}
"""Scores by split and then by metric."""
CORPUS = {"name": str, "parameters": {"vocab_size": int, "min_length": int, "max_length": int}, "parts?": [dict]}
TRAINING = {"steps": int, "seed": int, "lr": NUMBER, "batch_size": int}
TASK = {"name": str, "splits": {"*": {"rows": int}}, "classes?": list}
ARM = {
    "name": str,
    "scratch": bool,
    "control": str | None,
    "pretrain": [str],
    "probes": [str],
    "analyses?": [str],
    "sweep?": {"name": str, "point": dict, "matched_with": str | None},
}
PLAN = {
    "title": str,
    "paper": str | None,
    "left_out": [str],
    "contrasts": {"*": dict},
    "tasks": [{"name": str, "task": str, "metrics": [str], "splits": [str], "whole": dict, "baselines": str | None}],
    "arms": [ARM],
    "cells": [{"arm": str, "task": str, "mode": str, "runs": [[int | str | None]], "trials": [str]}],
    "titles": {"*": str},
}
ANY_RUN = {"format": int, "stage": str, "id": str, "recipe": dict, "files": [str], "private": [str]}
MODEL_RUN = {"inputs?": dict, "runtime": {"precision": str}, "earlier_runtimes?": [{"precision": str}]}
RUN_LAYOUTS = frozendict(
    build={"recipe": {"name": str, "config": str, "version": str, "parameters": dict}},
    pretrain={
        **MODEL_RUN,
        "recipe": {"corpus": CORPUS, "training": TRAINING, "architecture?": dict, "objective?": {"name": str}},
    },
    finetune={**MODEL_RUN, "recipe": {"model": str, "task": TASK, "training": TRAINING}},
    evaluate={**MODEL_RUN, "recipe": {"task": TASK}},
    baselines={"recipe": {"task": TASK}},
    study={"children": [str], "plan?": PLAN, "inputs?": dict, "replaced?": dict, "recipe": {"arms?": dict}},
)
"""For each stage, what its `run.json` holds besides `ANY_RUN`."""

COST = {"*": NUMBER | None}
SCORED = {"metrics": SCORES, "encoding": dict, "overlap?": {"*": NUMBER}}
SHARDS = [{"file": str, "bytes": int, "blocks": [{"rows": int, "digest": str}]}]
RESULT_LAYOUTS = frozendict(
    build={"splits": {"*": {"rows": int, "digest": str, "shards?": SHARDS}}, "rule": str, "statistics?": dict},
    reference={"digest": str, "vocab_size": int},
    pretrain={"metrics": SCORES, "training": COST, "corpus?": dict, "learned?": str, "parameters": int},
    finetune={**SCORED, "training": COST, "task?": dict, "parameters?": int, "trained_parameters?": int},
    evaluate=SCORED,
    baselines={"baselines": {"*": SCORES}, "overlap?": {"*": NUMBER}},
    probe={"n": int},
    analyze={"heads": {"*": [[NUMBER]]}, "cka?": [[NUMBER]], "steps?": {"*": [NUMBER]}},
    study={"runs": int},
)
METRICS_LINE = {"step": int, "loss": NUMBER, "validation_loss?": NUMBER, "lowest_loss?": NUMBER}


def require_layout(path: Path, value: Any, layout: Any, name: str = "") -> None:
    """Raise an `InputError` that names the file, unless the value that was read from it fits the layout."""
    if fault := next(_faults(value, layout, name), None):
        raise damaged(path, fault)


def damaged(path: Path, reason: str) -> InputError:
    return InputError(f"{path} is damaged: {reason}. Restore it, or delete its folder and make that run again.")


def _faults(value: Any, layout: Any, name: str) -> Iterator[str]:
    if not isinstance(value, type(layout) if isinstance(layout, dict | list) else layout):
        yield f"{name or 'its content'} cannot be {value!r:.40}"
    elif isinstance(layout, list):
        for index, item in enumerate(value):
            yield from _faults(item, layout[0], f"{name}[{index}]")
    elif isinstance(layout, dict) and isinstance(value, dict):
        for pattern, inner in layout.items():
            is_optional = pattern.endswith("?")
            for key in value if pattern == "*" else [pattern.removesuffix("?")]:
                inner_name = f"{name}.{key}".removeprefix(".")
                if is_optional and value.get(key) is None:
                    continue
                if key in value:
                    yield from _faults(value[key], inner, inner_name)
                else:
                    yield f"it lacks {inner_name}"
