"""Measuring what a pre-training run learned, and saying whether that includes the rule of its language.

`validate` measures it at the end of a run, and `validation_curve` during it. The other functions read a stored result,
and do not load torch, so reports can use them.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal

import numpy as np

from prelingual.datasets_scripts.card_facts import language_of
from prelingual.datasets_scripts.corpora.controls import shuffled, token_counts
from prelingual.datasets_scripts.corpora.corpus import Corpus
from prelingual.datasets_scripts.languages.base import Structure
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tokenization.special_tokens import BOS, EOS, FIRST_ID
from prelingual.evaluation.analyses.rule_scores import (
    SCORED_ROWS,
    first_tokens,
    lowest_loss,
    rule_accuracy,
    validation_rows,
)
from prelingual.modeling.architectures import objective_of
from prelingual.runs import Json
from prelingual.seeds import stream
lazy from prelingual.evaluation.inference import target_losses, token_losses
lazy from prelingual.modeling.batches import Batch
lazy from prelingual.modeling.processes import Processes
lazy from prelingual.modeling.runtime import Runtime

type Learned = Literal["nothing"] | Structure
"""The values of `learned` in a pre-training result."""

CURVE_TOKENS = 5000
"""About how many validation tokens each point of the loss curve is measured on."""
COUNTED_BLOCKS = 4
"""How many blocks of training rows the token frequencies are counted from. That is up to 2M tokens."""
STANDARD_ERRORS = 3
"""Shuffling counts as raising the loss only if the rise is more than this many standard errors."""
MIN_LOSS_GAP = 0.05
"""Two losses count as different when they are further apart than this share of the uni-gram entropy."""
MIN_RULE_ACCURACY = 0.2
"""Below this, a model has missed the rule even if context lowers its loss. Guessing the commonest token gets 0.1."""
LEVELS = ("nothing", "frequencies", "repeats", "order")
"""What a model can learn, from least to most."""
DESCRIPTIONS = frozendict(
    {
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
        "order": (
            "order",
            "The model learned order: it beats the tokens' frequencies, and does worse on shuffled rows.",
        ),
        # Results of 0.3.0 and before were not scored on shuffled rows, and their entropy can be too low.
        "little": ("frequencies at most", "The model learned little or nothing beyond the tokens' frequencies."),
        "more": (
            "more than frequencies",
            "The model learned more than the tokens' frequencies. Whether it learned order was not measured.",
        ),
    }
)
"""For each level, a few words for a table, and a full sentence."""


def validate(
    model: Any, corpus: Corpus, trained: bool, output_only: bool, processes: Processes, runtime: Runtime
) -> tuple[Json, Learned]:
    """Score the model on the validation rows, and return the scores and the level of learning that they show.

    Every score except `loss` is computed only at targets that are hidden and are not special tokens, because a model
    can copy a visible target or predict a separator without knowing the rule.
    """
    objective = objective_of(model.config)
    batch, losses, hidden = token_losses(
        model, validation_rows(corpus), corpus.vocab_size, processes, runtime, output_only
    )
    scored = _scored_targets(batch, hidden)
    masked_loss = float(losses[scored].mean())
    entropy = float(_unigram_losses(corpus)[batch.labels[scored] - FIRST_ID].mean())
    margin = MIN_LOSS_GAP * entropy
    rng = stream(0, "validation shuffles")

    scored, contexts = objective.contexts(batch, scored, SCORED_ROWS, rng)
    ids = contexts.rows.ids

    def loss_when_shuffled(starts: np.ndarray) -> tuple[float, bool]:
        """Return the loss with the visible tokens shuffled within spans, and whether it is clearly higher.

        Each span runs from one of `starts` to the next. Targets stay where they are, so the two losses are paired, and
        a model that predicts from position alone does no worse.
        """
        mixed = Rows(shuffled(Rows(ids, np.append(starts, len(ids))), rng).ids, contexts.rows.offsets)
        rises = target_losses(model, Batch(mixed, contexts.targets, contexts.labels), processes, runtime)
        rises -= losses[scored]
        noise = STANDARD_ERRORS * rises.std() / np.sqrt(len(rises))  # matters for a small text's few validation rows
        return masked_loss + float(rises.mean()), bool(rises.mean() > max(margin, noise))

    # No token crosses a separator: knowing which side holds the matching token is not knowing the order.
    shuffled_loss, uses_order = loss_when_shuffled(np.flatnonzero(np.isin(ids, [BOS, EOS])))
    scores = {"loss": float(losses.mean()), "masked_loss": masked_loss, "shuffled_loss": shuffled_loss}
    learned: Learned = "frequencies"
    if masked_loss < entropy - margin:
        scores["random_context_loss"], uses_row = loss_when_shuffled(np.array([0]))
        if uses_row:
            learned = "order" if uses_order else "repeats"
    elif masked_loss > entropy + margin or not trained:  # random weights are close to the entropy of uniform tokens
        learned = "nothing"
    if trained:
        scores |= _known(
            lowest_loss=None if output_only else lowest_loss(corpus, batch, objective.causal),
            rule_accuracy=rule_accuracy(model, corpus, processes, runtime),
        )
    return {**scores, "unigram_entropy": entropy, "n": len(batch)}, learned


def validation_curve(model: Any, corpus: Corpus, output_only: bool) -> Callable[[Processes, Runtime], Json]:
    """Return a function that measures one point of the loss curve, as entries for the metrics log.

    It scores the same few validation rows each time, at the same hidden targets. Every process must call it.
    """
    rows = cache(lambda: first_tokens(validation_rows(corpus), CURVE_TOKENS))
    lowest: Json | None = {} if output_only else None  # the lowest loss is known only for whole rows

    def measure(processes: Processes, runtime: Runtime) -> Json:
        nonlocal lowest
        was_training = model.training
        batch, losses, hidden = token_losses(model, rows(), corpus.vocab_size, processes, runtime, output_only)
        model.train(was_training)
        if lowest is None:
            lowest = _known(lowest_loss=lowest_loss(corpus, batch, objective_of(model.config).causal))
        scored = _scored_targets(batch, hidden)
        return {"validation_loss": float(losses[scored].mean()), **lowest} if len(scored) else {}

    return measure


def _scored_targets(batch: Batch, hidden: np.ndarray) -> np.ndarray:
    """Return the indices of the targets that are hidden and are not special tokens."""
    return np.flatnonzero(hidden & (batch.labels >= FIRST_ID))


def _known(**scores: float | None) -> dict[str, float]:
    return {name: score for name, score in scores.items() if score is not None}


def what_was_learned(result: Json) -> str:
    """Say what the model learned in a few words, for a table."""
    return DESCRIPTIONS[_learned_level(result)][0]


def missed_its_rule(recipe: Json, result: Json) -> bool:
    """Whether the model learned less than its corpus's rule needs."""
    return _missed_rule(recipe["corpus"], result)


def verdict(corpus: Json, result: Json) -> str:
    """Say in sentences what the model learned, and whether it missed the rule. `corpus` is `recipe["corpus"]`."""
    sentence = DESCRIPTIONS[_learned_level(result)][1]
    if not (result["training"]["steps"] and _missed_rule(corpus, result)):
        return sentence
    if corpus["name"] == "text":
        missed = "this text's word order"
    elif "parts" in corpus:
        missed = "a rule of this mixture"
    else:
        missed = "the rule of this language"
    link = "So it"
    if result.get("learned") in LEVELS[LEVELS.index(structure_of(corpus)) :]:
        link = f"But with under {MIN_RULE_ACCURACY:.0%} of the determined tokens right, it"
    return f"{sentence} {link} missed {missed}, and its scores on a task do not show what that would teach."


def advice(corpus: Json, result: Json) -> str:
    """Suggest what to try if training missed the rule. Otherwise return an empty string."""
    if not (result["training"]["steps"] and _missed_rule(corpus, result)):
        return ""
    if result.get("corpus", {}).get("epochs", 0) > 1:
        return "Its rows were repeated, so try more data first, then more --steps or another --lr."
    return "Try more --steps, a larger --batch-size, another --lr, or other row lengths (min_length and max_length)."


def _learned_level(result: Json) -> str:
    """Return the result's key in `DESCRIPTIONS`. For results of 0.3.0 and earlier, infer it from the loss."""
    if "learned" in result:
        return result["learned"]
    scores = result["metrics"]["validation"]
    return "little" if scores["masked_loss"] > (1 - MIN_LOSS_GAP) * scores["unigram_entropy"] else "more"


def _missed_rule(corpus: Json, result: Json) -> bool:
    needed, learned = structure_of(corpus), _learned_level(result)
    if needed == "frequencies":
        return False
    if learned not in LEVELS:  # a result of 0.3.0 or earlier
        return learned == "little"
    accuracy = result["metrics"]["validation"].get("rule_accuracy", 1)
    return LEVELS.index(learned) < LEVELS.index(needed) or accuracy < MIN_RULE_ACCURACY


def structure_of(corpus: Json) -> Structure:
    """Return the level that a model must reach to have learned this corpus's rule."""
    if "control" in corpus:
        return "frequencies"
    if "parts" in corpus:
        return max((structure_of(part) for part in corpus["parts"]), key=LEVELS.index)
    if language := language_of(corpus):
        return language.structure
    # The rule of a language in the user's own file is unknown, so anything beyond frequencies counts as learning it.
    return "order" if "text" in corpus else "repeats"


def _unigram_losses(corpus: Corpus) -> np.ndarray:
    """Return each token's loss under the training rows' frequencies, with Witten-Bell smoothing for unseen tokens.

    Counting the validation rows instead would give a loss that no model can reach, if there are few of them for the
    size of the vocabulary.
    """
    counts = token_counts(corpus, COUNTED_BLOCKS)
    smoothed = counts + np.count_nonzero(counts) / len(counts)
    return -np.log(smoothed / smoothed.sum())
