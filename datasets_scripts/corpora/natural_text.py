"""Natural text as a corpus: `text:PATH` or `text:HUB_ID[:CONFIG]`, tokenised and cut into rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from tempfile import TemporaryFile

import numpy as np
from tokenizers import Tokenizer

from prelingual.console import note
from prelingual.datasets_scripts.config import PAPER_TOKENS
from prelingual.datasets_scripts.corpora.contamination import leave_out
from prelingual.datasets_scripts.corpora.corpus import BLOCK_TOKENS, VALIDATION_ROWS, Corpus, even_blocks
from prelingual.datasets_scripts.corpora.language_spec import TEXT
from prelingual.datasets_scripts.languages.base import KEYS, Shape
from prelingual.datasets_scripts.readers.texts import CachedText, read_texts
from prelingual.datasets_scripts.rows import Rows, offsets_of
from prelingual.datasets_scripts.tokenization.reference import Reference, count_reference, learn_reference
from prelingual.datasets_scripts.tokenization.tokenizer import encode_texts
from prelingual.digests import digest
from prelingual.errors import require
from prelingual.names import Name, format_name, parse_name
from prelingual.seeds import stream

NAME = "text"
VERSION = "1.0.0"
RULE = (
    "Natural text, tokenised with its reference and cut into rows. A row may continue from one paragraph into the next."
)
VALIDATION_SHARE = 0.05
MIN_ROWS = 200


@dataclass(frozen=True)
class TextName:
    """A parsed `text:SOURCE[:CONFIG][,key=value...]`. `keys` holds the vocabulary size and row lengths that it sets."""

    source: str
    config: str | None
    column: str
    keys: dict[str, int]

    @classmethod
    def parse(cls, text: str) -> TextName:
        source, config, settings = parse_name(text.removeprefix(TEXT))
        column = settings.pop("column", "text")
        return cls(source, config, column, Name(NAME, None, settings).integers(KEYS))

    def __str__(self) -> str:
        return format_name(TEXT + self.source, self.config, {"column": self.column, **self.keys})

    def shape(self, reference_size: int | None, defaults: Mapping[str, int]) -> Shape:
        """Resolve the vocabulary size and row lengths. The name's keys override the reference, then `defaults`.

        If the text is too small to yield `vocab_size` tokens, the model's last embedding rows go unused.
        """
        vocabulary = {"vocab_size": reference_size} if reference_size else {}
        return Shape(**{**defaults, **vocabulary, **self.keys})


class TextCorpus(Corpus):
    """A tokenised text, kept in a memory-mapped temporary file. The end of the text is the validation split."""

    reference: Reference

    def __init__(
        self,
        name: TextName,
        *,
        reference: Reference | None,
        tokens: int | None,
        defaults: Mapping[str, int] | None,
        tokenizer: Tokenizer | None = None,
        without: Sequence[str] = (),
    ) -> None:
        """Read and tokenise the text, leaving out any of the passages in `without` that it contains.

        If there is no `reference`, one is made from the text: with `tokenizer` if given, and otherwise with a newly
        trained tokenizer.
        """
        shape = name.shape(reference.vocab_size if reference else None, defaults or {})
        require(
            not reference or reference.vocab_size <= shape.vocab_size,
            f"vocab_size={shape.vocab_size} is smaller than the reference's vocabulary, and a text needs all of it.",
        )
        tokens = tokens or PAPER_TOKENS
        limit = tokens + VALIDATION_ROWS * shape.max_length
        note(f"Tokenising {name.source}")
        # Every word is at least one token, so reading `limit` words gives enough tokens.
        text = CachedText(read_texts(name.source, name.config, [name.column]), limit, name.source)
        if reference:
            self.reference = reference
        elif tokenizer:
            self.reference = count_reference(text.replay, tokenizer)
        else:
            self.reference = learn_reference(text.replay, shape.vocab_size)
        tokenizer = self.reference.tokenizer
        self._ids = all_ids = _on_disk((encode_texts(tokenizer, batch).ids for batch in text.replay()), limit)
        if without:
            self._ids = _on_disk(leave_out(all_ids, encode_texts(tokenizer, without).ids), limit)
        if left_out := len(all_ids) - len(self._ids):
            note(f"Leaving out {left_out:,} tokens of the text, because the lm task scores them.")

        offsets = offsets_of(shape.lengths(stream(0, "text rows"), len(self._ids) // shape.min_length))
        offsets = offsets[offsets <= len(self._ids)]
        rows = len(offsets) - 1
        require(rows >= MIN_ROWS, f"{name.source} fills {rows} rows, and a corpus needs at least {MIN_ROWS}.")
        validation_start = rows - min(VALIDATION_ROWS, int(rows * VALIDATION_SHARE))
        train_rows = min(validation_start, int(np.searchsorted(offsets, tokens)))
        if train_rows < validation_start:
            note(f"Training on the first {offsets[train_rows]:,} tokens of the text. Raise --tokens to use more.")
        self._offsets = {"train": offsets[: train_rows + 1], "validation": offsets[validation_start:]}
        self._block_rows = BLOCK_TOKENS // shape.max_length
        self.recipe = {
            "name": NAME,
            "config": "default",
            "version": VERSION,
            "parameters": asdict(shape),
            "tokens": int(offsets[train_rows]),
            "text": text.identity,
            "reference": self.reference.digest,
        }
        if left_out:
            self.recipe["without"] = digest(list(without))

    def about(self) -> dict[str, str]:
        return {"rule": RULE, "differences": "", "origin": "", "frequencies": "text"}

    def block_sizes(self, split: str) -> list[int]:
        return even_blocks(len(self._offsets[split]) - 1, self._block_rows)

    def block(self, split: str, index: int) -> Rows:
        offsets = self._offsets[split][index * self._block_rows :][: self._block_rows + 1]
        return Rows(np.array(self._ids[offsets[0] : offsets[-1]]), offsets - offsets[0])


def _on_disk(chunks: Iterable[np.ndarray], limit: int) -> np.ndarray:
    """Write the first `limit` ids to a temporary file, and return them as a memory-mapped array."""
    with TemporaryFile() as file:
        for chunk in chunks:
            file.write(chunk.tobytes())
            if file.tell() >= 4 * limit:
                break
        file.flush()
        return np.memmap(file, np.int32, "r")[:limit] if file.tell() else np.empty(0, np.int32)
