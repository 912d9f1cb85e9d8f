"""The `sample` command."""

from itertools import islice

from prelingual.datasets_scripts.config import SampleConfig
from prelingual.datasets_scripts.sources import open_corpus, open_reference


def sample(config: SampleConfig) -> list[list[int]]:
    """Print the rows, and return them as ids."""
    reference = open_reference(config.reference)
    corpus = open_corpus(config.language, reference=reference, seed=config.seed)
    every_row = (row for block in corpus.blocks("train") for row in block.slice(0, config.rows).to_lists())
    rows = list(islice(every_row, config.rows))
    for row in rows:
        print(corpus.spell(row))
    return rows
