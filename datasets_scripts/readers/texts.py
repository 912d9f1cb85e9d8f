"""Natural text, wherever the user keeps it: files, a task's training rows, or the Hub."""

import json
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryFile

from prelingual.datasets_scripts.readers.hub import HubDataset, looks_like_hub_id
from prelingual.datasets_scripts.readers.splits import find_on_hub, spellings
from prelingual.datasets_scripts.readers.tables import TABLE_SUFFIXES, Columns, parse_json, pick, read_table, suffix_of
from prelingual.digests import LENGTH
from prelingual.errors import InputError, require
from prelingual.files import open_text

TEXT_SUFFIXES = (".txt", ".text", ".raw", ".tokens", "")


def read_texts(corpus: str, config: str | None, columns: Sequence[str], split: str = "train") -> Iterator[str]:
    if files := corpus_files(corpus):
        for file in files:
            yield from file_texts(file, Columns.named(*columns))
    else:
        for batch in HubDataset(corpus, config).open(split, streaming=True).iter(1000):
            chosen = pick(list(batch.values()), Columns.named(*columns).find(corpus, list(batch)))
            for cells in zip(*chosen, strict=True):
                yield from (str(cell) for cell in cells if cell is not None)


def corpus_files(corpus: str) -> list[Path]:
    """Empty for a corpus on the Hub."""
    path = Path(corpus)
    if not path.exists():
        require(looks_like_hub_id(corpus), f"The corpus {corpus} is no file or folder, and no Hub id (ORG/NAME).")
        return []
    if not path.is_dir():
        return [path]
    visible = [file for file in sorted(path.rglob("*")) if "/." not in f"/{file.relative_to(path)}"]
    files = [file for file in visible if file.is_file() and suffix_of(file) in (*TEXT_SUFFIXES, *TABLE_SUFFIXES)]
    require(files, f"{path} holds no file ending in .txt or {', '.join(TABLE_SUFFIXES)}.")
    return files


def file_texts(file: Path, columns: Columns) -> Iterator[str]:
    if suffix_of(file) in TABLE_SUFFIXES:
        for _, cells in read_table(file, columns):
            yield from (str(cell) for cell in cells if cell is not None)
    else:
        with open_text(file) as lines:
            yield from lines


WORDS_PER_BATCH = 500_000


class CachedText:
    """One JSON list of texts to a line."""

    def __init__(self, texts: Iterable[str], max_words: int | None, source: object) -> None:
        self.file = TemporaryFile()  # noqa: SIM115 (it lives as long as the spool)
        state, self.words = sha256(), 0
        for batch, words in _batches(texts, max_words):
            line = json.dumps(batch, ensure_ascii=False).encode(errors="replace") + b"\n"
            state.update(line)
            self.file.write(line)
            self.words += words
        require(self.words, f"{source} holds no text.")
        self.identity = {"digest": state.hexdigest()[:LENGTH], "words": self.words}

    def replay(self) -> Iterator[list[str]]:
        self.file.seek(0)
        return map(json.loads, self.file)


def _batches(texts: Iterable[str], left: int | None) -> Iterator[tuple[list[str], int]]:
    batch, held = [], 0
    for text in texts:
        if words := text.split()[:left]:
            batch.append(" ".join(words))
            held += len(words)
            left = left and left - len(words)
        if left == 0:
            break
        if held >= WORDS_PER_BATCH:
            yield batch, held
            batch, held = [], 0
    yield batch, held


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
