"""A study's folder with made-up runs, for reports on scores whose truth is known. Nothing is trained."""

import csv
import json
from pathlib import Path

import numpy as np

TRAINING = {"steps": 100, "batch_size": 8, "lr": 0.001}
SIZES = {"num_hidden_layers": 2, "hidden_size": 128, "vocab_size": 2000}
LEARNED, MISSED = 2.0, 6.2
"""Validation losses, against a uni-gram entropy of 6."""


def edit(file, change):
    """Change a JSON file in place."""
    content = json.loads(Path(file).read_text())
    change(content)
    Path(file).write_text(json.dumps(content))


def diverge(folder):
    Path(folder, "result.json").unlink()
    Path(folder, "diverged.json").write_text("{}")


def differences(folder="out"):
    """The lines of differences.csv, by name and task."""
    with Path(folder, "differences.csv").open(encoding="utf-8") as file:
        return {(line["name"], line["task"]): line for line in csv.DictReader(file)}


class SimulatedStudy:
    """Each task has two classes, and is scored by accuracy. `out` is laid out as version 0.3 wrote it."""

    def __init__(self, tasks=("task",), rows=200):
        self.out, self.tasks, self.rows = Path("out"), tasks, rows
        self.arms, self.cells, self.places = [], [], {}

    def arm(self, name, scores, models=None, control=None, trials=(), **pretraining):
        """`scores[pre-training seed][fine-tuning seed]` is an accuracy, or whether each row is right.

        A dict gives each task its own. The arm `scratch` has one list. `models` names an arm whose models it shares.
        """
        scratch, by_task = name == "scratch", scores if isinstance(scores, dict) else dict.fromkeys(self.tasks, scores)
        seeds = range(len(by_task[self.tasks[0]]))
        starts = [self.pretrain(models or name, seed, **pretraining) for seed in seeds]
        for task, table in by_task.items():
            runs = [
                [None if scratch else before, after, self.finetune(f"finetune/{name}-{task}-{before}-{after}", *run)]
                for before in seeds
                for after, score in enumerate(table[before])
                for run in [(starts[before], score, {"seed": after})]
            ]
            tried = [self.finetune(f"trials/{name}-{task}-{lr}", starts[0], 0.5, {"lr": lr}) for lr in trials]
            self.cells.append({"arm": name, "task": task, "mode": "full", "runs": runs, "trials": tried})
        about = {"name": name, "scratch": scratch, "control": control, "published": name, "probes": []}
        self.arms.append({**about, "pretrain": [] if scratch else starts})
        return self

    def pretrain(self, name, seed, language="nesting-parentheses", loss=LEARNED, entropy=6.0, used=1.0):
        shape = {"vocab_size": 2000, "min_length": 8, "max_length": 48}
        corpus = {"name": language, "config": "default", "parameters": shape, "tokens": 10_000, "reference": None}
        training = {**TRAINING, "seed": seed, **({"steps": 0} if name == "scratch" else {})}
        recipe = {"preset": "tiny", "corpus": corpus, "architecture": SIZES, "objective": {"name": "mlm"}}
        loss = loss[seed] if isinstance(loss, list) else loss
        losses = {"loss": loss, "masked_loss": loss, "shuffled_loss": MISSED, "unigram_entropy": entropy}
        result = {
            "metrics": {"validation": losses},
            "parameters": 1000,
            "training": {"tokens": 0},
            "corpus": {"distinct_tokens": 10_000, "epochs": 1, "vocabulary_used": used},
        }
        place = self.store(f"pretrain/{name}-{seed}", {**recipe, "training": training}, result, None)
        (self.out / place / "metrics.jsonl").write_text(json.dumps({"step": 100, "loss": loss}))
        return place

    def finetune(self, place, start, score, training):
        right = np.arange(self.rows) < round(score * self.rows) if np.isscalar(score) else score
        labels = np.arange(self.rows) % 2
        recipe = {
            "model": start,
            "tokenizer": "0123456789abcdef",
            "task": {"name": "custom", "splits": {"train": {"rows": 1000}, "validation": {"rows": self.rows}}},
            "mode": "full",
            "reinit": "all" if "scratch" in start else None,
            "training": TRAINING | training,
        }
        split = "holdout" if place.startswith("trials") else "validation"
        result = {"metrics": {split: {"accuracy": right.mean(), "n": self.rows}}, "encoding": {}, "training": {}}
        self.store(place, recipe, result, start)
        lines = (f"{row},{label},{label if right[row] else 1 - label}\n" for row, label in enumerate(labels))
        (self.out / place / "predictions-validation.csv").write_text("index,label,prediction\n" + "".join(lines))
        return place

    def store(self, place, recipe, result, parent):
        (self.out / place).mkdir(parents=True, exist_ok=True)
        record = {"format": 1, "stage": place.split("/")[0], "id": place, "recipe": recipe, "files": [], "private": []}
        details = {"inputs": {"parent": parent}, "runtime": {"precision": "fp32"}}
        (self.out / place / "run.json").write_text(json.dumps(record | details))
        (self.out / place / "result.json").write_text(json.dumps(result))
        self.places[place] = None
        return place

    def write(self, **contrasts):
        """Each contrast is two lists of arms."""
        about = {"task": "custom", "config": "default", "metrics": ["accuracy"], "splits": ["validation"], "whole": {}}
        plan = {
            "title": "simulated",
            "paper": None,
            "left_out": [],
            "contrasts": {name: {"arms": arms, "against": against} for name, (arms, against) in contrasts.items()},
            "tasks": [{"name": task, **about, "tests": None, "baselines": None} for task in self.tasks],
            "arms": self.arms,
            "cells": self.cells,
            "titles": {},
        }
        files = ["results.csv", "report.html", "report.md", "tables.tex", "figures"]
        record = {
            "format": 1,
            "stage": "study",
            "id": "study",
            "recipe": {},
            "children": list(self.places),
            "plan": plan,
        }
        (self.out / "run.json").write_text(json.dumps({**record, "files": files, "private": []}))
