"""What makes two training runs the same run. No torch, so that a study can name its runs before any starts."""

from dataclasses import asdict, fields

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.runs import Json
from prelingual.training.config import TrainingConfig
from prelingual.training.recipes.presets import Hyperparameters

NOT_IN_THE_RECIPE = {
    # These change only where and how the run is computed and logged.
    *("out", "overwrite", "save_every", "keep_every", "log_every", "track", "micro_batch", "compile"),
    # These have gone into its `Hyperparameters`.
    *("preset", "steps", "epochs", "batch_size", "lr", "dropout", "seed"),
    # These choose its model and its rows, which the caller names by their content.
    *("model", "from_", "architecture", "objective", "reference", "language", "tokens", "fresh"),
    *("train_rows", "holdout", *(field.name for field in fields(TaskConfig))),
}


def recipe_of(config: TrainingConfig, training: Hyperparameters, /, **inputs: object) -> Json:
    """Everything that decides a run's result. Its digest is the run's identity.

    Any other flag counts as soon as it is set, so a new flag tells runs apart and renames no stored run.
    """
    flags = {
        field.name: getattr(config, field.name)
        for field in fields(config)
        if field.name not in NOT_IN_THE_RECIPE and getattr(config, field.name) != field.default
    }
    return {**flags, **inputs, "training": asdict(training)}
