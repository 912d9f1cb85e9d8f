"""A study's probes: one for each pre-trained model of the arms that it names."""

from dataclasses import asdict
from pathlib import Path

from prelingual.datasets_scripts.readers.texts import read_passages
from prelingual.datasets_scripts.tokenization.special_tokens import POSITIONS
from prelingual.digests import digest
from prelingual.errors import require
from prelingual.evaluation.config import ProbeConfig
from prelingual.modeling.objectives import MASKED
from prelingual.studies.planning.folders import folder_for
from prelingual.studies.planning.inputs import PlannedData, PlannedModel
from prelingual.studies.planning.jobs import Job
from prelingual.studies.spec.data_sources import DataSources, folder_in
from prelingual.studies.spec.study_file import StudyFile

ModelsByArm = dict[str, dict[int | None, PlannedModel]]


def plan_probes(
    design: StudyFile, models: ModelsByArm, reference: PlannedData | None, sources: DataSources, out: Path, fetch: bool
) -> dict[str, list[Job]]:
    if design.probe is None:
        return {}
    flags = dict(design.probe)
    arms = flags.pop("arms", [arm.name for arm in design.arms if arm.stages])
    flags["data"] = data = sources.find("squad", flags.get("data"))
    if data and data == sources.data:  # its other files are no passages
        flags["data"] = data = folder_in(data, "squad", "squad")
    config, local = ProbeConfig(**flags, model="", out=out), data and data.exists()
    passages = digest(list(read_passages(data, config.column))) if local or fetch else None
    chosen = {
        name: value
        for name, value in asdict(config).items()
        if name in ("passages", "min_length", "max_length", "window", "column")
    }
    identity = {**chosen, "text": passages if local else str(data)}
    tokens = config.passages * 4 * config.window * (config.max_length or POSITIONS)

    def job(arm: str, seed: int | None, model: PlannedModel) -> Job:
        require(
            model.description.objective is MASKED and not (model.jobs and model.jobs[-1].stage == "taught"),
            f"{arm} predicts no masked tokens.",
        )
        used = reference if model.has_ranked_ids else None
        # Before version 0.4 the default read untrained positions, so a probe stored under that name must not count.
        own_length = {"max_length": "pre-trained"} if model.has_ranked_ids and not config.max_length else {}
        folder = folder_for(
            out,
            "probe",
            Path(model.location).name.rpartition("-")[0],
            {**identity, **own_length, "model": model.identity, "reference": used and used.identity},
        )
        work = model.jobs[-1].work if model.jobs else None
        return Job(
            "probe",
            f"probe {arm}" if seed is None else f"probe {arm}, seed {seed}",
            folder,
            {**flags, "model": model.location, "reference": used and used.location},
            (*model.jobs, *(used.jobs if used else ())),
            work=work and work.reading(tokens),
        )

    return {arm: [job(arm, seed, model) for seed, model in models[arm].items()] for arm in arms}
