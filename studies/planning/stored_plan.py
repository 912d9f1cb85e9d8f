"""Describe a plan as JSON, for the key `plan` of a study's `run.json`.

The report and `publish` read that key, so they need neither the study file nor the data. Every folder in it is relative
to the study's.
"""

from pathlib import Path

from prelingual.runs import Json
from prelingual.studies.planning.finetuning_runs import Cell
from prelingual.studies.planning.plan import Plan
from prelingual.studies.planning.study_tasks import StudyTask
from prelingual.studies.spec.study_file import Arm


def describe_plan(plan: Plan, left_out: list[str]) -> Json:
    """Describe a study's tasks, arms and runs. `left_out` names the tasks for which the user gave no data."""
    study_file = plan.study_file
    return {
        "title": study_file.path.stem,
        "paper": study_file.paper,
        "left_out": left_out,
        "contrasts": study_file.contrasts,
        "analyzed_against": Path((study_file.analyze or {}).get("against", "")).name,
        "tasks": [_describe_task(plan, task) for task in plan.tasks],
        "arms": [_describe_arm(plan, arm) for arm in study_file.arms],
        "cells": [_describe_cell(plan, cell) for cell in plan.cells],
        "titles": {plan.relative_folder(job): job.title for job in plan.jobs},
    }


def _describe_task(plan: Plan, task: StudyTask) -> Json:
    definition = task.definition
    baselines = plan.baselines.get(task.name)
    return {
        "name": task.name,
        "task": definition.name,
        "config": definition.config,
        "metrics": definition.metrics,
        "scorer": definition.scorers.get(task.main_metric),
        "splits": definition.scored,
        "whole": {} if task.is_language_modeling else dict(definition.rows),  # the full size of each split
        "selects": definition.selects_checkpoint,
        "tests": plan.training_task(task).name if task.is_challenge_set else None,
        "baselines": plan.relative_folder(baselines) if baselines else None,
    }


def _describe_arm(plan: Plan, arm: Arm) -> Json:
    models = [model for task in plan.tasks_of(arm) for model in plan.models_for(arm, task).values()]
    pretraining = [job for model in models for job in model.jobs if job.stage == "pretrain" and not job.is_untrained]
    return {
        "name": arm.name,
        "scratch": arm.is_scratch,
        "control": arm.control,
        "published": arm.published,
        "pretrain": list(dict.fromkeys(map(plan.relative_folder, pretraining))),  # in order, without repeats
        "probes": [plan.relative_folder(job) for job in plan.probes.get(arm.name, ())],
        "analyses": [plan.relative_folder(job) for job in plan.analyses.get(arm.name, ())],
        "sweep": {"name": arm.family, "point": arm.point, "matched_with": arm.matched_with} if arm.point else None,
    }


def _describe_cell(plan: Plan, cell: Cell) -> Json:
    trials = next(iter(cell.runs.values())).trials  # all the runs of a cell have the same trials
    return {
        "arm": cell.arm.name,
        "task": cell.task.name,
        "mode": cell.mode,
        "runs": [[*seeds, plan.relative_folder(job)] for seeds, job in cell.runs.items()],
        "trials": [plan.relative_folder(trial) for trial in trials.values()],
    }
