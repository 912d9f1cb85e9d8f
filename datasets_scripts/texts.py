"""Natural text, wherever the user keeps it: files, a task's training rows, or the Hub."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from prelingual.datasets_scripts.config import ReferenceConfig
from prelingual.datasets_scripts.hub import looks_like_hub_id, open_hub_dataset
from prelingual.datasets_scripts.tables import TABLE_SUFFIXES, find_columns, open_text, read_table, suffix_of
from prelingual.datasets_scripts.tasks import find_task
from prelingual.datasets_scripts.tasks.base import Task
from prelingual.errors import require

TEXT_SUFFIXES = (".txt", ".text", ".raw", ".tokens", "")


def read_texts(config: ReferenceConfig) -> Iterator[str]:
    if config.task:
        yield from text_task(config.task).load("train", config.data).all_texts()
    elif files := corpus_files(corpus := config.corpus or ""):
        for file in files:
            yield from _file_texts(file, config.column)
    else:
        yield from _hub_texts(corpus, config.config, config.column)


def text_task(name: str) -> Task:
    task = find_task(name)
    require(not task.symbolic, f"{task.name} holds integers, and a reference needs natural text.")
    return task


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


def _file_texts(file: Path, columns: Sequence[str]) -> Iterator[str]:
    if suffix_of(file) in TABLE_SUFFIXES:
        for _, cells in read_table(file, [(column,) for column in columns]):
            yield from (str(cell) for cell in cells if cell is not None)
    else:
        with open_text(file) as lines:
            yield from lines


def _hub_texts(corpus: str, config: str | None, columns: Sequence[str]) -> Iterator[str]:
    dataset = open_hub_dataset(corpus, config, "train", streaming=True)
    for batch in dataset.iter(1000):
        names = list(batch)
        chosen = [batch[names[index]] for index in find_columns(corpus, names, [(column,) for column in columns])]
        for cells in zip(*chosen, strict=True):
            yield from (str(cell) for cell in cells if cell is not None)
