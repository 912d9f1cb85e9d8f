"""Find a model's files in a local folder or the Hub's cache, and compute digests of its weights, without torch."""

import re
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import snapshot_download
from safetensors import SafetensorError, safe_open

from prelingual.datasets_scripts.readers.hub import looks_like_hub_id
from prelingual.datasets_scripts.tokenization.tokenizer import TOKENIZER_FILES
from prelingual.digests import digest, digest_file
from prelingual.errors import InputError, first_line, require, suggestion
from prelingual.files import read_json
from prelingual.names import HubModel
from prelingual.runs import RESULT, RUN, Json

ADAPTER = "adapter_model.safetensors"
ADAPTER_CONFIG = "adapter_config.json"
BASE = "base"
"""The sub-folder in which an adapter keeps its own copy of its base model, if it needs one."""
ADAPTER_LINK = "prelingual.json"
"""The file for what peft does not record: where the base model is, its digest, and the settings of the head."""
MODEL_FILES = ("config.json", "model.safetensors", *TOKENIZER_FILES)
ADAPTER_FILES = (ADAPTER, ADAPTER_CONFIG, ADAPTER_LINK)
HUB_FILES = [
    *("config.json", "model*.safetensors*", "tokenizer*.json", "vocab.json", "vocab.txt", "merges.txt"),
    *(*ADAPTER_FILES, RUN, RESULT),
]
"""The patterns of the files to download from a model's repository."""
CHECKPOINT_ENTRIES = re.compile(
    r"_.*|architectures|auto_map|(torch_)?dtype|quantization_config|transformers_version|id2label|label2id"
    r"|problem_type|attn_implementation|prelingual_(?!embedding_std).*"
)


class Location(NamedTuple):
    """The local folder with a model's files, and where on the Hub they came from, if they did."""

    folder: Path
    hub: HubModel | None = None
    """Its revision is a commit."""

    def __str__(self) -> str:
        """Return a name that `locate` resolves to exactly these files, from the cache and with no network."""
        return str(self.hub or self.folder)


def is_on_hub(name: str) -> bool:
    """Whether a model's name is to be looked for on the Hub. A deeper path into a local folder is taken for a typo."""
    model = HubModel.parse(name)
    if Path(name).is_dir() or not looks_like_hub_id(str(model._replace(subfolder=""))):
        return False
    is_subfolder = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", model.subfolder) and not Path(name.split("/")[0]).exists()
    return bool(is_subfolder) or not model.subfolder


def locate(name: str, offline: bool = False, files: list[str] = HUB_FILES) -> Location:
    """Resolve a folder or `ORG/NAME[/SUBFOLDER][@REVISION]` to a local folder, downloading these files if necessary."""
    path = Path(name)
    if path.is_dir():
        return Location(path)
    hint = suggestion(name, [str(file.parent) for file in path.parent.glob("*/config.json")])
    require(is_on_hub(name), f"The model {name} is no folder, and no Hub id (ORG/NAME[/SUBFOLDER]).{hint}")
    model = HubModel.parse(name)
    if model.subfolder:
        files = [f"{model.subfolder}/{inner}{file}" for inner in ("", f"{BASE}/") for file in files]
    try:
        snapshot = snapshot_download(
            model.repo, revision=model.revision, allow_patterns=files, local_files_only=offline
        )
    except Exception as error:  # a missing repository, revision or network each raise their own kind
        raise InputError(
            f"The model {name} is no folder, and the Hub did not give it ({first_line(error)}).{hint}"
        ) from None
    folder = Path(snapshot, model.subfolder)
    require(
        folder.is_dir(), f"{model.repo} holds no model in {model.subfolder or 'its root'}. Its card lists its models."
    )
    return Location(folder, model._replace(revision=Path(snapshot).name))  # the cache names a snapshot by its commit


def read_object(file: Path) -> Json:
    """Read one of a model's JSON files, each of which holds an object."""
    content = read_json(file)
    require(isinstance(content, dict), f"{file} is damaged: it holds no JSON object.")
    return content


def read_architecture(name: str) -> Json:
    """Read the config.json of `--model-config`, without the entries that describe a particular checkpoint or its head.

    Of a model that also reads images, only the text model is taken. Of a Hub model, only this file is downloaded.
    """
    file = Path(name)
    if file.suffix.lower() != ".json" and not file.is_file():
        file = locate(name, files=["config.json"]).folder / "config.json"
    require(file.is_file(), f"--model-config needs a config.json, and {file} does not exist.")
    entries = read_object(file)
    if isinstance(entries.get("text_config"), dict):
        entries = entries["text_config"]
    require(isinstance(entries.get("model_type"), str), f"{file} does not name a model_type.")
    return {key: value for key, value in entries.items() if not CHECKPOINT_ENTRIES.fullmatch(key)}


def read_link(folder: Path) -> Json | None:
    """Read an adapter's `prelingual.json`. Return None for a full model."""
    file = folder / ADAPTER_LINK
    if not file.is_file():
        return None
    link = read_object(file)
    for key, kind in (("hub" if "hub" in link else "base", str), ("digest", str), ("settings", dict)):
        require(isinstance(link.get(key), kind), f"{file} is damaged: it has no valid entry {key!r}.")
    return link


def require_readable_weights(folder: Path) -> None:
    """Raise an error that names a file of weights that is empty or cut short. Only the files' headers are read."""
    for file in [*sorted(folder.glob("model*.safetensors")), *folder.glob(ADAPTER)]:
        try:
            safe_open(file, "numpy")
        except (OSError, SafetensorError) as error:
            raise InputError(f"Cannot read the weights in {file}: {first_line(error)}") from None
    for file in folder.glob("model.safetensors.index.json"):
        require(isinstance(read_object(file).get("weight_map"), dict), f"{file} is damaged: it has no weight_map.")


def model_digest(folder: Path) -> str:
    """Return a digest of a model's weights. For an adapter, it covers the base model too."""
    if link := read_link(folder):
        return digest([link["digest"], digest_file(folder / ADAPTER)])
    return weights_digest(folder)


def weights_digest(folder: Path) -> str:
    return digest([digest_file(file) for file in sorted(folder.glob("model*.safetensors"))])


def find_adapter_base(name: str, folder: Path, link: Json, offline: bool = False) -> Path:
    """Find an adapter's base model, and check that its weights have not changed.

    A local base is looked for by its relative path and then by its absolute one, because the adapter may have been
    moved with its base or without it.
    """
    for file in (ADAPTER_CONFIG, ADAPTER):
        require((folder / file).is_file(), f"{name} has no {file}.")
    config = read_object(folder / ADAPTER_CONFIG)
    require(
        config.get("peft_type") == "LN_TUNING" and isinstance(config.get("base_model_name_or_path"), str),
        f"{folder / ADAPTER_CONFIG} does not describe an adapter of norms and its base model.",
    )
    if "hub" in link:
        candidates = [locate(link["hub"], offline).folder]
    else:
        candidates = [folder / link["base"], Path(config["base_model_name_or_path"])]
    for candidate in candidates:
        if weights_digest(candidate) == link["digest"]:
            return candidate
    require_readable_weights(candidates[0])
    raise InputError(
        f"{name} is an adapter for {link.get('hub', candidates[-1])}, which is missing or has other weights now."
    )
