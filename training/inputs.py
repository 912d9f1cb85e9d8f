"""What a model is fine-tuned and scored on: a task's splits, as the ids that this model reads."""

from dataclasses import dataclass, replace

from prelingual.datasets_scripts.encoding import Encoded, choose_tokenizer, encode, longest_row
from prelingual.datasets_scripts.layout import MAX_POSITIONS, POSITIONS
from prelingual.datasets_scripts.relatives import overlap
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.sources import open_reference
from prelingual.datasets_scripts.symbols import Spelling, spell_symbols
from prelingual.datasets_scripts.tasks.base import Task
from prelingual.errors import require, require_range
from prelingual.evaluation.config import MIN_LENGTH
from prelingual.modeling.stored import StoredModel
from prelingual.training.config import FinetuneConfig


@dataclass(frozen=True)
class Inputs:
    spelling: Spelling
    max_length: int
    train: Encoded
    """With `--both-orders`, its rows go over its examples twice."""
    scored: dict[str, Encoded]

    def overlap(self, task: Task) -> dict[str, float]:
        """For each scored split, the share of its rows with a relative among the training rows."""
        scored = {name: split.examples for name, split in self.scored.items()}
        return overlap(self.train.examples, scored, task.has_phrases)


def read_inputs(config: FinetuneConfig, task: Task, stored: StoredModel, pretrained_length: int = POSITIONS) -> Inputs:
    """`pretrained_length` is that of the preset's rows, which a language model goes on with."""
    require(
        stored.symbols in (None, task.name),
        f"{stored.name} reads only the symbols of {stored.symbols}. Start from the model that it was fine-tuned from.",
    )
    require(
        task.selects or not config.validate_every,
        f"{task.name} reports its validation split, so --validate-every may not choose a checkpoint by it.",
    )
    reference = open_reference(config.reference)
    require(
        not (reference and task.symbolic), f"{task.name} holds symbols and needs no tokenizer. Leave --reference out."
    )
    require_range("--max-length", config.max_length, MIN_LENGTH, MAX_POSITIONS if task.alphabet else stored.max_length)

    train, size = task.training_rows(config.train_rows), stored.config.vocab_size
    if config.both_orders:
        task.require_symmetric()
    if not task.alphabet:
        spelling = Spelling(choose_tokenizer(task, stored.tokenizer, size, reference, train))
    else:
        spelling = Spelling(stored.tokenizer) if stored.symbols else spell_symbols(task, stored.tokenizer, size, train)
    if config.holdout:  # the reported split is not even read, so no choice can lean on it
        train, held = task.trial_split(config.train_rows, config.holdout)
        scored = {"holdout": held}
    else:
        scored = {split: task.load(split) for split in task.scored}

    max_length = config.max_length or min(pretrained_length if task.models_language else POSITIONS, stored.max_length)
    if task.alphabet:
        max_length = min(config.max_length or MAX_POSITIONS, longest_row([train, *scored.values()], spelling.tokenizer))
    encoded = {
        split: encode(task, examples, spelling.tokenizer, max_length, stored.takes_segments)
        for split, examples in {"train": train, **scored}.items()
    }
    if config.both_orders:
        swapped = replace(train, texts=[texts[::-1] for texts in train.texts])
        rows = encode(task, swapped, spelling.tokenizer, max_length, stored.takes_segments).rows
        encoded["train"] = replace(encoded["train"], rows=Rows.join([encoded["train"].rows, rows]))
    return Inputs(spelling, max_length, encoded.pop("train"), encoded)
