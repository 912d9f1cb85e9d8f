"""The task `lm`: language modelling of running text, with the model's own objective (masked or causal)."""

from functools import cached_property
from itertools import batched, chain, islice

import numpy as np

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.readers.hub import HubDataset, kept_for_offline_use
from prelingual.datasets_scripts.readers.texts import corpus_files, read_texts
from prelingual.datasets_scripts.readers.words import join_words, split_words, words_to_compare
from prelingual.datasets_scripts.tasks.base import Task
from prelingual.datasets_scripts.tasks.examples import Examples
from prelingual.errors import require, require_range
from prelingual.names import Name, parse_name

PASSAGE_WORDS = 256
SCORED_PASSAGES = 200
PHRASE_WORDS = 16
COPIED_WORDS = 64  # a passage that shares fewer words with the scored text has only a quotation or boilerplate
MIN_WORDS, MAX_WORDS = 20 * PASSAGE_WORDS, 500_000_000


class LanguageModeling(Task):
    name = "lm"
    summary = (
        "Language modelling of natural text, by the model's own objective. It reads 10M words, or lm,words=N, and the "
        "last of them are the validation and test splits. With --mode embeddings it is TILT's test."
    )
    folder = "wikipedia-en"
    hub = HubDataset("Salesforce/wikitext", "wikitext-103-raw-v1")
    scored = ("validation", "test")
    metrics = ("loss", "perplexity")
    text_columns = (("text",),)
    typical_tokens = 64
    selects_checkpoint = accepts_single_file = True

    keys = ("words",)
    words = 10_000_000
    rows = {"train": words // PASSAGE_WORDS, "validation": SCORED_PASSAGES, "test": SCORED_PASSAGES}

    def __init__(self, name: Name, config: TaskConfig) -> None:
        super().__init__(name, config)
        require_range("words", self.words, MIN_WORDS, MAX_WORDS)

    def read(self, split: str) -> Examples:
        passages = self._splits[split]
        return Examples([(passage,) for passage in passages], np.zeros(len(passages)))

    def holdout_split(self, train_rows: int | None, share: float) -> tuple[Examples, Examples]:
        train, held = super().holdout_split(train_rows, share)
        return train, held.at_most(SCORED_PASSAGES)

    def text_source(self) -> tuple[str, str | None]:
        """Return the path or Hub id of the text, and its dataset config."""
        data = self.data
        if data and (data / self.folder).is_dir():
            data = data / self.folder
        return parse_name(str(data or self.hub))[:2]

    @cached_property
    def _splits(self) -> dict[str, list[str]]:
        """The end of the text is the validation and test splits. Earlier copies of it are dropped from training."""
        source, config = self.text_source()
        if corpus_files(source):
            passages = self._read_passages()
        else:
            passages = kept_for_offline_use(source, [config, self.text_columns, self.words], self._read_passages)
        held = min(SCORED_PASSAGES, len(passages) // 20)
        train = _without_copies(passages[: -2 * held], passages[-2 * held :])
        require(
            len(train) >= held,
            f"{self.text_source()[0]} repeats itself: nearly all of it copies its end, which is held out for scoring.",
        )
        self.moved_rows = len(passages) - 2 * held - len(train)
        return {"train": train, "validation": passages[-2 * held : -held], "test": passages[-held:]}

    def _read_passages(self) -> list[str]:
        """Cut the text into passages of equal length, so that the file's line breaks make no difference."""
        source, config = self.text_source()
        words = islice(
            chain.from_iterable(map(split_words, read_texts(source, config, self.text_columns[0]))), self.words
        )
        passages = [join_words(passage) for passage in batched(words, PASSAGE_WORDS, strict=False)]
        require(len(passages) * PASSAGE_WORDS >= MIN_WORDS, f"{source} has under {MIN_WORDS:,} words, too few for lm.")
        return passages


def _without_copies(passages: list[str], scored: list[str]) -> list[str]:
    """Drop the passages that copy part of the scored text.

    A copy need not start where a passage does, so passages are compared by phrases of `PHRASE_WORDS` words.
    """
    words = words_to_compare(" ".join(scored))
    phrases = {tuple(words[first : first + PHRASE_WORDS]) for first in range(len(words) - PHRASE_WORDS + 1)}

    def copied_words(passage: str) -> int:
        own_phrases = batched(words_to_compare(passage), PHRASE_WORDS, strict=False)
        return PHRASE_WORDS * sum(phrase in phrases for phrase in own_phrases)

    return [passage for passage in passages if copied_words(passage) < COPIED_WORDS]
