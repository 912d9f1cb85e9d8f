"""A study's references, which may be stored already or be yet to be made."""

from dataclasses import dataclass
from pathlib import Path

from prelingual.datasets_scripts.config import ReferenceConfig
from prelingual.datasets_scripts.layout import MAX_POSITIONS
from prelingual.datasets_scripts.reference import Reference
from prelingual.datasets_scripts.tasks import text_task
from prelingual.datasets_scripts.texts import corpus_files
from prelingual.digests import digest_file
from prelingual.runs import Json
from prelingual.studies.folders import folder_for
from prelingual.studies.jobs import Job


@dataclass(frozen=True)
class Input:
    """A reference or a model."""

    location: str
    identity: Json
    """What decides its content, with no path in it."""
    vocab_size: int | None
    """None for a model that brings its own vocabulary, and takes no reference."""
    jobs: tuple[Job, ...] = ()
    preset: str = "paper"
    architecture: Json | None = None
    """Of a given model, for estimates."""
    kind: tuple[str, str] = ("roberta", "mlm")
    """A model's architecture and objective."""
    positions: int = MAX_POSITIONS

    @property
    def scored(self) -> float:
        """The share of a text's tokens that a model predicts."""
        return 1 if self.kind[1] == "causal" else 0.15


def stored_reference(folder: str) -> Input:
    reference = Reference.load(Path(folder))
    return Input(folder, {"digest": reference.digest}, reference.vocab_size)


def planned_reference(flags: Json, out: Path) -> Input:
    config = ReferenceConfig(**flags, out=out)
    source = config.task or config.corpus or ""
    identity = {name: getattr(config, name) for name in ("config", "column", "tokens", "vocab_size")}
    if config.task:
        task = text_task(config.task_config)
        identity["text"] = task.load("train").describe() if config.data else source
    else:
        identity["text"] = text_identity(source)
    folder = folder_for(out, "references", "text", identity)
    job = Job("references", f"reference from {Path(source).name}", folder, flags)
    return Input(str(folder), identity, config.vocab_size, (job,))


def text_identity(corpus: str) -> object:
    return [digest_file(file) for file in corpus_files(corpus)] or corpus
