"""An arm's stages of pre-training, as its table in a study file gives them."""

from pathlib import Path

from prelingual.datasets_scripts.languages import LANGUAGES
from prelingual.datasets_scripts.names import parse_name
from prelingual.datasets_scripts.parts import TEXT, join_parts, split_parts
from prelingual.errors import require
from prelingual.runs import Json
from prelingual.studies import keys
from prelingual.studies.toml_files import beside, check_table, within

MAX_STAGES = 32


def read_stages(arm: Json, shared: Json, home: Path) -> list[Json]:
    """Each has a `language` and the flags of `pretrain`, or a `task` and those of `finetune`."""
    require(not ("language" in arm and "stages" in arm), "An arm has a language or stages, not both.")
    listed = arm.get("stages", [{"language": arm["language"]}] if "language" in arm else [])
    require(listed or "pretrain" not in arm, "Only an arm with a language has pretrain settings.")
    require(len(listed) <= MAX_STAGES, f"An arm has at most {MAX_STAGES} stages.")
    stages = []
    for number, stage in enumerate(listed, 1):
        with within(f"stage {number}"):
            require(("language" in stage) != ("task" in stage), "A stage has one of language and task.")
            check_table(stage, keys.LANGUAGE_STAGE if "language" in stage else keys.TASK_STAGE)
        if "language" in stage:
            stage = {**shared, **arm.get("pretrain", {}), **stage, "language": _located(stage["language"], home)}
        stages.append({**stage, "reference": str(home / stage["reference"])} if "reference" in stage else stage)
    return stages


def controlled(stages: list[Json], control: str) -> list[Json]:
    """With each language's matched control in its place."""
    require(any("language" in stage for stage in stages), "Only an arm with a language has matched controls.")

    def replaced(language: str) -> str:
        return join_parts([part._replace(control=control) for part in split_parts(language)])

    return [{**stage, "language": replaced(stage["language"])} if "language" in stage else stage for stage in stages]


def _located(language: str, home: Path) -> str:
    def moved(text: str) -> str:
        if text.startswith(TEXT):
            return TEXT + beside(text.removeprefix(TEXT), home)
        return text if parse_name(text).base in LANGUAGES else beside(text, home)

    return join_parts([part._replace(language=moved(part.language)) for part in split_parts(language, home)])
