"""A study's references, which may be stored already or be yet to be made."""

from dataclasses import dataclass
from pathlib import Path

from prelingual.datasets_scripts.config import ReferenceConfig
from prelingual.datasets_scripts.readers.hub import looks_like_hub_id
from prelingual.datasets_scripts.readers.texts import corpus_files
from prelingual.datasets_scripts.tasks import text_task
from prelingual.datasets_scripts.tokenization.reference import Reference
from prelingual.datasets_scripts.tokenization.special_tokens import MAX_POSITIONS
from prelingual.datasets_scripts.tokenization.tokenizer import has_ranked_ids
from prelingual.digests import digest_file
from prelingual.errors import InputError
from prelingual.runs import Json
from prelingual.studies.planning.folders import folder_for
from prelingual.studies.planning.jobs import Job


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


SIZES = {
    "google-t5/t5-small": (12, 512, 32_128),
    "google-t5/t5-base": (24, 768, 32_128),
    "facebook/bart-base": (12, 768, 50_265),
}
USUAL_SIZE = (12, 768, 40_000)
"""Layers, width and vocabulary, for the estimates of a dry run, which downloads nothing."""


def given_model(name: str, fetch: bool) -> Input:
    from prelingual.modeling.architectures.base import is_causal  # torch, which the other arms are planned without
    from prelingual.modeling.loading import open_model

    on_hub = not Path(name).is_dir() and looks_like_hub_id(name)
    try:
        stored = open_model(name, offline=not fetch)
    except InputError:
        if fetch or not on_hub:
            raise
        return Input(name, {"hub": name}, None, architecture=_architecture(*SIZES.get(name, USUAL_SIZE)))
    config = stored.config
    layers = getattr(config, "num_hidden_layers", USUAL_SIZE[0]) * (1 + config.is_encoder_decoder)
    return Input(
        str(stored.location),  # with its commit, so that a job needs no network and every job gets the same files
        {"digest": stored.digest},
        config.vocab_size if has_ranked_ids(stored.tokenizer) else None,
        preset=stored.preset or "paper",
        architecture=_architecture(layers, config.hidden_size, config.vocab_size),
        kind=(config.model_type.replace("_", "-"), "causal" if is_causal(config) else "mlm"),
        positions=stored.max_length,
    )


def _architecture(layers: int, width: int, vocab_size: int) -> Json:
    return {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": 4 * width, "vocab_size": vocab_size}
