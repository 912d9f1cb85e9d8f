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
from prelingual.names import Name, parse_name
from prelingual.seeds import stream

NAME, VERSION = "text", "1.0.0"
RULE = "Natural text, tokenised with its reference and cut into rows that run on from one paragraph to the next."
VALIDATION_SHARE = 0.05
MIN_ROWS = 200


@dataclass(frozen=True)
class TextName:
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
        settings = "".join(f",{key}={value}" for key, value in {"column": self.column, **self.keys}.items())
        return f"{TEXT}{self.source}{f':{self.config}' if self.config else ''}{settings}"

    def shape(self, reference_size: int | None, defaults: Mapping[str, int]) -> Shape:
        """A text too small to fill `vocab_size` leaves the model's last embedding rows unused."""
        vocabulary = {"vocab_size": reference_size} if reference_size else {}
        return Shape(**{**defaults, **vocabulary, **self.keys})


class TextCorpus(Corpus):
    """The ids lie in a temporary file. The end of the text is the validation split."""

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
        """With no reference it makes its own, around `tokenizer` if there is one.

        Wherever the text has the passages `without`, they are left out.
        """
        shape = name.shape(reference.vocab_size if reference else None, defaults or {})
        require(
            not reference or reference.vocab_size <= shape.vocab_size,
            f"vocab_size={shape.vocab_size} is fewer than the reference's tokens, and a text cannot leave any out.",
        )
        tokens = tokens or PAPER_TOKENS
        limit = tokens + VALIDATION_ROWS * shape.max_length
        note(f"Tokenising {name.source}")
        spool = CachedText(
            read_texts(name.source, name.config, [name.column]), limit, name.source
        )  # a word is a token or more
        self.reference = reference or (
            count_reference(spool.replay, tokenizer) if tokenizer else learn_reference(spool.replay, shape.vocab_size)
        )
        tokenizer = self.reference.tokenizer
        self._ids = whole = _on_disk((encode_texts(tokenizer, batch).ids for batch in spool.replay()), limit)
        if without:
            self._ids = _on_disk(leave_out(whole, encode_texts(tokenizer, without).ids), limit)
        if left_out := len(whole) - len(self._ids):
            note(f"Leaving out {left_out:,} of its tokens, since lm scores them.")

        offsets = offsets_of(shape.lengths(stream(0, "text rows"), len(self._ids) // shape.min_length))
        offsets = offsets[offsets <= len(self._ids)]
        rows = len(offsets) - 1
        require(rows >= MIN_ROWS, f"{name.source} fills {rows} rows, and a corpus needs at least {MIN_ROWS}.")
        split = rows - min(VALIDATION_ROWS, int(rows * VALIDATION_SHARE))
        train = min(split, int(np.searchsorted(offsets, tokens)))
        if train < split:
            note(f"Training on its first {offsets[train]:,} tokens. A larger --tokens takes more.")
        self._offsets = {"train": offsets[: train + 1], "validation": offsets[split:]}
        self._block_rows = BLOCK_TOKENS // shape.max_length
        self.recipe = {
            "name": NAME,
            "config": "default",
            "version": VERSION,
            "parameters": asdict(shape),
            "tokens": int(offsets[train]),
            "text": spool.identity,
            "reference": self.reference.digest,
            **({"without": digest(list(without))} if left_out else {}),
        }

    def about(self) -> dict[str, str]:
        return {"rule": RULE, "differences": "", "origin": "", "frequencies": "text"}

    def block_sizes(self, split: str) -> list[int]:
        return even_blocks(len(self._offsets[split]) - 1, self._block_rows)

    def block(self, split: str, index: int) -> Rows:
        offsets = self._offsets[split][index * self._block_rows :][: self._block_rows + 1]
        return Rows(np.array(self._ids[offsets[0] : offsets[-1]]), offsets - offsets[0])


def _on_disk(chunks: Iterable[np.ndarray], limit: int) -> np.ndarray:
    """The first `limit` ids, in a temporary file."""
    with TemporaryFile() as file:
        for chunk in chunks:
            file.write(chunk.tobytes())
            if file.tell() >= 4 * limit:
                break
        file.flush()
        return np.memmap(file, np.int32, "r")[:limit] if file.tell() else np.empty(0, np.int32)
