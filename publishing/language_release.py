"""`publish NAME` or `publish FILE.toml`: a study's artificial languages, with no training."""

from dataclasses import replace
from pathlib import Path

import numpy as np
lazy from scipy.sparse import csr_array

from prelingual.datasets_scripts.config import ReferenceConfig
from prelingual.datasets_scripts.corpora.language_spec import split_parts
from prelingual.datasets_scripts.corpora.opening import is_built, language_files, open_reference
from prelingual.datasets_scripts.readers.texts import corpus_files
from prelingual.datasets_scripts.tasks import text_task
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.datasets_scripts.tokenization.reference import Reference
from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID
from prelingual.datasets_scripts.tokenization.tokenizer import text_tokenizer
from prelingual.errors import require
from prelingual.model_cards.reproduce import language_name
from prelingual.publishing.contents import Publisher, Release
from prelingual.publishing.generated_datasets import GeneratedDatasets
from prelingual.runs import read_run
from prelingual.studies.planning.jobs import LOGS, Job
from prelingual.studies.planning.plan import Plan
from prelingual.studies.spec.data_sources import DataSources
from prelingual.studies.spec.study_file import BUILT_IN, read_study_file
from prelingual.studies.study import prepare
from prelingual.training.config import PretrainConfig
from prelingual.training.recipes.pretraining import resolve_pretraining

SAMPLE_WORDS = 1_000_000  # enough to fill the paper's vocabulary, which decides the configs' names


def languages_release(desk: Publisher) -> Release:
    name, out, shelf = desk.config.folder, desk.scratch / "study", GeneratedDatasets(desk)
    require(
        name.is_file() or str(name) in BUILT_IN,
        f"{name} is no folder, study file or built-in study ({', '.join(BUILT_IN)}).",
    )
    grid = Plan(read_study_file(str(name)), out, DataSources(desk.config.data, ()), fetch=False, read_tasks=False)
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
    caveats = []
    for need in {need.folder: need for job in jobs for need in job.needs if need.stage == "references"}.values():
        if desk.config.dry_run:
            caveats += _approximate_reference(need)
        else:
            prepare(need)
    for job in jobs:
        config = PretrainConfig(**job.flags)
        reference = config.reference and Path(config.reference)
        recipe = resolve_pretraining(config, job.start).open_corpus(open_reference(reference)).recipe
        shelf.add(language_name(recipe, language_files(config.language)), recipe["seed"], recipe["tokens"], reference)
    packages = shelf.packages()
    require(packages, f"Every language of {name} shows the word pairs of a text. Pass --word-pairs to publish them.")
    return Release(packages, desk.name, caveats)


def _approximate_reference(job: Job) -> list[str]:
    """For a dry run: a reference from the start of a local text, or a made-up one in place of a download.

    Returns what the user should know about it.
    """
    config = ReferenceConfig(**job.flags, out=job.folder)
    if corpus_files(config.corpus) if config.corpus else text_task(config.task_config).is_local:
        words = min(config.tokens or SAMPLE_WORDS, SAMPLE_WORDS)
        prepare(replace(job, flags={**job.flags, "tokens": words}))
        if words == config.tokens or (read_run(job.folder) or {})["recipe"]["text"]["words"] < words:
            return []
        how = f"learned from only the first {words:,} words of its text"
    else:
        size = config.vocab_size - FIRST_ID
        counts = np.ceil(Frequencies.zipf(size).unigrams * SAMPLE_WORDS).astype(np.int64)
        tokenizer = text_tokenizer([f"w{rank}" for rank in range(size)])
        job.folder.mkdir(parents=True)
        Reference(tokenizer, Frequencies(counts, csr_array((size, size), dtype=np.int64))).save(job.folder)
        how = "not downloaded, and Zipf counts stand in for it"
    return [
        f"The {job.title} was {how}. So the cards' rows differ from the real ones, a config's name does too if the "
        "whole text gives another vocabulary size, and with --word-pairs each counts.safetensors will be larger."
    ]
