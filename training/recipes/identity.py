"""Decide which settings identify a training run. A study uses this to name its runs before any of them starts."""

from dataclasses import fields

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.runs import Json
from prelingual.training.config import TrainingConfig
from prelingual.training.recipes.presets import FLAGS, Hyperparameters

NOT_IN_THE_RECIPE = {
    # These change only where and how the run is computed and logged.
    *("out", "overwrite", "save_every", "keep_every", "log_every", "track", "micro_batch", "compile"),
    # These are already part of the run's `Hyperparameters`.
    *("preset", "epochs", *FLAGS),
    # These choose the model and the data, which the caller identifies by their content.
    *("model", "from_", "architecture", "model_config", "objective", "reference", "language", "tokens", "fresh"),
    *("transfer", "train_rows", "holdout", *(field.name for field in fields(TaskConfig))),
}


def recipe_of(config: TrainingConfig, training: Hyperparameters, /, **inputs: object) -> Json:
    """Collect everything that decides a run's result. The digest of this dictionary is the run's identity.

    A flag outside `NOT_IN_THE_RECIPE` is included only when it differs from its default. So a newly added flag tells
    runs apart without changing the identity of any stored run.
    """
    flags = {
        field.name: getattr(config, field.name)
        for field in fields(config)
        if field.name not in NOT_IN_THE_RECIPE and getattr(config, field.name) != field.default
    }
    return {**flags, **inputs, "training": training.recipe}
