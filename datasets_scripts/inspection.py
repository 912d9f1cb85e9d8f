"""The `inspect` and `sample` commands, which show a language's rows and statistics without training on it."""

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
MEASURED_BLOCKS = 4  # the statistics come from this many blocks at the start of the training split
TRACED_TOKENS = 100_000  # the dependency lengths come from about this many of their tokens
WHOLE_ROW = 25  # a row of up to this many tokens is short enough to show in full


@dataclass(frozen=True, kw_only=True)
class Inspection:
    """The statistics and sample rows of a corpus. A notebook displays this object as a plot."""

    title: str
    rule: str
    tokens: int
    """The number of tokens that were measured, from the start of the training split."""
    distinct_tokens: int
    unigram_entropy: float
    """The entropy of a token, in nats, estimated on held-out tokens."""
    bigram_entropy: float
    """The entropy of a token given the previous one, in nats, estimated on held-out tokens."""
    repeat_rate: float
    """The fraction of tokens that already occurred earlier in the same row."""
    by_rule: bool
    """Whether the dependencies come from the language's rule. If not, each token is linked to its last occurrence."""
    samples: list[Sample] = field(repr=False)
    counts: list[int] = field(repr=False)
    """The count of each token that occurs, from the most frequent to the least."""
    distances: dict[int, float] = field(repr=False)
    """The fraction of the dependencies that span each distance."""

    def _repr_svg_(self) -> str:
        return language_plot(self.samples, self.counts, self.distances, self.by_rule)


def inspect(config: InspectConfig) -> Inspection:
    """Print a corpus's sample rows and statistics, and save them with a plot if `config.out` is set."""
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
    inspection = describe_corpus(corpus, config.rows)
    print(inspection.title)
    print(
        language_plot_in_text(
            inspection.rule, inspection.samples, inspection.counts, inspection.distances, inspection.by_rule
        )
    )
    print(
        f"Entropy: {inspection.unigram_entropy:.2f} nats per token, "
        f"and {inspection.bigram_entropy:.2f} given the previous token.\n"
        f"Of {inspection.tokens:,} tokens, {inspection.distinct_tokens:,} are distinct, "
        f"and {inspection.repeat_rate:.1%} repeat an earlier one in their row."
    )
    if config.out:
        with run.claim(config.overwrite):
            write_text(run.folder / PICTURE, inspection._repr_svg_())
            run.finish(asdict(inspection))
        print(f"The plot is saved as {run.folder / PICTURE}.")
    return inspection


def sample(config: SampleConfig) -> list[list[int]]:
    """Print the first training rows of a corpus, and return them as token ids."""
    reference = open_reference(config.reference)
    corpus = open_corpus(config.language, reference=reference, seed=config.seed)
    every_row = (row for block in corpus.blocks("train") for row in block.slice(0, config.rows).to_lists())
    rows = list(islice(every_row, config.rows))
    for row in rows:
        print(corpus.spell(row))
    return rows


def describe_corpus(corpus: Corpus, shown: int) -> Inspection:
    """Measure the start of a corpus's training split, and pick `shown` rows to display."""
    blocks = range(min(MEASURED_BLOCKS, len(corpus.block_sizes("train"))))
    rows = Rows.join(corpus.block("train", index) for index in blocks)
    language = language_of(corpus.recipe)
    traced = rows.slice(0, max(shown, int(np.searchsorted(rows.offsets, TRACED_TOKENS)))).to_lists()
    integers = [[token - FIRST_ID for token in row] for row in traced]
    marked = corpus.marked_dependencies("train", len(traced))
    arcs = marked or [language.dependencies(row) if language else _repeat_pairs(row) for row in integers]
    arcs = [[(min(pair), max(pair)) for pair in pairs] for pairs in arcs]
    distances = Counter(abs(second - first) for row in arcs for first, second in row)
    counts = np.bincount(rows.ids)
    unigram_entropy, bigram_entropy = held_out_entropies(rows)
    # Prefer rows that are short enough to show in full.
    chosen = sorted(zip(traced, arcs, strict=False), key=lambda each: len(each[0]) > WHOLE_ROW)[:shown]
    return Inspection(
        title=corpus.title,
        rule=corpus.about()["rule"],
        tokens=len(rows.ids),
        distinct_tokens=int(np.count_nonzero(counts)),
        unigram_entropy=unigram_entropy,
        bigram_entropy=bigram_entropy,
        repeat_rate=repeat_rate(rows),
        by_rule=bool(language or marked),
        samples=[Sample(corpus.spell(row).split(), pairs) for row, pairs in chosen],
        counts=sorted(counts[counts > 0].tolist(), reverse=True),
        distances={length: count / distances.total() for length, count in sorted(distances.items())},
    )


def _repeat_pairs(row: list[int]) -> list[tuple[int, int]]:
    """Pair each position with the next position that has the same token. Special tokens are ignored."""
    positions: dict[int, list[int]] = {}
    for position, token in enumerate(row):
        positions.setdefault(token, []).append(position)
    return [pair for token, occurrences in positions.items() if token >= 0 for pair in pairwise(occurrences)]
