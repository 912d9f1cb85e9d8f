"""Did pre-training learn order, repeats or only frequencies? The same hidden tokens are scored in three contexts:
their own row, that row shuffled, and random tokens from other rows."""

from itertools import islice
from typing import Any

import numpy as np

from prelingual.datasets_scripts.controls import shuffled, token_counts
from prelingual.datasets_scripts.corpus import Corpus
from prelingual.datasets_scripts.layout import BOS, EOS, FIRST_ID
from prelingual.datasets_scripts.rows import Rows, places
from prelingual.evaluation.language import target_losses, token_losses
from prelingual.evaluation.learning import LEAST_GAIN, Learned
from prelingual.modeling.architectures import is_causal
from prelingual.modeling.batches import Batch
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import Runtime
from prelingual.runs import Json
from prelingual.seeds import stream

SCORED_ROWS = 1000
COUNTED_BLOCKS = 4  # up to 2M tokens
STANDARD_ERRORS = 3


def validate(model: Any, corpus: Corpus, trained: bool, processes: Processes, runtime: Runtime) -> tuple[Json, Learned]:
    """The validation scores, and what they show that the model learned.

    All but `loss` are at hidden, ordinary tokens: copying a visible target or placing a separator takes no rule.
    """
    blocks = int(np.searchsorted(np.cumsum(corpus.block_sizes("validation")), SCORED_ROWS)) + 1
    rows = Rows.join(islice(corpus.blocks("validation"), blocks)).slice(0, SCORED_ROWS)
    batch, losses, hidden = token_losses(model, rows, corpus.vocab_size, processes, runtime)
    scored = np.flatnonzero(hidden & (batch.labels >= FIRST_ID))
    masked_loss = float(losses[scored].mean())
    entropy = float(_unigram_losses(corpus)[batch.labels[scored] - FIRST_ID].mean())
    margin, rng = LEAST_GAIN * entropy, stream(0, "validation shuffles")

    if is_causal(model.config):
        scored = rng.choice(scored, min(len(scored), SCORED_ROWS), replace=False)
        contexts = _prefixes(batch, scored)
    else:
        contexts = Batch(batch.rows, batch.targets[scored], batch.labels[scored])
    ids = contexts.rows.ids

    def loss_when_shuffled(starts: np.ndarray) -> tuple[float, bool]:
        """The loss with the visible tokens shuffled within spans, and whether it is clearly higher.

        Each span runs from one of `starts` to the next. Targets stay in place, so the two losses are paired,
        and a model that goes by position alone loses nothing.
        """
        mixed = Rows(shuffled(Rows(ids, np.append(starts, len(ids))), rng).ids, contexts.rows.offsets)
        rises = target_losses(model, Batch(mixed, contexts.targets, contexts.labels), processes, runtime)
        rises -= losses[scored]
        noise = STANDARD_ERRORS * rises.std() / np.sqrt(len(rises))  # matters for a small text's few validation rows
        return masked_loss + float(rises.mean()), bool(rises.mean() > max(margin, noise))

    # No token crosses a separator: knowing on which side a token's twin lies is not knowing their order.
    shuffled_loss, uses_order = loss_when_shuffled(np.flatnonzero(np.isin(ids, [BOS, EOS])))
    scores = {"loss": float(losses.mean()), "masked_loss": masked_loss, "shuffled_loss": shuffled_loss}
    learned: Learned = "frequencies"
    if masked_loss < entropy - margin:
        scores["random_context_loss"], uses_row = loss_when_shuffled(np.array([0]))
        if uses_row:
            learned = "order" if uses_order else "repeats"
    elif masked_loss > entropy + margin or not trained:  # random weights are close to the entropy of uniform tokens
        learned = "nothing"
    return {**scores, "unigram_entropy": entropy, "n": len(batch)}, learned


def _unigram_losses(corpus: Corpus) -> np.ndarray:
    """Each token's loss under the training rows' frequencies, with Witten-Bell smoothing for those never seen.

    The validation rows' own counts would give a loss that no model can reach, if they are few for the vocabulary.
    """
    counts = token_counts(corpus, COUNTED_BLOCKS)
    smoothed = counts + np.count_nonzero(counts) / len(counts)
    return -np.log(smoothed / smoothed.sum())


def _prefixes(batch: Batch, chosen: np.ndarray) -> Batch:
    """For each chosen target of a causal model, a row of the tokens before it.

    Shuffling a whole row would change which tokens come before a target, and so hurt a model that ignores order.
    """
    targets = batch.targets[chosen]
    lengths = places(batch.rows.lengths)[targets] + 1
    rows = Rows.of(batch.rows.ids[np.repeat(targets + 1 - lengths, lengths) + places(lengths)], lengths)
    return Batch(rows, rows.offsets[1:] - 1, batch.labels[chosen])
