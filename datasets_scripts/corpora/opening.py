"""Open the corpus that a LANG argument names, and the reference that `--reference` names."""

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
    """Open a LANG: a built-in language, a user's file, a built dataset, natural text, or a mixture of those.

    `tokens` is the size of the training split, and `defaults` holds a preset's vocabulary size and row lengths. Two
    arguments apply only to natural text: `tokenizer` is used if there is no reference, and the passages in `without`
    are left out.
    """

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
    tokens = tokens or PAPER_TOKENS
    opened: dict[int, Corpus] = {}
    # All the parts share one reference. A built part brings one and a text makes one, so open those first.
    order = sorted(
        range(len(parts)), key=lambda number: (not is_built(parts[number].language), not parts[number].is_text)
    )
    for number in order:
        part_tokens = None if is_built(parts[number].language) else tokens
        opened[number] = open_part(parts[number], reference, part_tokens, part_seed(seed, number))
        reference = reference or opened[number].reference
    return Mixture([opened[number] for number in sorted(opened)], [part.weight for part in parts], tokens, seed)


def open_reference(folder: Path | None) -> Reference | None:
    """Load a reference from its folder, or download that of a published dataset named ORG/NAME[:CONFIG]."""
    if folder and not folder.exists() and (source := HubDataset.parse(str(folder))):
        download = download_config(source, f"{REFERENCE}/*")
        require((download.folder / download.config / REFERENCE).is_dir(), f"{source} was built with no reference.")
        folder = download.folder / download.config / REFERENCE
    return Reference.load(folder) if folder else None


def is_built(text: str) -> bool:
    """Whether a language name refers to a built dataset, in a folder or on the Hub.

    A built-in language takes precedence over a folder of the same name. `./NAME` refers to the folder.
    """
    base = parse_name(text).base
    if not base or base in LANGUAGES or text.startswith(TEXT):
        return False
    return Path(base).is_dir() or bool(HubDataset.parse(base) and not is_file(text))


def is_file(text: str) -> bool:
    """Whether a language name refers to the user's own `.py` file."""
    return parse_name(text).base.lower().endswith(SUFFIX) and not text.startswith(TEXT)


def is_drawn(part: Part) -> bool:
    """Whether this part is generated on demand, and so can supply any number of rows."""
    return not (part.is_text or is_built(part.language))


def require_drawn(text: str) -> None:
    """Check that at least one part of a LANG is generated on demand, as `--fresh` needs."""
    require(any(map(is_drawn, split_parts(text))), f"The rows of {text} are fixed, so --fresh cannot draw more.")


def drawn_name(text: str) -> Name:
    """Parse the name of a generated language. Any path other than a `.py` file is reported as a missing folder."""
    name = parse_name(text)
    require(
        "/" not in name.base or is_file(text),
        f"The language {name.base} is not a folder. Build it with `prelingual build`.",
    )
    return name


def language_files(text: str) -> list[str]:
    """List the path of the user's `.py` file for each part of a LANG, with "" for a part that is not one."""
    return [parse_name(part.language).base if is_file(part.language) else "" for part in split_parts(text)]


def _open_built(name: Name, reference: Reference | None, tokens: int | None) -> BuiltCorpus:
    overrides = list(name.settings)
    if tokens:
        overrides.append("--tokens")
    require(not overrides, f"{name.base} is already built, so {', '.join(overrides)} cannot change it.")
    folder = Path(name.base)
    if not name.config and (read_run(folder) or {}).get("stage") == "build":  # the path names a config's sub-folder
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
