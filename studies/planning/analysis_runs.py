"""Plan a study's runs of `probe` and `analyze`: one for each pre-trained model of the arms that they name."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path

from prelingual.datasets_scripts.readers.texts import read_passages
from prelingual.datasets_scripts.tokenization.special_tokens import POSITIONS
from prelingual.digests import digest
from prelingual.errors import require
from prelingual.evaluation.config import AnalyzeConfig, ProbeConfig
from prelingual.modeling.objectives import MASKED
from prelingual.runs import Json
from prelingual.studies.planning.folders import folder_for, name_without_digest
from prelingual.studies.planning.inputs import ModelsBySeed, PlannedData, PlannedModel, model_with_seed
from prelingual.studies.planning.jobs import Job
from prelingual.studies.spec.data_sources import DataSources, require_subfolder
from prelingual.studies.spec.study_file import Arm, StudyFile

PROBE_IDENTITY = ("passages", "min_length", "max_length", "window", "column")
NOT_IN_ANALYSIS_IDENTITY = ("model", "against", "data", "reference", "out", "overwrite")


@dataclass(frozen=True)
class AnalysisPlanner:
    study_file: StudyFile
    reference: PlannedData | None
    sources: DataSources
    out: Path
    fetch: bool

    def probes(self, models: dict[str, ModelsBySeed]) -> dict[str, list[Job]]:
        """Return the jobs of `probe`, by arm."""
        if self.study_file.probe is None:
            return {}
        flags = dict(self.study_file.probe)
        arms = self._arms(flags.pop("arms", None))
        flags["data"], text = self._passages(flags)
        config = ProbeConfig(**flags, model="", out=self.out)
        shared_identity = {name: getattr(config, name) for name in PROBE_IDENTITY} | {"text": text}
        tokens = config.passages * 4 * config.window * (config.max_length or POSITIONS)

        def plan(arm: Arm, seed: int | None, model: PlannedModel) -> Job:
            ends_on_a_task = bool(model.jobs) and model.jobs[-1].stage == "taught"
            require(
                model.description.objective is MASKED and not ends_on_a_task,
                f"{arm.name} predicts no masked tokens, so it cannot be probed.",
            )
            identity = dict(shared_identity)
            if model.has_ranked_ids and not config.max_length:
                # Before version 0.4 the default length reached untrained positions, so those probes must not be reused.
                identity["max_length"] = "pre-trained"
            return self._job("probe", arm, seed, [model], flags, identity, tokens)

        return {arm.name: [plan(arm, seed, model) for seed, model in models[arm.name].items()] for arm in arms}

    def head_scores(
        self, models: dict[str, ModelsBySeed], find_models: Callable[[str, Arm], ModelsBySeed]
    ) -> dict[str, list[Job]]:
        """Return the jobs of `analyze`, by arm. `find_models` looks up the arm or model that `against` names."""
        if self.study_file.analyze is None:
            return {}
        table = dict(self.study_file.analyze)
        arms = self._arms(table.pop("arms", None))
        config = AnalyzeConfig(**table, model="", out=self.out)
        settings = {
            each.name: getattr(config, each.name)
            for each in fields(config)
            if each.name not in NOT_IN_ANALYSIS_IDENTITY
        }

        def plan(arm: Arm, seed: int | None, model: PlannedModel) -> Job:
            flags, identity, compared = dict(table), dict(settings), [model]
            if config.against:
                other = model_with_seed(find_models(config.against, arm), seed)
                compared.append(other)
                flags["against"], identity["against"] = other.location, other.identity
                if config.data or not (model.has_ranked_ids and other.has_ranked_ids):
                    flags["data"], identity["text"] = self._passages(table)
            return self._job("analyze", arm, seed, compared, flags, identity, 3 * config.tokens)

        return {arm.name: [plan(arm, seed, model) for seed, model in models[arm.name].items()] for arm in arms}

    def _arms(self, names: list[str] | None) -> list[Arm]:
        """By default, the arms that the study pre-trains."""
        return [arm for arm in self.study_file.arms if (arm.stages if names is None else arm.name in names)]

    def _passages(self, flags: Json) -> tuple[Path | None, str]:
        """Find the passages of natural text, and return their path and what identifies them."""
        data = self.sources.find("squad", flags.get("data"))
        if data and data == self.sources.data:  # the other files in --data are not passages
            data = require_subfolder(data, "squad", "squad")
        if data and data.exists():
            return data, digest(list(read_passages(data, flags.get("column"))))
        if self.fetch:  # download and check the passages now, before any job starts
            list(read_passages(data, flags.get("column")))
        return data, str(data)

    def _job(
        self,
        stage: str,
        arm: Arm,
        seed: int | None,
        models: list[PlannedModel],
        flags: Json,
        identity: Json,
        tokens: int,
    ) -> Job:
        """Plan a job on the first of `models`, which runs so many tokens through them."""
        model = models[0]
        reads_text = "text" in identity and any(each.has_ranked_ids for each in models)
        reference = self.reference if reads_text else None
        identity = {**identity, "model": model.identity, "reference": reference.identity if reference else None}
        work = model.jobs[-1].work if model.jobs else None
        return Job(
            stage,
            f"{stage} {arm.name}" if seed is None else f"{stage} {arm.name}, seed {seed}",
            folder_for(self.out, stage, name_without_digest(model.location), identity),
            {**flags, "model": model.location, "reference": reference.location if reference else None},
            needs=(*(job for each in models for job in each.jobs), *(reference.jobs if reference else ())),
            work=work.for_inference(tokens) if work else None,
        )
