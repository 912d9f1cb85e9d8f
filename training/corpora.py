"""The corpus that a pre-training run asks for. No torch, so that a study can check all its arms at once."""

from prelingual.datasets_scripts.corpus import Corpus
from prelingual.datasets_scripts.layout import MAX_SYMBOLS
from prelingual.datasets_scripts.reference import Reference
from prelingual.datasets_scripts.sources import open_corpus
from prelingual.errors import require
from prelingual.training.config import PretrainConfig
from prelingual.training.presets import PRESETS

DEFAULT_PRESET = "tiny"


def corpus_for(config: PretrainConfig, reference: Reference | None) -> Corpus:
    defaults = PRESETS[config.preset or DEFAULT_PRESET].language
    corpus = open_corpus(
        config.language, reference=reference, tokens=config.tokens, seed=config.seed, defaults=defaults
    )
    require_fit(corpus.recipe["parameters"]["max_length"])
    return corpus


def require_fit(longest: int) -> None:
    require(longest <= MAX_SYMBOLS, f"Pre-training takes rows of up to {MAX_SYMBOLS:,} tokens, not {longest:,}.")
