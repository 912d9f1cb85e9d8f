"""The README.md of a dataset or a model, from its run files alone."""

from typing import Any

import yaml

from prelingual.digests import digest
from prelingual.model_cards.markdown import render
from prelingual.runs import Json

CARD = "README.md"
SEAL = "\n<!-- Written by prelingual: "
TAGS = ["prelingual", "artificial-language"]


def dataset_card(configs: list[Json]) -> str:
    """Each config is its recipe and its result in one."""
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
    tags = TAGS[:1] if "text" in configs[0] else [*TAGS, "synthetic"]
    metadata = {"pretty_name": configs[0]["name"], "tags": tags, "configs": listed}
    card = _card(metadata, "dataset.md.jinja", configs=configs, first=configs[0])
    return f"{card}{SEAL}{digest(card)} -->\n"


def is_untouched(card: str) -> bool:
    """Whether a dataset's card is exactly as we wrote it, so that writing it again loses nothing."""
    body, _, seal = card.rpartition(SEAL)
    return seal == f"{digest(body)} -->\n"


def pretrained_card(recipe: Json, result: Json) -> str:
    metadata = {
        "library_name": "transformers",
        "pipeline_tag": "fill-mask",
        "tags": TAGS[: 1 if "text" in recipe["corpus"] else None],
    }
    return _card(metadata, "pretrained.md.jinja", recipe=recipe, result=result)


def finetuned_card(recipe: Json, result: Json) -> str:
    metadata = {"library_name": "transformers", "pipeline_tag": "text-classification", "tags": ["prelingual"]}
    return _card(metadata, "finetuned.md.jinja", recipe=recipe, result=result)


def _card(metadata: Json, template: str, **values: Any) -> str:
    return (
        f"---\n{yaml.safe_dump(metadata, sort_keys=False)}---\n\n{render('prelingual.model_cards', template, **values)}"
    )
