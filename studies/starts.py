"""Where each arm starts from: its reference, and the model that it pre-trains or is given."""

from dataclasses import asdict, dataclass
from pathlib import Path

from prelingual.datasets_scripts.config import ReferenceConfig
from prelingual.datasets_scripts.hub import looks_like_hub_id
from prelingual.datasets_scripts.languages import find_language
from prelingual.datasets_scripts.names import parse_name
from prelingual.datasets_scripts.reference import Reference
from prelingual.datasets_scripts.sources import is_built
from prelingual.datasets_scripts.texts import corpus_files, text_task
from prelingual.datasets_scripts.tokens import is_ours
from prelingual.digests import digest, digest_file
from prelingual.errors import require
from prelingual.files import slug
from prelingual.runs import Json
from prelingual.studies.design import Arm
from prelingual.studies.jobs import Job, Work
from prelingual.training.config import PretrainConfig
from prelingual.training.corpora import corpus_for, require_fit
from prelingual.training.presets import PRESETS
from prelingual.training.trackers import check_trackers


@dataclass(frozen=True)
class Input:
    """A reference or a model, which may be yet to be made."""

    location: str
    identity: Json
    """What decides its content, with no path in it."""
    vocab_size: int | None
    """None for a model that brings its own vocabulary, and takes no reference."""
    jobs: tuple[Job, ...] = ()
    preset: str = "paper"


def folder_for(out: Path, stage: str, title: str, identity: Json) -> Path:
    """Named by content, so that arms share what they have in common, and a changed input is never taken for done."""
    return out / stage / f"{slug(title)}-{digest(identity)[:10]}"


def stored_reference(folder: str) -> Input:
    reference = Reference.load(Path(folder))
    return Input(folder, {"digest": reference.digest}, reference.vocab_size)


def planned_reference(flags: Json, out: Path, data: Path | None) -> Input:
    config = ReferenceConfig(**flags, out=out)
    source = config.task or config.corpus or ""
    text: object = source
    if config.task:
        task = text_task(config.task)
        flags, text = {**flags, "data": data}, task.load("train", data).describe() if data else source
    elif files := corpus_files(source):
        text = [digest_file(file) for file in files]
    identity = {name: getattr(config, name) for name in ("config", "column", "tokens", "vocab_size")} | {"text": text}
    folder = folder_for(out, "references", "text", identity)
    job = Job("references", f"reference from {Path(source).name}", folder, flags)
    return Input(str(folder), identity, config.vocab_size, (job,))


def given_model(name: str, fetch: bool) -> Input:
    local = Path(name).is_dir()
    if not (local or fetch) and looks_like_hub_id(name):
        return Input(name, {"hub": name}, None)
    from prelingual.modeling.stored import open_model  # torch, which the other arms are planned without

    stored = open_model(name)
    vocab_size = stored.config.vocab_size if is_ours(stored.tokenizer) else None
    # By its folder in the cache, so that a job needs no network and every job gets the same commit.
    return Input(str(stored.folder), {"digest": stored.digest}, vocab_size, preset=stored.preset or "paper")


def pretrained_model(arm: Arm, seed: int, preset: str, reference: Input | None, out: Path) -> Input:
    """Scratch is a run of no steps, which gives it the other arms' architecture and tokenizer."""
    flags: Json = {"preset": preset, **arm.pretrain, "language": arm.language, "seed": seed}
    if arm.is_scratch:
        flags = {"preset": flags["preset"], "language": "uniform", "steps": 0}
    if "reference" in flags:
        reference = stored_reference(flags["reference"])
    config = PretrainConfig(**flags)
    check_trackers(config.track)
    recipe = PRESETS[flags["preset"]]
    if is_built(config.language):
        corpus = corpus_for(config, None)
        reference, vocab_size, rows = None, corpus.vocab_size, corpus.recipe
    else:
        vocabulary = {"vocab_size": reference.vocab_size} if reference and reference.vocab_size else {}
        language = find_language(parse_name(config.language), {**recipe.language, **vocabulary})
        require(reference or not language.needs_reference, f"{language.name} needs the study to have a reference.")
        require_fit(language.max_length)
        vocab_size = vocabulary.get("vocab_size", language.vocab_size)
        require(language.vocab_size <= vocab_size, f"vocab_size is more than the {vocab_size} tokens of the reference.")
        rows = {"name": language.name, "version": language.version, "parameters": asdict(language)}
        rows |= {"tokens": config.tokens, "reference": reference and reference.identity}
    training = asdict(recipe.pretraining.with_flags(config))
    identity = {"corpus": rows, "architecture": recipe.architecture, "training": training}
    title = "scratch" if arm.is_scratch else f"{Path(config.language).name}, seed {seed}"
    flags["reference"] = reference and reference.location
    folder = folder_for(out, "pretrain", f"{rows['name']} {seed}" if arm.language else title, identity)
    mean_length = (rows["parameters"]["min_length"] + rows["parameters"]["max_length"]) / 2 + 2
    work = Work(recipe.architecture, vocab_size, training["steps"], training["batch_size"] * mean_length)
    job = Job("pretrain", f"pretrain {title}", folder, flags, reference.jobs if reference else (), work=work)
    return Input(str(folder), identity, vocab_size, (*job.needs, job), flags["preset"])
