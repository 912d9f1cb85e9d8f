"""Plan a study's runs of `prelingual probe`: one for each pre-trained model of the arms that `[probe]` names."""

from pathlib import Path

from prelingual.datasets_scripts.readers.texts import read_passages
from prelingual.datasets_scripts.tokenization.special_tokens import POSITIONS
from prelingual.digests import digest
from prelingual.errors import require
from prelingual.evaluation.config import ProbeConfig
from prelingual.modeling.objectives import MASKED
from prelingual.studies.planning.folders import folder_for, name_without_digest
from prelingual.studies.planning.inputs import ModelsBySeed, PlannedData, PlannedModel
from prelingual.studies.planning.jobs import Job
from prelingual.studies.spec.data_sources import DataSources, require_subfolder
from prelingual.studies.spec.study_file import StudyFile

IDENTITY_FLAGS = ("passages", "min_length", "max_length", "window", "column")


def plan_probes(
    study_file: StudyFile,
    models: dict[str, ModelsBySeed],
    study_reference: PlannedData | None,
    sources: DataSources,
    out: Path,
    fetch: bool,
) -> dict[str, list[Job]]:
    """Return the probe jobs by arm. By default, every arm that the study pre-trains is probed."""
    if study_file.probe is None:
        return {}
    flags = dict(study_file.probe)
    arms = flags.pop("arms", [arm.name for arm in study_file.arms if arm.stages])
    data = sources.find("squad", flags.get("data"))
    if data and data == sources.data:  # the other files in --data are not passages
        data = require_subfolder(data, "squad", "squad")
    flags["data"] = data
    config = ProbeConfig(**flags, model="", out=out)

    shared_identity = {name: getattr(config, name) for name in IDENTITY_FLAGS}
    if data and data.exists():
        shared_identity["text"] = digest(list(read_passages(data, config.column)))
    else:
        shared_identity["text"] = str(data)
        if fetch:  # download and check the passages now, before any job starts
            list(read_passages(data, config.column))
    tokens = config.passages * 4 * config.window * (config.max_length or POSITIONS)

    def plan_probe(arm: str, seed: int | None, model: PlannedModel) -> Job:
        last_job = model.jobs[-1] if model.jobs else None
        ends_on_a_task = last_job is not None and last_job.stage == "taught"
        require(
            model.description.objective is MASKED and not ends_on_a_task,
            f"{arm} predicts no masked tokens, so it cannot be probed.",
        )
        reference = study_reference if model.has_ranked_ids else None
        identity = {**shared_identity, "model": model.identity, "reference": reference.identity if reference else None}
        if model.has_ranked_ids and not config.max_length:
            # Before version 0.4 the default length reached untrained positions, so those probes must not be reused.
            identity["max_length"] = "pre-trained"
        return Job(
            "probe",
            f"probe {arm}" if seed is None else f"probe {arm}, seed {seed}",
            folder_for(out, "probe", name_without_digest(model.location), identity),
            {**flags, "model": model.location, "reference": reference.location if reference else None},
            needs=model.jobs + (reference.jobs if reference else ()),
            work=last_job.work.for_inference(tokens) if last_job and last_job.work else None,
        )

    return {arm: [plan_probe(arm, seed, model) for seed, model in models[arm].items()] for arm in arms}
