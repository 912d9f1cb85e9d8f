"""What a pre-training run learned, and whether that is its language's rule. No torch, so that a report can ask."""

from typing import Literal

from prelingual.datasets_scripts.languages import LANGUAGES
from prelingual.datasets_scripts.languages.base import Structure
from prelingual.runs import Json

type Learned = Literal["nothing"] | Structure
"""The `learned` of a result."""

LEAST_GAIN = 0.05
"""Two losses count as different when they are further apart than this share of the uni-gram entropy."""
LEVELS = ("nothing", "frequencies", "repeats", "order")
WORDS = {
    "nothing": ("not even frequencies", "The model has not learned even the tokens' frequencies."),
    "frequencies": (
        "only frequencies",
        "The model learned only the tokens' frequencies: the other tokens of a row hardly help it.",
    ),
    "repeats": (
        "repeats or co-occurrence",
        "The model learned repeats or co-occurrence (which tokens share a row), but not order: "
        "it does about as well on shuffled rows.",
    ),
    "order": ("order", "The model learned order: it beats the tokens' frequencies, and does worse on shuffled rows."),
    # Results of 0.3.0 and before were not scored on shuffled rows, and their entropy can be too low.
    "little": ("frequencies at most", "The model learned little or nothing beyond the tokens' frequencies."),
    "more": (
        "more than frequencies",
        "The model learned more than the tokens' frequencies. Whether it learned order was not measured.",
    ),
}
"""For a table, and as a sentence."""


def what_was_learned(result: Json) -> str:
    """A few words for a table."""
    return WORDS[_learned(result)][0]


def missed_its_rule(recipe: Json, result: Json) -> bool:
    """Whether the model learned less than its corpus's rule needs."""
    return _missed(recipe["corpus"], result)


def verdict(corpus: Json, result: Json) -> str:
    """What the model learned and whether it missed the rule, in sentences. `corpus` is a recipe's."""
    sentence = WORDS[_learned(result)][1]
    if not (result["training"]["steps"] and _missed(corpus, result)):
        return sentence
    rule = "a rule of this mixture" if "parts" in corpus else "the rule of this language"
    missed = "this text's word order" if corpus["name"] == "text" else rule
    return f"{sentence} So it missed {missed}, and its scores on a task do not show what that would teach."


def advice(corpus: Json, result: Json) -> str:
    """What to try, if training missed the rule."""
    if not (result["training"]["steps"] and _missed(corpus, result)):
        return ""
    if result.get("corpus", {}).get("epochs", 0) > 1:
        return "Its rows were repeated, so try more data first, then more --steps or another --lr."
    return "Try more --steps, another --lr, or shorter rows (min_length and max_length)."


def _learned(result: Json) -> str:
    if "learned" in result:
        return result["learned"]
    scores = result["metrics"]["validation"]
    return "little" if scores["masked_loss"] > (1 - LEAST_GAIN) * scores["unigram_entropy"] else "more"


def _missed(corpus: Json, result: Json) -> bool:
    needed, learned = _structure(corpus), _learned(result)
    if needed == "frequencies":
        return False
    return LEVELS.index(learned) < LEVELS.index(needed) if learned in LEVELS else learned == "little"


def _structure(corpus: Json) -> Structure:
    """What a model must learn of this corpus."""
    if "control" in corpus:
        return "frequencies"
    if "parts" in corpus:
        return max((_structure(part) for part in corpus["parts"]), key=LEVELS.index)
    if corpus["name"] in LANGUAGES:
        return LANGUAGES[corpus["name"]](**corpus["parameters"]).structure
    # The rule of the user's own file is unknown, so anything beyond frequencies may be all of it.
    return "order" if "text" in corpus else "repeats"
