"""The README.md of a dataset, a model or a study, written from its run files.

Each card ends in a checksum, which shows whether someone has edited it since.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import yaml

from prelingual.digests import digest
from prelingual.model_cards.markdown import render
from prelingual.model_cards.reproduce import build_command, finetune_command, pretrain_command, task_name
from prelingual.names import HubModel
from prelingual.runs import Json

CARD = "README.md"
PICTURE = "dependencies.svg"
CURVE = "loss.svg"
TAG = "prelingual"
LANGUAGE_TAG = "artificial-language"
CHECKSUM_PREFIX = "\n<!-- Written by prelingual: "


class Comparison(NamedTuple):
    """A table of scores, such as a model's beside those of training from scratch."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Context(NamedTuple):
    """The facts for a model's card that its run files do not hold. With no `repo`, the card is for a local folder."""

    repo: str | None = None
    licence: str | None = None
    start: str | None = None
    """The published model that training started from, as ORG/NAME[@REVISION]."""
    donors: Mapping[str, str] = frozendict()
    """The published models that `--transfer` took parts from, by part."""
    base: str | None = None
    """The repository that an adapter is loaded onto."""
    dataset: str | None = None
    """The published dataset that the model was trained on, as ORG/NAME[@REVISION][:CONFIG]."""
    data: str | None = None
    """The value of `--data` in the reproduce command."""
    reference: str | None = None
    """The value of `--reference` in the reproduce command."""
    comparison: Comparison | None = None
    study: str | None = None
    """The repository with the results of the study that the model belongs to."""
    revisions: Sequence[str] = ()
    """The branches that hold the model at earlier steps."""
    curve: bool = False
    """Whether the repository has a plot of the loss during training."""
    subfolder: str = ""
    arm: ArmListing | None = None
    """What else the repository holds, if it is that of a study's arm."""


class ListedModel(NamedTuple):
    """A model in an arm's repository."""

    recipe: Json
    result: Json
    context: Context
    pipeline: str
    """The `transformers` pipeline of a language model. Empty for a classifier."""
    seeds: str
    score: str


class ArmListing(NamedTuple):
    """The models in the repository of one arm of a study, and what `analyze` found in them."""

    name: str
    groups: Mapping[str, Sequence[ListedModel]]
    """The models by title, such as that of a task. Those of one group are opened in the same way."""
    heads: Comparison | None


def dataset_card(configs: list[Json], repo: str | None = None, licence: str | None = None) -> str:
    """Write the card of a dataset. `configs` holds the result of `describe_config` for each of its configs."""
    hub_configs = [
        {
            "config_name": config["config"],
            "version": config["version"],
            # `datasets` keys its cache on this text, and would otherwise return the rows of an earlier build.
            "description": f"content {digest({name: split['digest'] for name, split in config['splits'].items()})}",
            "data_files": [{"split": split, "path": f"{config['config']}/{split}-*"} for split in config["splits"]],
        }
        for config in configs
    ]
    first = configs[0]
    if "text" in first:
        tags = [TAG]
    elif first["columns"]:  # only a generated task describes its columns
        tags = [TAG, "synthetic"]
    else:
        tags = [TAG, LANGUAGE_TAG, "synthetic"]
    commands = [
        build_command(each, f"{repo}:{each['config']}" if repo else f"{each['config']}/reference") for each in configs
    ]
    metadata = {"pretty_name": first["name"], "license": licence, "tags": tags, "configs": hub_configs}
    return _card(metadata, "dataset", configs=configs, first=first, commands=commands, repo=repo, licence=licence)


def pretrained_card(recipe: Json, result: Json, context: Context, facts: Json) -> str:
    """Write the card of a pre-trained model.

    `facts` holds what this package cannot import: the architecture's `title`, the wording for the `objective`, the
    `verdict` on what was learned, and the `finetuning` recipe and `classifier_arguments` that `finetune` would use on
    STS-B.
    """
    corpus = recipe["corpus"]
    pipeline = facts["objective"]["pipeline"]
    # Corpora of different sizes share a name and version, so the scores are listed under a name with the sizes.
    sizes = "".join(f",{key}={corpus['parameters'][key]}" for key in ("vocab_size", "min_length", "max_length"))
    metadata = {
        "library_name": "transformers",
        "pipeline_tag": pipeline,
        "license": context.licence,
        "tags": [TAG] if "text" in corpus else [TAG, LANGUAGE_TAG],
        "datasets": [_repo_id(context.dataset)] if context.dataset else None,
        "base_model": _repo_id(context.start),
        "model-index": _model_index(context, pipeline, corpus["name"] + sizes, result),
    }
    return _card(
        metadata,
        "pretrained",
        recipe=recipe,
        result=result,
        command=_command_of(recipe, result, context),
        **facts,
        **context._asdict(),
    )


def finetuned_card(recipe: Json, result: Json, context: Context, objective: Mapping[str, str] | None) -> str:
    """Write the card of a fine-tuned model or LayerNorm adapter.

    `objective` holds the wording for the model's objective if it was fine-tuned as a language model, and is None
    otherwise.
    """
    is_adapter = recipe["mode"] == "layernorm"
    pipeline = objective["pipeline"] if objective else "text-classification"
    if "prompt" in _task_outline(result):
        pipeline = "text-generation"
    if is_adapter:
        base_model = context.base
    elif recipe["reinit"] == "all":
        base_model = None
    else:
        base_model = context.start
    metadata = {
        "library_name": "peft" if is_adapter else "transformers",
        "pipeline_tag": None if recipe.get("readout") else pipeline,
        "license": context.licence,
        "tags": [TAG],
        "base_model": _repo_id(base_model),
        "datasets": [_repo_id(context.dataset)] if context.dataset else None,
        "model-index": _model_index(context, pipeline, task_name(recipe["task"]), result),
    }
    return _card(
        metadata,
        "finetuned",
        recipe=recipe,
        result=result,
        task=_task_outline(result),
        objective=objective,
        command=_command_of(recipe, result, context),
        **context._asdict(),
    )


def arm_card(context: Context) -> str:
    """Write the card of an arm's repository that has no model at its root."""
    metadata = {"library_name": "transformers", "license": context.licence, "tags": [TAG]}
    return _card(metadata, "arm", **context._asdict())


def base_card(adapter: str, prepared: bool, licence: str | None) -> str:
    """Write the card of the model that an adapter is loaded onto.

    `prepared` says whether prelingual changed that model for the task, for example by adding embedding rows.
    """
    metadata = {"library_name": "transformers", "license": licence, "tags": [TAG]}
    return _card(metadata, "base", adapter=adapter, prepared=prepared, licence=licence)


def study_card(repo: str, licence: str | None, title: str, **values: Any) -> str:
    """Write the card of the dataset that holds a study's results. `values` go to the template."""
    files = [{"config_name": "default", "data_files": [{"split": "results", "path": "results.csv"}]}]
    metadata = {"pretty_name": title, "license": licence, "tags": [TAG], "configs": files}
    return _card(metadata, "study", repo=repo, licence=licence, title=title, **values)


def with_checksum(metadata: Json, text: str) -> str:
    """Assemble a card from its YAML metadata and its text, and append a checksum. Empty metadata is left out."""
    present = {key: value for key, value in metadata.items() if value}
    card = f"---\n{yaml.safe_dump(present, sort_keys=False)}---\n\n{text}"
    return f"{card}{CHECKSUM_PREFIX}{digest(card)} -->\n"


def is_unedited(card: str) -> bool:
    """Return whether a card still matches its checksum, in which case replacing it loses nobody's edits."""
    body, _, checksum = card.rpartition(CHECKSUM_PREFIX)
    return checksum == f"{digest(body)} -->\n"


def split_card(card: str) -> tuple[Json, str]:
    """Split a card into its YAML metadata and its text."""
    if match := re.match(r"\s*---\s*\n(.*?)\n---[^\n]*(.*)", card, re.DOTALL):
        metadata = yaml.safe_load(match[1])  # the Hub takes no card whose metadata does not parse
        return metadata if isinstance(metadata, dict) else {}, match[2]
    return {}, card


def _model_index(context: Context, task: str, name: str, result: Json) -> list[Json]:
    """Build the `model-index` metadata, from which the Hub shows a model's scores."""
    # The Hub refuses a type that is not shaped like a repository id.
    data: Json = {"name": name, "type": re.split("[:,]", name)[0]}
    if context.dataset:
        source, _, config = context.dataset.partition(":")
        data["type"] = _repo_id(source)
        if config:
            data["config"] = config
    results = []
    for split, scores in result["metrics"].items():
        metrics = [{"type": key, "value": value} for key, value in scores.items() if key != "n" and value is not None]
        if metrics:
            results.append({"task": {"type": task}, "dataset": {**data, "split": split}, "metrics": metrics})
    return [{"name": (context.repo or data["type"]).split("/")[-1], "results": results}] if results else []


def _command_of(recipe: Json, result: Json, context: Context) -> str:
    """Return the commands that reproduce a run. Only a pre-training recipe has a corpus."""
    if "corpus" in recipe:
        return pretrain_command(recipe, context.dataset, context.start)
    start = context.start or "path/to/the/pre-trained/model"
    selects_best_step = "example" in _task_outline(result) or "objective" in recipe
    return finetune_command(recipe, start, context.data, context.reference, selects_best_step, dict(context.donors))


def _task_outline(result: Json) -> Json:
    return result.get("task", {"texts": 2, "classes": []})  # version 0.1 had only regression on text pairs


def _repo_id(name: str | None) -> str | None:
    """Strip the subfolder, revision and config from the name of a model or a dataset on the Hub."""
    return HubModel.parse(name.partition(":")[0]).repo if name else None


def _card(metadata: Json, template: str, **values: Any) -> str:
    values |= {"command_of": _command_of, "task_outline": _task_outline}
    return with_checksum(metadata, render("prelingual.model_cards", f"{template}.md.jinja", **values))
