"""The corpus that a pre-training run asks for. No torch, so that a study can check all its arms at once."""

from functools import partial

from tokenizers import Tokenizer

from prelingual.datasets_scripts.config import MAX_TOKENS
from prelingual.datasets_scripts.corpora.corpus import Corpus
from prelingual.datasets_scripts.corpora.opening import open_corpus, require_drawn
from prelingual.datasets_scripts.tokenization.reference import Reference
from prelingual.datasets_scripts.tokenization.special_tokens import MAX_SYMBOLS
from prelingual.errors import require
from prelingual.training.config import PretrainConfig
from prelingual.training.recipes.presets import PRESETS, Hyperparameters

DEFAULT_PRESET = "tiny"


def corpus_for(
    config: PretrainConfig,
    reference: Reference | None,
    preset: str = DEFAULT_PRESET,
    vocab_size: int | None = None,
    tokenizer: Tokenizer | None = None,
) -> Corpus:
    """The last three are those of the model that the run continues."""
    recipe = PRESETS[config.preset or preset]
    defaults = {**recipe.language, "vocab_size": vocab_size or recipe.language["vocab_size"]}
    sized = partial(
        open_corpus, config.language, reference=reference, seed=config.seed, defaults=defaults, tokenizer=tokenizer
    )
    if config.fresh:
        require_drawn(config.language)
        corpus = sized(tokens=fresh_tokens(recipe.pretraining.with_flags(config), sized(tokens=1).longest))
    else:
        corpus = sized(tokens=config.tokens)
    require_fit(corpus.longest)
    return corpus


def fresh_tokens(training: Hyperparameters, longest: int) -> int:
    """Enough that the run ends within its first epoch."""
    tokens = max(1, training.steps * training.batch_size * longest)
    require(tokens <= MAX_TOKENS, f"--fresh would draw up to {tokens:,} tokens, and the limit is {MAX_TOKENS:,}.")
    return tokens


def require_fit(longest: int) -> None:
    require(longest <= MAX_SYMBOLS, f"Pre-training takes rows of up to {MAX_SYMBOLS:,} tokens, not {longest:,}.")


def objective_after(config: PretrainConfig, model: str, architecture: str, own_objective: str) -> str:
    objective = config.objective or own_objective
    require(
        config.architecture in (None, architecture), f"{model} is a {architecture} model. Leave the architecture out."
    )
    require(
        objective == "causal" or architecture == "roberta",
        f"{model} is a {architecture} model, which reads one way: it takes the objective causal.",
    )
    return objective


def require_room(model: str, rows: int, positions: int, corpus: str, vocab_size: int, longest: int) -> None:
    require(
        vocab_size <= rows, f"{corpus} has a vocabulary of {vocab_size:,}, but {model} has embedding rows for {rows:,}."
    )
    require(
        longest + 2 <= positions,
        f"{model} has positions for rows of {positions - 2:,} tokens, not {longest:,}. Lower max_length.",
    )
