"""The report's section on what `analyze` found: each arm's attention heads, when they appeared, and its CKA."""

import numpy as np

from prelingual.model_cards.analysis_plots import (
    HEAD_KINDS,
    cka_panel,
    head_panels,
    heads_over_time_panel,
    strongest_head,
)
from prelingual.runs import Json
from prelingual.studies.report.document import Cell, Figure, Table
from prelingual.studies.report.stored_study import FinishedRun, StoredStudy

METHOD = (
    "Heads are scored before any fine-tuning, on random tokens that are repeated once. A score is the share of a "
    "repeated token's attention that goes to the token before it (previous-token), to its first occurrence "
    "(duplicate-token), or to the token after that one (induction)."
)


def analyses_of(study: StoredStudy, arm: Json) -> list[FinishedRun]:
    """An arm's finished runs of `analyze`, in the order of the pre-training seeds."""
    return study.finished(arm.get("analyses") or ())


def heads_table(analyses: dict[str, list[FinishedRun]]) -> Table:
    """The strongest head of each kind, for each arm and seed."""
    rows: list[list[Cell]] = []
    for name, runs in analyses.items():
        cells = [[strongest_head(run.result["heads"][kind]) for run in runs] for kind in HEAD_KINDS]
        shown = [
            [", ".join(f"{score:.2f}" for _, score in each), ", ".join(head for head, _ in each)] for each in cells
        ]
        rows.append([[name], *shown])
    caption = f"The score of the strongest head of each kind, for each seed, with that head as LAYER.HEAD. {METHOD}"
    return Table(caption, [["Arm"], *([title] for title in HEAD_KINDS.values())], [rows])


def head_figures(study: StoredStudy) -> list[Figure]:
    analyses = distinct_analyses(study)
    figures = [
        Figure(f"heads-{number}", f"Every head of {name}, at its first seed.", head_panels(runs[0].result["heads"]))
        for number, (name, runs) in enumerate(analyses.items(), 1)
    ]
    over_time = [
        heads_over_time_panel(name, steps)
        for name, runs in analyses.items()
        if (steps := [run.result["steps"] for run in runs if "steps" in run.result])
    ]
    caption = "When each kind of head appears, with a line for each seed. The loss curves are under Pre-training."
    figures.append(Figure("heads-over-time", caption, over_time))
    against = study.plan.get("analyzed_against", "")
    similarity = [
        cka_panel(name, np.mean([run.result["cka"] for run in runs], 0).tolist(), against)
        for name, runs in analyses.items()
        if "cka" in runs[0].result
    ]
    caption = (
        f"The linear CKA between each arm's hidden states and those of {against}, as the mean over seeds. Position 0 "
        "is the output of the embeddings. Arms with the same seed start from the same weights, which raises their CKA."
    )
    return [*figures, Figure("cka", caption, similarity)]


def distinct_analyses(study: StoredStudy) -> dict[str, list[FinishedRun]]:
    """The runs of each arm. Arms that share their pre-trained models are shown once, under the first one's name."""
    first_arm: dict[tuple[FinishedRun, ...], str] = {}
    for arm in study.arms:
        first_arm.setdefault(tuple(analyses_of(study, arm)), arm["name"])
    return {name: list(runs) for runs, name in first_arm.items() if runs}
