"""Turn the flags of `finetune` into a checked recipe. The command and studies both use this code."""

from collections.abc import Mapping
from dataclasses import dataclass

from prelingual.datasets_scripts.tasks.base import ChallengeSet, Task
from prelingual.datasets_scripts.tasks.diagnostics import Diagnostic
from prelingual.datasets_scripts.tasks.encoding import require_ranked_ids, require_reference_fits
from prelingual.datasets_scripts.tasks.language_modeling import LanguageModeling
from prelingual.datasets_scripts.tasks.skills import Skill
from prelingual.datasets_scripts.tasks.symbols import IntegerTask, Symbolic, SymbolTask
from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID, MAX_POSITIONS, POSITIONS
from prelingual.errors import InputError, require, require_range
from prelingual.evaluation.config import MIN_LENGTH
from prelingual.modeling.description import ModelDescription
from prelingual.modeling.transplants import parse_transfer, require_part_fits
from prelingual.runs import Json
from prelingual.training.config import FinetuneConfig
from prelingual.training.engine.logs import check_trackers
from prelingual.training.recipes.identity import recipe_of
from prelingual.training.recipes.presets import PRESETS, Hyperparameters

DEFAULT_PRESET = "paper"
"""The preset for a model that was not made by `pretrain`, and so has none of its own."""


@dataclass(frozen=True)
class FinetuningRecipe:
    """The flags of a fine-tuning run, with its opened task and the preset that supplies its defaults."""

    config: FinetuneConfig
    task: Task
    preset: str
    transfer: Mapping[str, str | None]
    """The parts that `--transfer` keeps, each with the name of its model, or None for `--model`."""

    @property
    def max_length(self) -> int:
        """The number of tokens that text is cut to. The task `lm` defaults to the preset's pre-training length."""
        if self.config.max_length:
            return self.config.max_length
        if isinstance(self.task, LanguageModeling):
            return PRESETS[self.preset].language["max_length"] + 2
        return POSITIONS

    @property
    def reinit(self) -> str | None:
        """Which weights are initialised anew. `--mode embeddings` draws new ones, unless another flag decides."""
        if self.config.mode == "embeddings" and not (self.config.reinit or self.transfer):
            return "embeddings"
        return self.config.reinit

    def training(self, rows: int) -> Hyperparameters:
        """Return the hyperparameters for a training set of this many rows."""
        return PRESETS[self.preset].finetuning_for(self.config, self.task.name, rows)

    def check_model(self, model: ModelDescription, reference_size: int | None) -> None:
        """Raise an error unless this model can be fine-tuned on the task.

        `reference_size` is the vocabulary size of `--reference`, if one was given.
        """
        task, config = self.task, self.config
        require(
            model.symbols in (None, task.name),
            f"{model.name} reads only the symbols of {model.symbols}. "
            "Start from the model that it was fine-tuned from.",
        )
        # Position embeddings are extended to fit rows of symbols, but not rows of text.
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
            case Skill():
                model.require_causal_model(task.name, task.vocab_size)
            case SymbolTask() if model.has_ranked_ids and not model.symbols:
                capacity = model.vocab_size - FIRST_ID
                require(
                    len(task.alphabet) <= capacity,
                    f"{task.name} has {len(task.alphabet)} symbols, but the model has embedding rows for {capacity}.",
                )
            case IntegerTask():
                require_ranked_ids(task, model.has_ranked_ids)
                if not task.data:  # the rows of a file are checked when they are encoded
                    _check_generated_integers(task, model.vocab_size, self.max_length)

    def check_donors(self, model: ModelDescription, donors: Mapping[str, ModelDescription]) -> None:
        """Raise an error unless every transferred part fits the model. `donors` lacks the model's own parts."""
        for part in self.transfer:
            require_part_fits(part, donors.get(part, model), model)

    def planned_training(self, available_rows: int) -> Hyperparameters:
        """Return the hyperparameters from the size of the training split alone, without encoding it."""
        rows = min(available_rows, self.config.train_rows or available_rows)
        return self.training(2 * rows if self.config.both_orders else rows)

    def planned_identity(self, task: Json, available_rows: int) -> Json:
        """Return the settings by which a study identifies this run before its model exists.

        The model and its tokenizer are left out. `task` is the task's own identity.
        """
        config = self.config
        # Stored studies name their folders after this exact dictionary, which has these four even at their defaults.
        inputs = {name: getattr(config, name) for name in ("mode", "reinit", "max_length", "holdout")}
        if config.train_rows and config.train_rows < available_rows:
            inputs["train_rows"] = config.train_rows
        recipe = recipe_of(config, self.planned_training(available_rows), **inputs, task=task)
        return recipe.pop("training") | recipe

    def planned_intermediate_task_identity(self, start: Json) -> Json:
        """Return the planned identity of a generated task that serves as an intermediate task in pre-training.

        `start` is the planned identity of the model that it starts from.
        """
        training = self.planned_training(self.task.rows["train"])
        return recipe_of(self.config, training, task=self.task.identity) | {"from": start}


def resolve_finetuning(config: FinetuneConfig, task: Task, model_preset: str | None) -> FinetuningRecipe:
    """Choose the preset, and raise an error for flags that do not suit the task."""
    check_trackers(config.track)
    if isinstance(task, ChallengeSet):
        raise InputError(f"{task.name} is a challenge set. Fine-tune on {task.trained_on}, then `prelingual evaluate`.")
    require(not isinstance(task, Diagnostic), f"{task.name} needs no fine-tuning. Use `prelingual evaluate`.")
    require(
        task.accepts_single_file or not (config.data and config.data.is_file()),
        f"--data {config.data} is one file, but {config.task} needs a folder with a train file and others.",
    )
    require(
        not isinstance(task, LanguageModeling | Skill) or (config.mode != "layernorm" and not config.readout),
        f"{task.name} takes --mode full or embeddings, and no --readout.",
    )
    require(
        task.selects_checkpoint or not config.validate_every,
        f"{task.name} reports its {task.scored[0]} split, so --validate-every may not use it to choose a checkpoint.",
    )
    require(
        task.is_symmetric or not config.both_orders,
        f"--both-orders needs pairs of texts whose order does not matter, which {task.name} does not have.",
    )
    transfer = parse_transfer(config.transfer)
    if transfer:
        require(config.reinit != "all", "--reinit all keeps no part. Give it or --transfer, not both.")
        require(
            config.reinit != "embeddings",
            "--transfer draws new embeddings unless it names them, so leave --reinit embeddings out.",
        )
        require(config.reinit != "permute" or "embeddings" in transfer, "--reinit permute needs --transfer embeddings.")
    return FinetuningRecipe(config, task, config.preset or model_preset or DEFAULT_PRESET, transfer)


def _check_generated_integers(task: IntegerTask, vocab_size: int, max_length: int) -> None:
    require(
        task.vocab_size <= vocab_size,
        f"{task.name} has {task.vocab_size:,} tokens, but the model has {vocab_size:,} embedding rows. "
        f"To draw the task from those, name it {task.name},vocab_size={vocab_size}.",
    )
    require(
        task.longest_row <= max_length, f"Rows of {task.name} do not fit in {max_length} tokens, and may not be cut."
    )
