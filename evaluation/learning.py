"""What a pre-training run learned, judged from its result. No torch, so that a report can ask."""

from prelingual.runs import Json

LEAST_GAIN = 0.05
"""A model whose loss is within this share of the uni-gram entropy has not learned its language's rule."""
RULELESS = ("uniform", "unigram")


def what_was_learned(result: Json) -> str:
    """A few words for a table."""
    scores = result["metrics"]["validation"]
    return "frequencies" if scores["masked_loss"] > (1 - LEAST_GAIN) * scores["unigram_entropy"] else "more"


def missed_its_rule(recipe: Json, result: Json) -> bool:
    corpus = recipe["corpus"]
    has_a_rule = any(part["name"] not in RULELESS and "control" not in part for part in corpus.get("parts", [corpus]))
    return has_a_rule and what_was_learned(result) == "frequencies"
