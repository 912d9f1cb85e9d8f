"""The `inspect` command: what a language looks like, and its statistics."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from itertools import islice, pairwise

import numpy as np

from prelingual.datasets_scripts.card_facts import language_of
from prelingual.datasets_scripts.config import InspectConfig, SampleConfig
from prelingual.datasets_scripts.corpora.corpus import Corpus
from prelingual.datasets_scripts.corpora.opening import open_corpus, open_reference
from prelingual.datasets_scripts.corpora.statistics import held_out_entropies, repeat_rate
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID
from prelingual.files import write_text
from prelingual.model_cards.language_plot import Sample, language_plot, language_plot_in_text
from prelingual.runs import Run

PICTURE = "language.svg"
MEASURED_BLOCKS = 4
WHOLE_ROW = 25
TRACED_TOKENS = 100_000


@dataclass(frozen=True, kw_only=True)
class Inspection:
    """A notebook shows it as a picture."""

    title: str
    rule: str
    tokens: int
    """How many were measured, from the start of the training split."""
    distinct_tokens: int
    unigram_entropy: float
    bigram_entropy: float
    """Of a token given the one before it. Both are in nats, on held-out tokens."""
    repeat_rate: float
    """The share of tokens that repeat an earlier one in their row."""
    by_rule: bool
    """Whether the language names its dependencies. If not, a token's is the last one before it that equals it."""
    samples: list[Sample] = field(repr=False)
    counts: list[int] = field(repr=False)
    """Of each token that occurs, by rank."""
    distances: dict[int, float] = field(repr=False)
    """The share of the dependencies that has each length."""

    def _repr_svg_(self) -> str:
        return language_plot(self.samples, self.counts, self.distances, self.by_rule)


def inspect(config: InspectConfig) -> Inspection:
    reference = open_reference(config.reference)
    corpus = open_corpus(config.language, reference=reference, seed=config.seed)
    if config.out:
        run = Run(
            config.out,
            "inspect",
            {"corpus": {**corpus.recipe, "digest": corpus.digest}, "rows": config.rows},
            [PICTURE],
        )
        run.check(config.overwrite)
    found = describe_corpus(corpus, config.rows)
    print(found.title)
    print(language_plot_in_text(found.rule, found.samples, found.counts, found.distances, found.by_rule))
    print(
        f"Entropy: {found.unigram_entropy:.2f} nats a token, and {found.bigram_entropy:.2f} given the one before it.\n"
        f"Of {found.tokens:,} tokens, {found.distinct_tokens:,} are distinct, "
        f"and {found.repeat_rate:.1%} repeat an earlier one in their row."
    )
    if config.out:
        with run.claim(config.overwrite):
            write_text(run.folder / PICTURE, found._repr_svg_())
            run.finish(asdict(found))
        print(f"The picture is {run.folder / PICTURE}.")
    return found


def describe_corpus(corpus: Corpus, shown: int) -> Inspection:
    blocks = range(min(MEASURED_BLOCKS, len(corpus.block_sizes("train"))))
    rows, language = Rows.join(corpus.block("train", index) for index in blocks), language_of(corpus.recipe)
    traced = rows.slice(0, max(shown, int(np.searchsorted(rows.offsets, TRACED_TOKENS)))).to_lists()
    integers = [[token - FIRST_ID for token in row] for row in traced]
    arcs = [language.dependencies(row) if language else _repeats(row) for row in integers]
    distances = Counter(abs(second - first) for row in arcs for first, second in row)
    counts, (alone, given) = np.bincount(rows.ids), held_out_entropies(rows)
    # A row that is short enough shows whole.
    chosen = sorted(zip(traced, arcs, strict=True), key=lambda each: len(each[0]) > WHOLE_ROW)[:shown]
    return Inspection(
        title=corpus.title,
        rule=corpus.about()["rule"],
        tokens=len(rows.ids),
        distinct_tokens=int(np.count_nonzero(counts)),
        unigram_entropy=alone,
        bigram_entropy=given,
        repeat_rate=repeat_rate(rows),
        by_rule=language is not None,
        samples=[Sample(corpus.spell(row).split(), pairs) for row, pairs in chosen],
        counts=sorted(counts[counts > 0].tolist(), reverse=True),
        distances={length: count / distances.total() for length, count in sorted(distances.items())},
    )


def _repeats(row: list[int]) -> list[tuple[int, int]]:
    places: dict[int, list[int]] = {}
    for place, token in enumerate(row):
        places.setdefault(token, []).append(place)
    return [pair for token, own in places.items() if token >= 0 for pair in pairwise(own)]


def sample(config: SampleConfig) -> list[list[int]]:
    """Print the rows, and return them as ids."""
    reference = open_reference(config.reference)
    corpus = open_corpus(config.language, reference=reference, seed=config.seed)
    every_row = (row for block in corpus.blocks("train") for row in block.slice(0, config.rows).to_lists())
    rows = list(islice(every_row, config.rows))
    for row in rows:
        print(corpus.spell(row))
    return rows
