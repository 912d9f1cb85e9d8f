"""What a model must have for pre-training to go on from it. No torch, so that a study can check its stages first."""

from prelingual.errors import require
from prelingual.training.config import PretrainConfig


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
