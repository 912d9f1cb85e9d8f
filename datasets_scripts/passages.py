"""Passages for the probe: SQuAD's, or any text."""

from collections.abc import Iterator
from pathlib import Path

from prelingual.datasets_scripts.columns import Columns
from prelingual.datasets_scripts.hub import HubDataset
from prelingual.datasets_scripts.origins import find_on_hub, spellings
from prelingual.datasets_scripts.tables import parse_json, suffix_of
from prelingual.datasets_scripts.texts import corpus_files, file_texts
from prelingual.errors import InputError
from prelingual.files import open_text

SQUAD = HubDataset("rajpurkar/squad")


def read_passages(data: Path | None, column: str | None) -> Iterator[str]:
    """Each once: SQuAD's rows repeat a passage for every question."""
    seen = set()
    for passage in _passages(data, Columns([(column,) if column else ("context", "text")])):
        if (passage := passage.strip()) and passage not in seen:
            seen.add(passage)
            yield passage


def _passages(data: Path | None, columns: Columns) -> Iterator[str]:
    if data and data.exists():
        for file in corpus_files(str(data / "squad" if (data / "squad").is_dir() else data)):
            yield from _squad(file) if _is_squad(file) else file_texts(file, columns)
        return
    source = HubDataset.parse(str(data)) if data else SQUAD
    if source is None:
        raise InputError(f"--data {data} does not exist.")
    origin = find_on_hub(source, [*spellings("validation"), "train"], "Or pass --data with SQuAD's JSON, or any text.")
    if origin is None:
        raise InputError(f"{source} has neither a validation nor a train split.")
    yield from (text or "" for _, [text] in origin.read(columns))


def _is_squad(file: Path) -> bool:
    if suffix_of(file) != ".json":
        return False
    with open_text(file) as text:
        return '"paragraphs"' in text.read(10_000)


def _squad(file: Path) -> list[str]:
    with open_text(file) as text:
        document = parse_json(file, text.read())
    try:
        return [str(paragraph["context"]) for article in document["data"] for paragraph in article["paragraphs"]]
    except KeyError, TypeError:
        raise InputError(f"{file} is not laid out as SQuAD is: data, paragraphs, context.") from None
