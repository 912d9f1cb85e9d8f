"""A study of two arms and two tasks, small enough for a test."""

import csv
from pathlib import Path

STUDY = """
tasks = ["stsb", "overlap,vocab_size=200"]
finetune_seeds = [0, 1]
pretrain = { steps = 8, batch_size = 8, tokens = 20000, precision = "fp32" }
finetune = { steps = 6, batch_size = 8, precision = "fp32" }

[arms.unigram]
language = "unigram,vocab_size=200"

[arms.nesting]
language = "nesting-parentheses,vocab_size=200"
"""


def write_study(text=STUDY):
    Path("study.toml").write_text(text, encoding="utf-8")
    return "study study.toml"


def results(folder):
    with Path(folder, "results.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def finished(folder):
    """When each run wrote its result."""
    return {path.parent: path.stat().st_mtime_ns for path in Path(folder).glob("*/*/result.json")}
