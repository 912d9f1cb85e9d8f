"""Reading natural text from files or from the Hub: corpora, and the passages that the probe uses."""

import gc
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from hashlib import sha256
from io import StringIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from prelingual.console import note
from prelingual.datasets_scripts.readers.hub import HubDataset, looks_like_hub_id
from prelingual.datasets_scripts.readers.splits import find_on_hub, split_aliases
from prelingual.datasets_scripts.readers.tables import (
    TABLE_SUFFIXES,
    Columns,
    parse_json,
    pick_cells,
    read_table,
    suffix_of,
)
from prelingual.datasets_scripts.readers.words import join_words, split_words, words_to_compare
from prelingual.digests import LENGTH
from prelingual.errors import InputError, require
from prelingual.files import open_text

TEXT_SUFFIXES = (".txt", ".text", ".raw", ".tokens", "")
WORDS_PER_BATCH = 500_000
MAX_LINE = 100_000  # a tokenizer takes about 150 bytes of memory for each character of the text that it is reading
SKIPPED_FILES_NAMED = 10
SQUAD = HubDataset("rajpurkar/squad")


def read_texts(corpus: str, config: str | None, columns: Sequence[str], split: str = "train") -> Iterator[str]:
    """Yield the lines of text files, or the cells in `columns` of a table. `corpus` is a path or a Hub id.

    A line or cell of more than `MAX_LINE` characters comes in several parts.
    """
    if files := _files_to_read(corpus):
        for file in files:
            yield from _file_texts(file, Columns.named(*columns))
    else:
        try:
            for batch in HubDataset(corpus, config).open(split, streaming=True).iter(1000):
                chosen = pick_cells(list(batch.values()), Columns.named(*columns).find(corpus, list(batch)))
                for cells in zip(*chosen, strict=True):
                    yield from _cell_texts(cells)
        finally:
            gc.collect()  # a half-read Parquet stream that lives until exit can abort Python: apache/arrow#45214


def corpus_files(corpus: str) -> list[Path]:
    """Return the files of a local corpus, or an empty list if the corpus is on the Hub."""
    path = Path(corpus)
    if not path.exists():
        require(looks_like_hub_id(corpus), f"The corpus {corpus} is no file or folder, and no Hub id (ORG/NAME).")
        return []
    if not path.is_dir():
        return [path]
    suffixes = (*TEXT_SUFFIXES, *TABLE_SUFFIXES)
    files = [file for file in _visible_files(path) if file.is_file() and suffix_of(file) in suffixes]
    require(files, f"{path} holds no file ending in .txt or {', '.join(TABLE_SUFFIXES)}.")
    return files


class CachedText:
    """A copy of some texts in a temporary file, so that they can be read several times but are fetched only once.

    Each line of the file is a JSON list of texts. `identity` holds their digest and word count.
    """

    def __init__(self, texts: Iterable[str], max_words: int | None, source: object) -> None:
        self.file = TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        self.words = 0
        state = sha256()
        for batch, words in _batches(texts, max_words):
            line = json.dumps(batch, ensure_ascii=False).encode(errors="replace") + b"\n"
            state.update(line)
            self.file.write(line)
            self.words += words
        require(self.words, f"{source} holds no text.")
        self.identity = {"digest": state.hexdigest()[:LENGTH], "words": self.words}

    def replay(self) -> Iterator[list[str]]:
        """Read the texts again from the start, in batches."""
        self.file.seek(0)
        return map(json.loads, self.file)


def read_passages(data: Path | None, column: str | None) -> Iterator[str]:
    """Yield the distinct passages in `data`, or in SQuAD by default. SQuAD repeats a passage for every question."""
    seen = set()
    for passage in _passages(data, Columns([(column,) if column else ("context", "text")])):
        if (passage := passage.strip()) and passage not in seen:
            seen.add(passage)
            yield passage


def _visible_files(folder: Path) -> list[Path]:
    """List the files and links in a folder and its subfolders, except hidden ones."""
    paths = (path for path in sorted(folder.rglob("*")) if path.is_symlink() or not path.is_dir())
    return [path for path in paths if "/." not in f"/{path.relative_to(folder)}"]


def _files_to_read(corpus: str) -> list[Path]:
    """Return the files of a corpus, and tell the user which other files in its folder are skipped."""
    files, folder = corpus_files(corpus), Path(corpus)
    if folder.is_dir() and (skipped := sorted(set(_visible_files(folder)) - set(files))):
        names = ", ".join(str(file.relative_to(folder)) for file in skipped[:SKIPPED_FILES_NAMED])
        if len(skipped) > SKIPPED_FILES_NAMED:
            names += f" and {len(skipped) - SKIPPED_FILES_NAMED:,} more"
        note(f"Warning: skipping {names} in {folder}. To have a text file read, end its name in .txt.")
    return files


def _file_texts(file: Path, columns: Columns) -> Iterator[str]:
    if suffix_of(file) in TABLE_SUFFIXES:
        for _, cells in read_table(file, columns):
            yield from _cell_texts(cells)
    else:
        with open_text(file) as text:
            yield from _lines(text)


def _cell_texts(cells: Iterable[object]) -> Iterator[str]:
    for text in (str(cell) for cell in cells if cell is not None):
        yield from _lines(StringIO(text.replace("\n", " "))) if len(text) > MAX_LINE else [text]


def _lines(text: IO[str]) -> Iterator[str]:
    """Yield the lines of a text. A long line is cut between words, and is never in memory as a whole."""
    rest = ""
    for part in iter(partial(text.readline, MAX_LINE), ""):
        line, rest = rest + part, ""
        if len(part) == MAX_LINE and not part[-1].isspace():
            last_word = words_to_compare(line)[-1]  # it may go on in the next part
            if len(last_word) < MAX_LINE:
                line, rest = line.removesuffix(last_word), last_word
        yield line
    if rest:
        yield rest


def _batches(texts: Iterable[str], words_left: int | None) -> Iterator[tuple[list[str], int]]:
    """Group the non-empty texts into batches, each with its word count, and stop after `words_left` words."""
    batch, batch_words = [], 0
    for text in texts:
        if words := split_words(text)[:words_left]:
            batch.append(join_words(words))
            batch_words += len(words)
            if words_left is not None:
                words_left -= len(words)
        if words_left == 0:
            break
        if batch_words >= WORDS_PER_BATCH:
            yield batch, batch_words
            batch, batch_words = [], 0
    yield batch, batch_words


def _passages(data: Path | None, columns: Columns) -> Iterator[str]:
    if data and data.exists():
        for file in _files_to_read(str(data / "squad" if (data / "squad").is_dir() else data)):
            yield from _squad_passages(file) if _is_squad(file) else _file_texts(file, columns)
        return
    source = HubDataset.parse(str(data)) if data else SQUAD
    if source is None:
        raise InputError(f"--data {data} does not exist.")
    split_source = find_on_hub(
        source, [*split_aliases("validation"), "train"], "Or pass --data with SQuAD's JSON, or any text."
    )
    if split_source is None:
        raise InputError(f"{source} has neither a validation nor a train split.")
    yield from (text or "" for _, [text] in split_source.read(columns))


def _is_squad(file: Path) -> bool:
    if suffix_of(file) != ".json":
        return False
    with open_text(file) as text:
        return '"paragraphs"' in text.read(10_000)


def _squad_passages(file: Path) -> list[str]:
    with open_text(file) as text:
        document = parse_json(file, text.read())
    try:
        return [str(paragraph["context"]) for article in document["data"] for paragraph in article["paragraphs"]]
    except KeyError, TypeError:
        raise InputError(f"{file} is not laid out as SQuAD is: data, paragraphs, context.") from None
