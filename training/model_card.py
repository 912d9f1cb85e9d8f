"""Build the model card of a pre-training or fine-tuning run from what the run recorded."""

from dataclasses import asdict

from prelingual.datasets_scripts.readers.hub import split_revision
from prelingual.datasets_scripts.tasks import TASKS
from prelingual.datasets_scripts.tasks.base import LabelledTask
from prelingual.evaluation.analyses.rule_learning import verdict
from prelingual.model_cards.cards import Context, finetuned_card, pretrained_card
from prelingual.model_cards.reproduce import architecture_in
from prelingual.modeling.architectures import architecture_named, classifier_settings
from prelingual.modeling.objectives import OBJECTIVES
from prelingual.runs import Json
from prelingual.training.config import FinetuneConfig
from prelingual.training.recipes.presets import PRESETS


def card_context(recipe: Json, inputs: Json) -> Context:
    """Return the model and dataset that a run started from, under names that other people can use.

    Local paths are left out, or replaced by placeholders.
    """
    start = _published_name(inputs)
    if "corpus" in recipe:
        return Context(dataset=inputs.get("published"), start=start)
    task_class, splits = TASKS[recipe["task"]["name"]], recipe["task"]["splits"]
    # The Hub would show a score on part of a dataset as a score on all of it, so the card names only a whole one.
    # The task `lm` makes its own splits from any text, so their sizes cannot show which dataset it used.
    scored_whole_dataset = (
        task_class.hub is not None
        and issubclass(task_class, LabelledTask)
        and all(split["rows"] == task_class.rows.get(name) for name, split in splits.items() if name != "train")
    )
    return Context(
        start=start,
        donors={part: name for part, donor in inputs.get("donors", {}).items() if (name := _published_name(donor))},
        dataset=str(task_class.hub) if scored_whole_dataset else None,
        data="path/to/the/data" if inputs.get("data") else None,
        reference="path/to/the/reference" if inputs.get("reference") else None,
    )


def _published_name(model: Json) -> str | None:
    """Return ORG/NAME@COMMIT for a model that a run took from the Hub, and None for a local one."""
    return f"{split_revision(model['model'])[0]}@{model['commit']}" if model.get("commit") else None


def model_card(recipe: Json, result: Json, context: Context) -> str:
    """Return the text of the card. Only a pre-training recipe has a corpus, which tells the two kinds apart."""
    if "corpus" not in recipe:
        wording = OBJECTIVES[recipe["objective"]].wording if "objective" in recipe else None
        return finetuned_card(recipe, result, context, wording)
    # The card's fine-tuning example uses the preset's hyperparameters for STS-B.
    finetuning = PRESETS[recipe["preset"]].finetuning_for(
        FinetuneConfig(model="", task="stsb"), "stsb", TASKS["stsb"].rows["train"]
    )
    name = architecture_in(recipe)
    architecture = architecture_named(name)
    objective = OBJECTIVES[recipe["objective"]["name"]]
    facts = {
        "title": architecture.title or name,
        "objective": objective.wording,
        "verdict": verdict(recipe["corpus"], result),
        "finetuning": asdict(finetuning),
        "classifier_arguments": architecture.dropout_arguments(
            finetuning.dropout or 0.0, finetuning.head_dropout or 0.0
        )
        | classifier_settings(name, objective),
    }
    return pretrained_card(recipe, result, context, facts)
