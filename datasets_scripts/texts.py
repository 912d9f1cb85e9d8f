"""Natural text, wherever the user keeps it: files, a task's training rows, or the Hub."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from prelingual.datasets_scripts.columns import Columns, pick
from prelingual.datasets_scripts.hub import HubDataset, looks_like_hub_id
from prelingual.datasets_scripts.tables import TABLE_SUFFIXES, read_table, suffix_of
from prelingual.errors import require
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
