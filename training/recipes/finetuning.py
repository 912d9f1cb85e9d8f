"""From the flags of `finetune` to a checked recipe. The command and a study both go through here."""

from dataclasses import dataclass

from prelingual.datasets_scripts.tasks.base import ChallengeSet, Task
from prelingual.datasets_scripts.tasks.encoding import require_ranked_ids, require_reference_fits
from prelingual.datasets_scripts.tasks.language_modeling import LanguageModeling
from prelingual.datasets_scripts.tasks.symbols import IntegerTask, Symbolic, SymbolTask
from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID, MAX_POSITIONS, POSITIONS
from prelingual.errors import InputError, require, require_range
from prelingual.evaluation.config import MIN_LENGTH
from prelingual.modeling.description import ModelDescription
from prelingual.runs import Json
from prelingual.training.config import FinetuneConfig
from prelingual.training.engine.logs import check_trackers
from prelingual.training.recipes.identity import recipe_of
from prelingual.training.recipes.presets import PRESETS, Hyperparameters

DEFAULT_PRESET = "paper"
"""For a model that `pretrain` did not make."""


@dataclass(frozen=True)
class FinetuningRecipe:
    """A config with its task and its model's preset."""

    config: FinetuneConfig
    task: Task
    preset: str

    @property
    def max_length(self) -> int:
        """The tokens that a row of text is cut to. A language model goes on with the length of its preset's rows."""
        usual = (
            PRESETS[self.preset].language["max_length"] + 2 if isinstance(self.task, LanguageModeling) else POSITIONS
        )
        return self.config.max_length or usual

    def training(self, rows: int) -> Hyperparameters:
        """For an epoch of this many rows."""
        return PRESETS[self.preset].finetuning_for(self.config, self.task.name, rows)

    def check_model(self, model: ModelDescription, reference_size: int | None) -> None:
        """Refuse a model, and a reference of this vocabulary, that cannot be fine-tuned on the task."""
        task, config = self.task, self.config
        require(
            model.symbols in (None, task.name),
            f"{model.name} reads only the symbols of {model.symbols}. "
            "Start from the model that it was fine-tuned from.",
        )
        # A table of positions grows to fit rows of symbols, but not rows of text.
        longest = MAX_POSITIONS if isinstance(task, SymbolTask) else model.positions
        require_range("--max-length", config.max_length, MIN_LENGTH, longest)
        if reference_size:
            require(
                not isinstance(task, Symbolic),
                f"{task.name} holds symbols and needs no tokenizer. Leave --reference out.",
            )
            require_reference_fits(reference_size, model.vocab_size, model.has_ranked_ids)
        match task:
            case LanguageModeling():
                model.require_language_model()
            case SymbolTask() if model.has_ranked_ids and not model.symbols:
                rows = model.vocab_size - FIRST_ID
                require(
                    len(task.alphabet) <= rows,
                    f"{task.name} has {len(task.alphabet)} symbols, but the model has rows for {rows}.",
                )
            case IntegerTask():
                require_ranked_ids(task, model.has_ranked_ids)
                if not task.data:  # the rows of a file are checked when they are encoded
                    _check_drawn_integers(task, model.vocab_size, self.max_length)

    def planned_training(self, available_rows: int) -> Hyperparameters:
        """Before the rows are encoded, from the size of the training split."""
        rows = min(available_rows, self.config.train_rows or available_rows)
        return self.training(rows * (1 + self.config.both_orders))

    def planned_identity(self, task: Json, available_rows: int) -> Json:
        """The run's identity before its model exists, less that model and its tokenizer."""
        config = self.config
        # Stored studies name their folders after this layout, in which these four stand even at their defaults.
        inputs = {name: getattr(config, name) for name in ("mode", "reinit", "max_length", "holdout")}
        if config.train_rows and config.train_rows < available_rows:
            inputs["train_rows"] = config.train_rows
        recipe = recipe_of(config, self.planned_training(available_rows), **inputs, task=task)
        return recipe.pop("training") | recipe

    def planned_stage_identity(self, start: Json) -> Json:
        """The same for a generated task that serves as a stage of pre-training."""
        training = self.planned_training(self.task.rows["train"])
        return recipe_of(self.config, training, task=self.task.identity) | {"from": start}


def resolve_finetuning(config: FinetuneConfig, task: Task, model_preset: str | None) -> FinetuningRecipe:
    """Choose the preset, and refuse flags that do not suit the task."""
    check_trackers(config.track)
    if isinstance(task, ChallengeSet):
        raise InputError(f"{task.name} is a challenge set. Fine-tune on {task.trained_on}, then `prelingual evaluate`.")
    require(
        task.fits_one_file or not (config.data and config.data.is_file()),
        f"--data {config.data} is one file, but {config.task} needs a folder with a train file and others.",
    )
    require(
        not isinstance(task, LanguageModeling) or (config.mode != "layernorm" and not config.readout),
        "lm takes --mode full or embeddings, and no --readout.",
    )
    require(
        task.selects_checkpoint or not config.validate_every,
        f"{task.name} reports its validation split, so --validate-every may not choose a checkpoint by it.",
    )
    require(
        task.is_symmetric or not config.both_orders,
        f"--both-orders needs pairs of texts whose order does not matter, which {task.name} does not have.",
    )
    return FinetuningRecipe(config, task, config.preset or model_preset or DEFAULT_PRESET)


def _check_drawn_integers(task: IntegerTask, vocab_size: int, max_length: int) -> None:
    require(
        task.vocab_size <= vocab_size,
        f"{task.name} has {task.vocab_size:,} tokens, but the model has {vocab_size:,} embedding rows. "
        f"To draw the task from those, name it {task.name},vocab_size={vocab_size}.",
    )
    require(
        task.longest_row <= max_length, f"Rows of {task.name} do not fit in {max_length} tokens, and may not be cut."
    )
