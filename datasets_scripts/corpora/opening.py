"""From the LANG that a user types to a corpus."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tokenizers import Tokenizer

from prelingual.datasets_scripts.config import PAPER_TOKENS
from prelingual.datasets_scripts.corpora.built import REFERENCE, BuiltCorpus, download_config
from prelingual.datasets_scripts.corpora.controls import Control
from prelingual.datasets_scripts.corpora.corpus import Corpus, DrawnCorpus
from prelingual.datasets_scripts.corpora.language_spec import TEXT, Part, split_parts
from prelingual.datasets_scripts.corpora.mixtures import Mixture
from prelingual.datasets_scripts.corpora.natural_text import TextCorpus, TextName
from prelingual.datasets_scripts.languages import LANGUAGES
from prelingual.datasets_scripts.languages.user import SUFFIX
from prelingual.datasets_scripts.readers.hub import HubDataset
from prelingual.datasets_scripts.tokenization.reference import Reference
from prelingual.errors import require
from prelingual.names import Name, parse_name
from prelingual.runs import read_run
from prelingual.seeds import part_seed


def open_corpus(
    text: str,
    *,
    reference: Reference | None = None,
    tokens: int | None = None,
    seed: int = 0,
    defaults: Mapping[str, int] | None = None,
    tokenizer: Tokenizer | None = None,
    without: Sequence[str] = (),
) -> Corpus:
    """`tokenizer` is for a text with no reference, and `without` are passages that a text leaves out."""

    def open_part(part: Part, reference: Reference | None, tokens: int | None, seed: int) -> Corpus:
        corpus: Corpus
        if part.is_text:
            name = TextName.parse(part.language)
            corpus = TextCorpus(
                name, reference=reference, tokens=tokens, defaults=defaults, tokenizer=tokenizer, without=without
            )
        elif is_built(part.language):
            corpus = _open_built(parse_name(part.language), reference, tokens)
        else:
            corpus = DrawnCorpus(
                drawn_name(part.language), reference=reference, tokens=tokens, seed=seed, defaults=defaults
            )
        require(not (part.control and "control" in corpus.recipe), f"{part.language} is a control already.")
        return Control(corpus, part.control) if part.control else corpus

    parts = split_parts(text)
    if len(parts) == 1:
        return open_part(parts[0], reference, tokens, seed)
    opened, tokens = dict[int, Corpus](), tokens or PAPER_TOKENS
    # One reference serves all the parts, so those that bring or make one come first.
    for number, part in sorted(
        enumerate(parts), key=lambda each: (not is_built(each[1].language), not each[1].is_text)
    ):
        opened[number] = open_part(
            part, reference, None if is_built(part.language) else tokens, part_seed(seed, number)
        )
        reference = reference or opened[number].reference
    return Mixture([opened[number] for number in sorted(opened)], [part.weight for part in parts], tokens, seed)


def drawn_name(text: str) -> Name:
    name = parse_name(text)
    require(
        "/" not in name.base or is_file(text),
        f"The language {name.base} is not a folder. Build it with `prelingual build`.",
    )
    return name


def is_drawn(part: Part) -> bool:
    """Whether it has as many rows as are asked for."""
    return not (part.is_text or is_built(part.language))


def require_drawn(text: str) -> None:
    require(any(map(is_drawn, split_parts(text))), f"The rows of {text} are fixed, so --fresh cannot draw more.")


def is_file(text: str) -> bool:
    """Whether it is the user's own language."""
    return parse_name(text).base.lower().endswith(SUFFIX) and not text.startswith(TEXT)


def language_files(text: str) -> list[str]:
    """For each part in turn, the user's file, or nothing."""
    return [parse_name(part.language).base * is_file(part.language) for part in split_parts(text)]


def _open_built(name: Name, reference: Reference | None, tokens: int | None) -> BuiltCorpus:
    fixed = [*name.settings, *(["--tokens"] if tokens else [])]
    require(not fixed, f"{name.base} is already built, so {', '.join(fixed)} cannot change it.")
    folder = Path(name.base)
    if not name.config and (read_run(folder) or {}).get("stage") == "build":  # one config's own folder
        corpus = BuiltCorpus(folder.resolve().parent, folder.resolve().name)
    elif folder.is_dir():
        corpus = BuiltCorpus(folder, name.config)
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
    if not base or base in LANGUAGES or text.startswith(TEXT):
        return False
    return Path(base).is_dir() or bool(HubDataset.parse(base) and not is_file(text))


def open_reference(folder: Path | None) -> Reference | None:
    """From its own folder, or from a published language, as ORG/NAME[:CONFIG]."""
    if folder and not folder.exists() and (source := HubDataset.parse(str(folder))):
        download = download_config(source, f"{REFERENCE}/*")
        require((download.folder / download.config / REFERENCE).is_dir(), f"{source} was built with no reference.")
        folder = download.folder / download.config / REFERENCE
    return Reference.load(folder) if folder else None
