"""The scores that need a language's rule: the accuracy where it determines a token, and the lowest possible loss."""

from functools import partial
from itertools import groupby, islice
from typing import Any

import numpy as np

from prelingual.datasets_scripts.card_facts import language_of
from prelingual.datasets_scripts.corpora.corpus import Corpus, frequencies_for
from prelingual.datasets_scripts.corpora.mixtures import Mixture
from prelingual.datasets_scripts.languages.base import Dependencies, Language
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.datasets_scripts.tokenization.special_tokens import BOS, EOS, FIRST_ID, MASK
from prelingual.modeling.architectures import objective_of
from prelingual.seeds import stream
lazy from prelingual.evaluation.inference import target_predictions
lazy from prelingual.modeling.batches import Batch
lazy from prelingual.modeling.processes import Processes
lazy from prelingual.modeling.runtime import Runtime

SCORED_ROWS = 1000
RULE_TARGETS = 1000
"""How many determined tokens `rule_accuracy` is measured on."""
TRACED_TOKENS = 2**17
"""The rule is applied to about this many tokens at most, which covers `SCORED_ROWS` rows of the default lengths."""


def validation_rows(corpus: Corpus, count: int = SCORED_ROWS) -> Rows:
    """Return the first `count` rows of the validation split, or all of them if it has fewer."""
    blocks = int(np.searchsorted(np.cumsum(corpus.block_sizes("validation")), count)) + 1
    return Rows.join(islice(corpus.blocks("validation"), blocks)).slice(0, count)


def first_tokens(rows: Rows, tokens: float) -> Rows:
    """Return the fewest leading rows that hold this many tokens, or all the rows if they hold fewer."""
    return rows.slice(0, int(np.searchsorted(rows.offsets, tokens)))


def rule_accuracy(model: Any, corpus: Corpus, processes: Processes, runtime: Runtime) -> float | None:
    """Return the share of the determined tokens that the model predicts, or None if the rule determines none."""
    batch = determined_batch(corpus, objective_of(model.config).causal)
    if batch is None:
        return None
    return float(np.mean(target_predictions(model, batch, processes, runtime) == batch.labels))


def determined_batch(corpus: Corpus, causal: bool) -> Batch | None:
    """Sample validation tokens that the rule determines, and give each its own copy of its row.

    A masked model then sees every other token. Hiding several at once could hide both tokens of a pair.
    """
    found = _determined_tokens(corpus, causal, 1.0)
    if not found:
        return None
    chosen = stream(0, "determined tokens").permutation(len(found))[:RULE_TARGETS]
    rows, positions = zip(*(found[index] for index in np.sort(chosen)), strict=True)
    wrapped = Rows.join(rows).wrap(BOS, EOS)
    targets = wrapped.offsets[:-1] + 1 + positions
    labels = wrapped.ids[targets]
    if causal:
        return Batch(wrapped, targets - 1, labels)
    wrapped.ids[targets] = MASK
    return Batch(wrapped, targets, labels)


def _determined_tokens(corpus: Corpus, causal: bool, share: float) -> list[tuple[Rows, int]]:
    """List the row and position of each determined token, in this share of the rows that are scored."""
    if isinstance(corpus, Mixture):  # its rows do not say which part they are from, so read the parts' own
        weights = np.array([part["weight"] for part in corpus.recipe["parts"]])
        parts = zip(corpus.parts, weights / weights.sum(), strict=True)
        # Every part gives the same share of its rows, so the longest rows decide how many fit.
        share *= min(1, TRACED_TOKENS / (SCORED_ROWS * corpus.longest))
        return [token for part, weight in parts for token in _determined_tokens(part, causal, share * weight)]
    rows = first_tokens(validation_rows(corpus, max(1, round(share * SCORED_ROWS))), TRACED_TOKENS)
    determined = [_marked_targets(pairs, causal) for pairs in corpus.marked_dependencies("validation", len(rows))]
    if not determined and (language := _language(corpus)):
        determined = [language.determined([token - FIRST_ID for token in row], causal) for row in rows.to_lists()]
    found = []
    for index, positions in enumerate(determined):
        row = rows.slice(index, index + 1)
        found += [(row, position) for position in positions if row.ids[position] >= FIRST_ID]
    return found


def _marked_targets(pairs: Dependencies, causal: bool) -> list[int]:
    """List the targets of marked dependencies. A causal model cannot predict one that has a later source."""
    unseen = {target for source, target in pairs if causal and source > target}
    return sorted({target for _, target in pairs} - unseen)


def lowest_loss(corpus: Corpus, batch: Batch, causal: bool) -> float | None:
    """Return the mean loss of an ideal predictor at the batch's hidden tokens, or None if it cannot be computed.

    That predictor knows the rule, the frequencies and each row's length. It also sees the true token wherever masking
    put a random one.
    """
    language = _language(corpus)
    if language is None:
        return None
    frequencies = frequencies_for(language.size, corpus.reference)
    true_ids = batch.rows.ids.copy()
    true_ids[batch.targets + 1 if causal else batch.targets] = batch.labels
    shown_rows = first_tokens(batch.rows, TRACED_TOKENS)
    true_rows = Rows(true_ids[: len(shown_rows.ids)] - FIRST_ID, shown_rows.offsets)
    total, count = 0.0, 0
    for shown, true in zip(shown_rows.to_lists(), true_rows.to_lists(), strict=True):
        row = true[1:-1]  # without <s> and </s>
        if causal:
            log_probability = language.log_probability(row, frequencies)
            count += sum(token >= 0 for token in row)  # separators are not scored
        else:
            hidden = [position for position, token in enumerate(shown[1:-1]) if token == MASK]
            log_probability = _log_probability_of_hidden(language, row, hidden, frequencies)
            count += len(hidden)
        if log_probability is None:
            return None
        total -= log_probability
    return float(total / count) if count else None


def _log_probability_of_hidden(
    language: Language, row: list[int], hidden: list[int], frequencies: Frequencies
) -> float | None:
    """Sum the log-probabilities of the tokens at the `hidden` positions, each given only the visible tokens."""
    visible: list[int | None] = list(row)
    for position in hidden:
        visible[position] = None
    total = 0.0
    # The hidden tokens of one block have the same context, whose probability is then computed only once.
    for context, positions in groupby(hidden, partial(language.context_of, visible)):
        without_token = language.log_probability(visible[context], frequencies)
        for position in positions:
            tokens = visible[context]
            tokens[position - context.start] = row[position]
            with_token = language.log_probability(tokens, frequencies)
            if without_token is None or with_token is None:
                return None
            total += with_token - without_token
    return total


def _language(corpus: Corpus) -> Language | None:
    """Return the built-in language that drew a corpus. One that another version of it built may follow another rule."""
    language = language_of(corpus.recipe)
    return language if language and language.version == corpus.recipe["version"] else None
