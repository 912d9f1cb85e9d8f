"""`publish NAME` or `publish FILE.toml`: a study's artificial languages, with no training."""

from pathlib import Path

from prelingual.datasets_scripts.parts import split_parts
from prelingual.datasets_scripts.sources import is_built, language_files, open_reference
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
        if not any(
            is_built(part.language) or Path(part.language).is_relative_to(out)
            for part in split_parts(job.flags["language"])
        )
    ]
    require(jobs, f"{name} draws no artificial language.")
    for job in jobs:
        for need in job.needs:
            if need.stage == "references" and not need.done:
                prepare(need)
        config = PretrainConfig(**job.flags)
        reference = config.reference and Path(config.reference)
        recipe = corpus_for(
            config, open_reference(reference), vocab_size=job.work and job.work.vocab_size if config.from_ else None
        ).recipe
        shelf.add(language_name(recipe, language_files(config.language)), recipe["seed"], recipe["tokens"], reference)
    return Release(shelf.packages(), desk.name)
