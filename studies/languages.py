"""`publish NAME` or `publish FILE.toml`: a study's artificial languages, with no training."""

from pathlib import Path

from prelingual.datasets_scripts.sources import is_built, open_reference
from prelingual.errors import require
from prelingual.evaluation.publishing.packages import Desk, Release
from prelingual.model_cards.remaking import language_name
from prelingual.studies.design import BUILT_IN, read_design
from prelingual.studies.grid import Grid
from prelingual.studies.jobs import LOGS
from prelingual.studies.shelf import Shelf
from prelingual.studies.sources import Sources
from prelingual.studies.study import prepare
from prelingual.training.config import PretrainConfig
from prelingual.training.corpora import corpus_for


def languages_release(desk: Desk) -> Release:
    name, out, shelf = desk.config.folder, desk.scratch / "study", Shelf(desk)
    require(
        name.is_file() or str(name) in BUILT_IN,
        f"{name} is no folder, study file or built-in study ({', '.join(BUILT_IN)}).",
    )
    grid = Grid(read_design(str(name)), out, Sources(desk.config.data, ()), fetch=False)
    (out / LOGS).mkdir(parents=True)
    # A text, and a scratch model with its no steps, come as built folders or draw nothing.
    jobs = [job for job in grid.jobs if job.stage == "pretrain" and job.flags.get("steps") != 0]
    jobs = [
        job
        for job in jobs
        if not is_built(job.flags["language"]) and all(need.stage != "corpora" for need in job.needs)
    ]
    require(jobs, f"{name} draws no artificial language.")
    for job in jobs:
        for need in job.needs:
            if not need.done:
                prepare(need)
        config = PretrainConfig(**job.flags)
        reference = config.reference and Path(config.reference)
        recipe = corpus_for(config, open_reference(reference)).recipe
        shelf.add(language_name(recipe), recipe["seed"], recipe["tokens"], reference)
    return Release(shelf.packages(), desk.name)
