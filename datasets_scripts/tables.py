"""The one reader of the user's tables, in any format. It never drops or merges a row in silence."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from prelingual.datasets_scripts.columns import Columns, Table, pick
from prelingual.datasets_scripts.separated import find_header, read_separated
from prelingual.errors import InputError, first_line, require
from prelingual.files import open_text

TABLE_SUFFIXES = (".tsv", ".csv", ".jsonl", ".json", ".parquet")
JSON_ROWS_FOR_HEADER = 1000


def read_table(path: Path, columns: Columns) -> Table:
    if suffix_of(path) == ".parquet":
        with _parquet(path) as file:
            yield from read_arrow(
                path, file.schema_arrow, lambda names: file.iter_batches(4096, columns=names), columns
            )
    elif suffix_of(path) in (".jsonl", ".json"):
        for place, row in _json_rows(path):
            yield place, pick(list(row.values()), columns.find(place, list(row)))
    else:
        yield from read_separated(path, columns)


def column_names(path: Path, likely: Columns) -> list[str]:
    if suffix_of(path) == ".parquet":
        with _parquet(path) as file:
            return file.schema_arrow.names
    if suffix_of(path) in (".jsonl", ".json"):
        return list({name: None for _, row in islice(_json_rows(path), JSON_ROWS_FOR_HEADER) for name in row})
    return find_header(path, likely).names


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_arrow(source: object, schema: Any, batches: Callable[[list[str]], Iterable[Any]], columns: Columns) -> Table:
    """Parquet, or a Hub dataset. A class that `datasets` stored by number comes back by name, since orders differ."""
    names = pick(schema.names, columns.find(source, schema.names))
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    classes = {
        name: {-1: None, **dict(enumerate(features[name]["names"]))}
        for name in names
        if "names" in features.get(name, {})
    }
    rows = (row for batch in batches(sorted({*filter(None, names)})) for row in batch.to_pylist())
    for number, row in enumerate(rows, 1):
        row |= {name: known.get(row[name], row[name]) for name, known in classes.items()}
        yield f"{source}, row {number}", [row.get(name) for name in names]


@contextmanager
def _parquet(path: Path) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        yield pq.ParquetFile(path)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path}: {first_line(error)}") from None


def _json_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """An object to a line, or one list of them."""
    with open_text(path) as file:
        is_list = file.read(100).lstrip().startswith("[")
        file.seek(0)
        rows: Iterator[tuple[int, Any]] = enumerate(parse_json(path, file.read()) if is_list else file, 1)
        for number, row in rows:
            place = f"{path}, {'row' if is_list else 'line'} {number}"
            if is_list or row.strip():
                row = row if is_list else parse_json(place, row)
                require(isinstance(row, dict), f"{place}: each row must be a JSON object.")
                yield place, row


def parse_json(place: object, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}: not valid JSON ({error}).") from None
