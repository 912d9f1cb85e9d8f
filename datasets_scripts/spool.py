"""A text that is read once and gone over many times. A copy on disk keeps memory flat, and downloads it once."""

import json
from collections.abc import Iterable, Iterator
from hashlib import sha256
from tempfile import TemporaryFile

from prelingual.digests import LENGTH
from prelingual.errors import require

WORDS_PER_BATCH = 500_000


class Spool:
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
