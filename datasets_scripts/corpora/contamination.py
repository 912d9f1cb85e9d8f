"""Keep the passages that the `lm` task scores out of pre-training text, and detect models that have seen them.

Texts are compared by hashing windows of tokens, so a copy under another name or in another format is found too.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

from prelingual.datasets_scripts.corpora.corpus import Corpus
from prelingual.datasets_scripts.tokenization.tokenizer import encode_texts
from prelingual.errors import require
from prelingual.runs import read_run
from prelingual.seeds import stream

WINDOW = 32
"""The window length. A run of this many identical tokens in two texts counts as a copy."""
FINGERPRINT = "text-fingerprint.safetensors"
"""The file that holds a `Fingerprint`, in the folder of a model that was pre-trained on text."""
SAMPLED_BLOCKS = 400
SAMPLED_WINDOWS = 200_000
TOLERATED_SHARE = 0.01  # unrelated texts share some quotations and boilerplate
TOKENS_AT_ONCE = 2**20
MULTIPLIERS = stream(0, "windows").integers(2**64, size=WINDOW, dtype=np.uint64) | np.uint64(1)


class Fingerprint:
    """The hashes of evenly spaced windows of a corpus's training split, one for every `spacing` tokens."""

    def __init__(self, hashes: np.ndarray, spacing: int) -> None:
        self.hashes, self.spacing = hashes, spacing

    @classmethod
    def of(cls, corpus: Corpus) -> Fingerprint:
        blocks = islice(corpus.blocks("train"), SAMPLED_BLOCKS)
        hashes = np.concatenate([_hashes(block.ids, WINDOW) for block in blocks])
        step = max(1, len(hashes) // SAMPLED_WINDOWS)
        return cls(np.unique(hashes[::step]), step * WINDOW)

    @classmethod
    def load(cls, path: Path) -> Fingerprint:
        arrays = load_file(path)
        return cls(arrays["hashes"], int(arrays["spacing"][0]))

    def save(self, path: Path) -> None:
        save_file({"hashes": self.hashes, "spacing": np.array([self.spacing])}, path)

    def share_of(self, passages: Sequence[str], tokenizer: Tokenizer) -> float:
        """Estimate the fraction of the passages that occurs in the corpus. Up to `TOLERATED_SHARE` counts as 0."""
        ids = encode_texts(tokenizer, passages).ids
        share = min(1, np.isin(self.hashes, _hashes(ids)).sum() * self.spacing / max(len(ids), 1))
        return float(share) if share > TOLERATED_SHARE else 0.0


def leave_out(ids: np.ndarray, scored: np.ndarray) -> Iterator[np.ndarray]:
    """Yield `ids` in chunks, dropping every token that lies in a window which also occurs in `scored`."""
    scored_hashes = np.unique(_hashes(scored))
    for first in range(0, len(ids), TOKENS_AT_ONCE):
        # A window that covers a token of this chunk may start in the chunk before, or end in the next.
        start = max(0, first - WINDOW + 1)
        padded = ids[start : first + TOKENS_AT_ONCE + WINDOW - 1]
        kept = np.ones(len(padded), bool)
        kept[np.flatnonzero(np.isin(_hashes(padded), scored_hashes))[:, None] + np.arange(WINDOW)] = False
        chunk = slice(first - start, first - start + TOKENS_AT_ONCE)
        yield padded[chunk][kept[chunk]]


def require_unseen(model: Path, passages: Iterable[str]) -> None:
    """Raise an error if this model, or a model that it was trained from, was pre-trained on these passages."""
    passages = list(passages)
    visited = set()
    while model not in visited:
        visited.add(model)
        if (model / FINGERPRINT).is_file():
            tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
            share = Fingerprint.load(model / FINGERPRINT).share_of(passages, tokenizer)
            require(
                not share,
                f"{model} was pre-trained on about {share:.0%} of the passages that lm would score. Score another "
                "text, or run both steps in a study, which keeps those passages out of pre-training.",
            )
        run = read_run(model)
        if run and run["recipe"].get("reinit") != "all":
            model = Path(run.get("inputs", {}).get("model") or model)


def _hashes(ids: np.ndarray, step: int = 1) -> np.ndarray:
    """Hash every `step`-th window of `WINDOW` tokens."""
    if len(ids) < WINDOW:
        return np.empty(0, np.uint64)
    return sliding_window_view(ids.astype(np.uint64), WINDOW)[::step] @ MULTIPLIERS
