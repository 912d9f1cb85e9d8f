"""A study stored by version 0.1 has no plan in its `run.json`. Its recipe and `results.csv` give one."""

import csv
from pathlib import Path

from prelingual.datasets_scripts.tasks import TASKS
from prelingual.errors import require
from prelingual.files import escape_formula, open_text
from prelingual.names import parse_name
from prelingual.runs import Json, read_run


def recover_plan(folder: Path, run: Json) -> Json:
    require((folder / "results.csv").is_file(), f"{folder} has no results yet. Run its `prelingual study` again.")
    places: dict[tuple[str, str], dict[str, list[object]]] = {}
    with open_text(folder / "results.csv") as file:
        for row in csv.DictReader(file):
            seeds = [int(row["pretrain_seed"]) if row["pretrain_seed"] else None, int(row["finetune_seed"])]
            places.setdefault((row["arm"], row["task"]), {})[row["run"]] = [*seeds, row["run"]]
    records = {place: record for place in run["children"] if (record := read_run(folder / place))}
    arms, cells = [], []
    for arm, own in run["recipe"]["arms"].items():
        parents, scratch = set(), False
        for key, identity in own.items():
            task, _, mode = key.rpartition(" ")
            runs = places.get((escape_formula(arm), task), {})
            scratch = identity["finetune"]["reinit"] == "all" and "corpus" in identity["start"]
            parents |= {records[place]["inputs"]["parent"] for place in runs}
            alike = {_start(records[place]) for place in runs}
            trials = [
                place
                for place, record in records.items()
                if place.startswith("trials/") and _start(record) in alike and len(identity["rates"]) > 1
            ]
            cells.append({"arm": arm, "task": task, "mode": mode, "runs": list(runs.values()), "trials": trials})
        pretrain = [place for place, record in records.items() if record["id"] in parents and not scratch]
        arms.append(
            {"name": arm, "scratch": scratch, "control": None, "published": arm, "pretrain": pretrain, "probes": []}
        )
    tasks = [_task(name) for name in {cell["task"]: None for cell in cells}]
    about: Json = {"title": Path(run["inputs"]["study"]).stem, "paper": None, "left_out": [], "contrasts": {}}
    return {**about, "tasks": tasks, "arms": arms, "cells": cells, "titles": {}}


def _start(record: Json) -> tuple[str, str, str | None]:
    return record["recipe"]["model"], record["recipe"]["task"]["name"], record["recipe"]["reinit"]


def _task(name: str) -> Json:
    kind = TASKS[parse_name(name).base]
    described = {"metrics": kind.metrics, "splits": kind.scored, "whole": dict(kind.rows)}
    return {"name": name, "task": kind.name, "config": "default", **described, "tests": None, "baselines": None}
