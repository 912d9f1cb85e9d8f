"""The README.md of a dataset, a model or a study, from its run files alone."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import yaml

from prelingual.digests import digest
from prelingual.model_cards.markdown import render
from prelingual.model_cards.reproduce import build_command, finetune_command, pretrain_command, task_name
from prelingual.runs import Json

PICTURE, CURVE = "dependencies.svg", "loss.svg"
TAGS = ["prelingual", "artificial-language"]


class Comparison(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Context(NamedTuple):
    """What a model's own files do not say. Without a repository, the card is that of a local folder."""

    repo: str | None = None
    licence: str | None = None
    start: str | None = None
    """The published model that it was fine-tuned from, as ORG/NAME[@REVISION]."""
    base: str | None = None
    """The repository that an adapter is loaded onto."""
    dataset: str | None = None
    """Its published data, as ORG/NAME[@REVISION][:CONFIG]."""
    data: str | None = None
    """For the command that remakes it, as is the next."""
    reference: str | None = None
    comparison: Comparison | None = None
    study: str | None = None
    revisions: Sequence[str] = ()
    curve: bool = False


def dataset_card(configs: list[Json], repo: str | None = None, licence: str | None = None) -> str:
    listed = [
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
    tags = TAGS[:1] if "text" in first else [*TAGS[: 1 if first["columns"] else 2], "synthetic"]
    commands = [
        build_command(each, f"{repo}:{each['config']}" if repo else f"{each['config']}/reference") for each in configs
    ]
    metadata = {"pretty_name": first["name"], "license": licence, "tags": tags, "configs": listed}
    return _card(metadata, "dataset", configs=configs, first=first, commands=commands, repo=repo, licence=licence)


def pretrained_card(recipe: Json, result: Json, context: Context, facts: Json) -> str:
    """`facts` are what the layers above know: the architecture's `title`, the `objective`'s wording, the `verdict` on
    what was learned, and the `finetuning` recipe and `classifier_arguments` that `finetune` would use on STS-B."""
    corpus, pipeline = recipe["corpus"], facts["objective"]["pipeline"]
    # One name and version cover corpora of any size, so the scores are listed under a name that has the sizes.
    sizes = "".join(f",{key}={corpus['parameters'][key]}" for key in ("vocab_size", "min_length", "max_length"))
    metadata = {
        "library_name": "transformers",
        "pipeline_tag": pipeline,
        "license": context.licence,
        "tags": TAGS[: 1 if "text" in corpus else None],
        "datasets": _repos(context.dataset),
        "base_model": next(iter(_repos(context.start)), None),
        "model-index": _model_index(context, pipeline, corpus["name"] + sizes, result),
    }
    command = pretrain_command(recipe, context.dataset, context.start)
    return _card(
        metadata,
        "pretrained",
        recipe=recipe,
        result=result,
        command=command,
        **facts,
        **context._asdict(),
    )


def finetuned_card(recipe: Json, result: Json, context: Context, objective: Mapping[str, str] | None) -> str:
    """`objective` is the wording of the model's objective, if it was fine-tuned as a language model."""
    is_adapter = recipe["mode"] == "layernorm"
    pipeline = objective["pipeline"] if objective else "text-classification"
    parents = _repos(context.base if is_adapter else None if recipe["reinit"] == "all" else context.start)
    metadata = {
        "library_name": "peft" if is_adapter else "transformers",
        "pipeline_tag": None if recipe.get("readout") else pipeline,
        "license": context.licence,
        "tags": TAGS[:1],
        "base_model": parents and parents[0],
        "datasets": _repos(context.dataset),
        "model-index": _model_index(context, pipeline, task_name(recipe["task"]), result),
    }
    outline = result.get("task", {"texts": 2, "classes": []})  # version 0.1 had no other kind
    start = context.start or "path/to/the/pre-trained/model"
    command = finetune_command(
        recipe, start, context.data, context.reference, selects="example" in outline or "objective" in recipe
    )
    return _card(
        metadata,
        "finetuned",
        recipe=recipe,
        result=result,
        task=outline,
        objective=objective,
        command=command,
        **context._asdict(),
    )


def base_card(adapter: str, prepared: bool, licence: str | None) -> str:
    metadata = {"library_name": "transformers", "license": licence, "tags": TAGS[:1]}
    return _card(metadata, "base", adapter=adapter, prepared=prepared, licence=licence)


def study_card(repo: str, licence: str | None, title: str, **values: Any) -> str:
    files = [{"config_name": "default", "data_files": [{"split": "results", "path": "results.csv"}]}]
    metadata = {"pretty_name": title, "license": licence, "tags": TAGS[:1], "configs": files}
    return _card(metadata, "study", repo=repo, licence=licence, title=title, **values)


def _model_index(context: Context, task: str, name: str, result: Json) -> list[Json]:
    data = {"name": name, "type": re.split("[:,]", name)[0]}  # the Hub refuses a type that is not shaped like an id
    if context.dataset:
        source, _, config = context.dataset.partition(":")
        data |= {"type": _repos(source)[0], **({"config": config} if config else {})}
    results = [
        {"task": {"type": task}, "dataset": {**data, "split": split}, "metrics": metrics}
        for split, scores in result["metrics"].items()
        if (
            metrics := [
                {"type": key, "value": value} for key, value in scores.items() if key != "n" and value is not None
            ]
        )
    ]
    return [{"name": (context.repo or data["type"]).split("/")[-1], "results": results}] if results else []


def _repos(name: str | None) -> list[str]:
    return [name.partition(":")[0].partition("@")[0]] if name else []


def _card(metadata: Json, template: str, **values: Any) -> str:
    return with_checksum(metadata, render("prelingual.model_cards", f"{template}.md.jinja", **values))


CARD = "README.md"
SEAL = "\n<!-- Written by prelingual: "


def with_checksum(metadata: Json, text: str) -> str:
    given = {key: value for key, value in metadata.items() if value}
    card = f"---\n{yaml.safe_dump(given, sort_keys=False)}---\n\n{text}"
    return f"{card}{SEAL}{digest(card)} -->\n"


def is_unedited(card: str) -> bool:
    """Whether it is exactly as we wrote it, so that writing it again loses nothing."""
    body, _, seal = card.rpartition(SEAL)
    return seal == f"{digest(body)} -->\n"


def split_card(card: str) -> tuple[Json, str]:
    if match := re.match(r"\s*---\s*\n(.*?)\n---[^\n]*(.*)", card, re.DOTALL):
        metadata = yaml.safe_load(match[1])  # the Hub takes no card whose metadata does not parse
        return metadata if isinstance(metadata, dict) else {}, match[2]
    return {}, card
