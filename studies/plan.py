"""A study's plan, kept in its `run.json`: all that a report needs besides the runs themselves."""

from prelingual.runs import Json
from prelingual.studies.design import Arm
from prelingual.studies.grid import Grid
from prelingual.studies.jobs import Job


def plan_of(grid: Grid, left_out: list[str]) -> Json:
    design = grid.design

    def place(job: Job) -> str:
        return job.folder.relative_to(grid.out).as_posix()

    def pretrained(arm: Arm) -> list[str]:
        used = [grid.models_for(arm, task) for task in grid.tasks if task.name in arm.tasks]
        jobs = [job for models in used for model in models.values() for job in model.jobs]
        return list({place(job): None for job in jobs if job.stage == "pretrain" and job.title != "pretrain scratch"})

    tasks = [
        {
            "name": task.name,
            "task": task.task.name,
            "config": task.task.config,
            "metrics": task.task.metrics,
            "splits": task.task.scored,
            "whole": {} if task.task.models_language else dict(task.task.rows),
            "selects": task.task.selects,
            "tests": grid.teacher_of(task).name if task.task.trained_on else None,
            "baselines": place(grid.baselines[task.name]) if task.name in grid.baselines else None,
        }
        for task in grid.tasks
    ]
    arms = [
        {
            "name": arm.name,
            "scratch": arm.is_scratch,
            "control": arm.control,
            "published": arm.published,
            "pretrain": pretrained(arm) if arm.stages else [],
            "probes": [place(job) for job in grid.probes.get(arm.name, ())],
        }
        for arm in design.arms
    ]
    cells = [
        {
            "arm": cell.arm.name,
            "task": cell.task.name,
            "mode": cell.mode,
            "runs": [[*seeds, place(job)] for seeds, job in cell.runs.items()],
            "trials": [place(trial) for trial in next(iter(cell.runs.values())).trials.values()],
        }
        for cell in grid.cells
    ]
    titles = {place(job): job.title for job in grid.jobs}
    about = {"title": design.path.stem, "paper": design.paper, "left_out": left_out, "contrasts": design.contrasts}
    return {**about, "tasks": tasks, "arms": arms, "cells": cells, "titles": titles}
