"""What a model's card can tell from its own run: where it came from, in names that others can use."""

from dataclasses import asdict

from prelingual.datasets_scripts.readers.hub import split_revision
from prelingual.datasets_scripts.tasks import TASKS
from prelingual.datasets_scripts.tasks.base import LabelledTask
from prelingual.evaluation.analyses.rule_learning import verdict
from prelingual.model_cards.cards import Context, finetuned_card, pretrained_card
from prelingual.model_cards.reproduce import architecture_in
from prelingual.modeling.architectures import ARCHITECTURES
from prelingual.modeling.objectives import OBJECTIVES
from prelingual.runs import Json
from prelingual.training.config import FinetuneConfig
from prelingual.training.recipes.presets import PRESETS


def own_context(recipe: Json, inputs: Json) -> Context:
    """No local path is kept."""
    start = f"{split_revision(inputs['model'])[0]}@{inputs['commit']}" if inputs.get("commit") else None
    if "corpus" in recipe:
        return Context(dataset=inputs.get("published"), start=start)
    kind, splits = TASKS[recipe["task"]["name"]], recipe["task"]["splits"]
    # A score on a part of a dataset must not stand on the Hub as a score on that dataset.
    whole = kind.hub and all(split["rows"] == kind.rows.get(name) for name, split in splits.items() if name != "train")
    return Context(
        start=start,
        # lm cuts its own splits from any text, so their sizes say nothing of whose text it is.
        dataset=str(kind.hub) if whole and issubclass(kind, LabelledTask) else None,
        data="path/to/the/data" if inputs.get("data") else None,
        reference="path/to/the/reference" if inputs.get("reference") else None,
    )


def model_card(recipe: Json, result: Json, context: Context) -> str:
    if "corpus" not in recipe:
        wording = OBJECTIVES[recipe["objective"]].wording if "objective" in recipe else None
        return finetuned_card(recipe, result, context, wording)
    usual = PRESETS[recipe["preset"]].finetuning_for(
        FinetuneConfig(model="", task="stsb"), "stsb", TASKS["stsb"].rows["train"]
    )
    architecture, objective = ARCHITECTURES[architecture_in(recipe)], OBJECTIVES[recipe["objective"]["name"]]
    facts = {
        "title": architecture.title,
        "objective": objective.wording,
        "verdict": verdict(recipe["corpus"], result),
        "finetuning": asdict(usual),
        "classifier_arguments": architecture.dropout_arguments(usual.dropout or 0.0, usual.head_dropout or 0.0)
        | architecture.classifier_settings(objective),
    }
    return pretrained_card(recipe, result, context, facts)
