"""The inputs of a study's runs: references, corpora and models. Each is stored already, or a job will make it."""

from dataclasses import dataclass
from pathlib import Path

from prelingual.datasets_scripts.config import ReferenceConfig
from prelingual.datasets_scripts.readers.texts import corpus_files
from prelingual.datasets_scripts.tasks import text_task
from prelingual.datasets_scripts.tokenization.reference import Reference
from prelingual.datasets_scripts.tokenization.special_tokens import MAX_POSITIONS
from prelingual.digests import digest_file
from prelingual.errors import InputError
from prelingual.modeling.description import ModelDescription
from prelingual.modeling.model_files import is_on_hub
from prelingual.modeling.objectives import MASK_RATE, MASKED
from prelingual.runs import Json
from prelingual.studies.planning.folders import folder_for
from prelingual.studies.planning.jobs import Job, Work
lazy from prelingual.modeling.loading import open_model

HUB_MODEL_SIZES = frozendict(
    {
        "google-t5/t5-small": (12, 512, 32_128),
        "google-t5/t5-base": (24, 768, 32_128),
        "facebook/bart-base": (12, 768, 50_265),
    }
)
"""The layers, width and vocabulary size of some Hub models. A dry run downloads nothing, so it estimates from these."""
TYPICAL_MODEL_SIZE = (12, 768, 40_000)

type ModelsBySeed = dict[int | None, PlannedModel]
"""An arm's models by pre-training seed. A scratch arm or an unchanged external model has one, under None."""


@dataclass(frozen=True)
class PlannedData:
    """A reference or a corpus, which may not exist yet."""

    location: str
    identity: Json
    """Everything that decides its content. It contains no path."""
    vocab_size: int
    jobs: tuple[Job, ...] = ()
    """The jobs that must finish before it exists."""


@dataclass(frozen=True)
class PlannedModel:
    """A model to fine-tune or to pre-train further, which may not exist yet."""

    location: str
    identity: Json
    description: ModelDescription
    sizes: Json
    """Its number of layers and its widths, for estimates of cost."""
    jobs: tuple[Job, ...] = ()
    """The jobs that must finish before it exists. The last one saves it."""
    is_guessed: bool = False
    """Whether it is a Hub model that a dry run has not downloaded, so that nothing can be checked against it."""

    @property
    def has_ranked_ids(self) -> bool:
        """Whether its token ids are frequency ranks. If not, it has its own tokenizer and takes no reference."""
        return self.description.has_ranked_ids

    def work(self, steps: int, tokens_per_step: float, predicts_tokens: bool, mask_rate: float = MASK_RATE) -> Work:
        """Describe the work of training this model, for estimates of cost."""
        target_share = self.description.objective.target_share(mask_rate) if predicts_tokens else 0
        return Work(self.sizes, self.description.vocab_size, steps, tokens_per_step, target_share)


def model_with_seed(models: ModelsBySeed, seed: int | None) -> PlannedModel:
    """Return the model of this pre-training seed. If there is none, the first model stands for every seed."""
    return models.get(seed) or next(iter(models.values()))


def stored_reference(folder: str) -> PlannedData:
    """Describe a reference that the user has already made."""
    reference = Reference.load(Path(folder))
    return PlannedData(folder, {"digest": reference.digest}, reference.vocab_size)


def planned_reference(flags: Json, out: Path) -> PlannedData:
    """Plan the job that runs `prelingual reference` with these flags, inside the study's folder `out`."""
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
    return PlannedData(str(folder), identity, config.vocab_size, (job,))


def text_identity(corpus: str) -> list[str] | str:
    """Identify a local text by the digests of its files, and a Hub dataset by its id."""
    return [digest_file(file) for file in corpus_files(corpus)] or corpus


def external_model(name: str, fetch: bool) -> PlannedModel:
    """Resolve an arm's `model = ...` to a local folder or a Hub commit. Without `fetch`, nothing is downloaded."""
    try:
        stored = open_model(name, offline=not fetch)
    except InputError:
        if fetch or not is_on_hub(name):
            raise
        return _guess_hub_model(name)
    config = stored.config.get_text_config()
    layers = getattr(config, "num_hidden_layers", TYPICAL_MODEL_SIZE[0])
    if stored.config.is_encoder_decoder:
        layers *= 2
    # A Hub model's location includes its commit, so that jobs need no network and all get the same files.
    location = str(stored.location)
    return PlannedModel(location, {"digest": stored.digest}, stored.description, _sizes(layers, config.hidden_size))


def _guess_hub_model(name: str) -> PlannedModel:
    layers, width, vocab_size = HUB_MODEL_SIZES.get(name, TYPICAL_MODEL_SIZE)
    description = ModelDescription(
        name=name,
        architecture="unknown",
        objective=MASKED,
        vocab_size=vocab_size,
        positions=MAX_POSITIONS,
        has_ranked_ids=False,
    )
    return PlannedModel(name, {"hub": name}, description, _sizes(layers, width), is_guessed=True)


def _sizes(layers: int, width: int) -> Json:
    return {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": 4 * width}
