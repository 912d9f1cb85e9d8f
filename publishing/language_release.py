"""Publishing artificial languages without training anything: those of a study, or the whole suite."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
lazy from scipy.sparse import csr_array

from prelingual.datasets_scripts.config import ReferenceConfig
from prelingual.datasets_scripts.corpora.language_spec import split_parts
from prelingual.datasets_scripts.corpora.opening import is_built, language_files, open_reference
from prelingual.datasets_scripts.languages import LANGUAGES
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

SUITE = "suite"
SUITE_REFERENCE = "chiang-lee"
"""The suite has the reference of this study, so that the two publish the same rows under the same names."""
SAMPLE_WORDS = 1_000_000  # enough to reach the paper's vocabulary size, on which the configs' names depend


def languages_release(publisher: Publisher) -> Release:
    """Plan the study, make the references that its languages need, and prepare a dataset for each language."""
    name = publisher.config.folder
    generated = GeneratedDatasets(publisher)
    require(
        name.is_file() or str(name) in BUILT_IN,
        f"{name} is not a folder, a study file, {SUITE} or a built-in study ({', '.join(BUILT_IN)}).",
    )
    plan = _plan(publisher, str(name))
    jobs = [job for job in plan.jobs if _generates_language(job, plan.out)]
    require(jobs, f"{name} uses no artificial language to publish.")
    references = {need.folder: need for job in jobs for need in job.needs if need.stage == "references"}
    caveats = _make_references(publisher, references.values())
    for job in jobs:
        config = PretrainConfig(**job.flags)
        reference = Path(config.reference) if config.reference else None
        recipe = resolve_pretraining(config, job.start).open_corpus(open_reference(reference)).recipe
        generated.add(
            language_name(recipe, language_files(config.language)), recipe["seed"], recipe["tokens"], reference
        )
    repositories = generated.repositories()
    require(repositories, f"Every language of {name} reveals word pairs of a text. Pass --word-pairs to publish them.")
    return Release(repositories, publisher.name, caveats)


def suite_release(publisher: Publisher) -> Release:
    """Prepare a dataset for each built-in language, with all its configs."""
    reference, caveats = publisher.config.reference, []
    if not reference:
        planned = _plan(publisher, SUITE_REFERENCE).reference
        assert planned
        reference, caveats = Path(planned.location), _make_references(publisher, planned.jobs)
    generated = GeneratedDatasets(publisher)
    for name, language in LANGUAGES.items():
        for config in language.configs:
            generated.add(f"{name}:{config}", tokens=publisher.config.tokens, reference=reference)
    return Release(generated.repositories(), publisher.name, caveats)


def _plan(publisher: Publisher, study: str) -> Plan:
    out = publisher.scratch / "study"
    plan = Plan(read_study_file(study), out, DataSources(publisher.config.data, ()), fetch=False, read_tasks=False)
    (out / LOGS).mkdir(parents=True)
    return plan


def _make_references(publisher: Publisher, jobs: Iterable[Job]) -> list[str]:
    """Make the references, or for a dry run stand-ins for them. Returns the caveats to show the user."""
    if publisher.config.dry_run:
        return [caveat for job in jobs for caveat in _approximate_reference(job)]
    for job in jobs:
        prepare(job)
    return []


def _generates_language(job: Job, study_folder: Path) -> bool:
    """Return whether a job pre-trains on rows that are generated on the fly.

    That leaves out a scratch model, which has no steps, and built corpora, such as the texts that the study tokenises.
    """
    if job.stage != "pretrain" or job.flags.get("steps") == 0:
        return False
    parts = split_parts(job.flags["language"])
    return not any(is_built(part.language) or Path(part.language).is_relative_to(study_folder) for part in parts)


def _approximate_reference(job: Job) -> list[str]:
    """Make a quick stand-in for a reference, for a dry run. Returns the caveats to show the user.

    For a local text, it is learned from the start of the text. For a text on the Hub, it has made-up words with Zipf
    counts, so that nothing is downloaded.
    """
    config = ReferenceConfig(**job.flags, out=job.folder)
    is_local = bool(corpus_files(config.corpus)) if config.corpus else text_task(config.task_config).is_local
    if is_local:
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
        f"The {job.title} was {how}. So the sample rows in the cards differ from the real ones. A config's name will "
        "differ too if the whole text gives another vocabulary size. With --word-pairs, each counts.safetensors will "
        "be larger than shown."
    ]
