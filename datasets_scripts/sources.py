"""From the LANG that a user types to a corpus."""

from collections.abc import Mapping
from pathlib import Path

from prelingual.datasets_scripts.built import REFERENCE, BuiltCorpus
from prelingual.datasets_scripts.corpus import Corpus, DrawnCorpus
from prelingual.datasets_scripts.downloads import download_config
from prelingual.datasets_scripts.hub import HubDataset
from prelingual.datasets_scripts.languages import LANGUAGES
from prelingual.datasets_scripts.names import parse_name
from prelingual.datasets_scripts.natural import PREFIX, TextCorpus, TextName
from prelingual.datasets_scripts.reference import Reference
from prelingual.errors import require


def open_corpus(
    text: str,
    *,
    reference: Reference | None = None,
    tokens: int | None = None,
    seed: int = 0,
    defaults: Mapping[str, int] | None = None,
) -> Corpus:
    """A built-in language or a text, with these settings; or a built or published one, whose rows are fixed."""
    if text.startswith(PREFIX):
        return TextCorpus(TextName.parse(text), reference=reference, tokens=tokens, defaults=defaults)
    name = parse_name(text)
    if not is_built(text):
        require("/" not in name.base, f"The language {name.base} is not a folder. Build it with `prelingual build`.")
        return DrawnCorpus(name, reference=reference, tokens=tokens, seed=seed, defaults=defaults)
    fixed = [*name.settings, *(["--tokens"] if tokens else [])]
    require(not fixed, f"{name.base} is already built, so {', '.join(fixed)} cannot change it.")
    if Path(name.base).is_dir():
        corpus = BuiltCorpus(Path(name.base), name.config)
    else:
        download = download_config(HubDataset(name.base, name.config))
        corpus = BuiltCorpus(download.folder, download.config)
        corpus.published = download.name
    require(
        reference is None or reference.digest == corpus.recipe["reference"],
        f"{name.base} was not built with this reference. Leave --reference out, or build it again with it.",
    )
    return corpus


def is_built(text: str) -> bool:
    """A built-in name wins over a folder of that name; `./NAME` asks for the folder."""
    base = parse_name(text).base
    if not base or base in LANGUAGES or text.startswith(PREFIX):
        return False
    return Path(base).is_dir() or bool(HubDataset.parse(base))


def open_reference(folder: Path | None) -> Reference | None:
    """From its own folder, or from a published language, as ORG/NAME[:CONFIG]."""
    if folder and not folder.exists() and (source := HubDataset.parse(str(folder))):
        download = download_config(source, f"{REFERENCE}/*")
        require((download.folder / download.config / REFERENCE).is_dir(), f"{source} was built with no reference.")
        folder = download.folder / download.config / REFERENCE
    return Reference.load(folder) if folder else None
