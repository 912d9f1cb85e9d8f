"""A study's generated datasets, built for publishing: a repository to a language, and a name to each variant."""

import io
from collections import defaultdict
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

from prelingual.console import note
from prelingual.datasets_scripts.build import build, contents_of
from prelingual.datasets_scripts.config import PAPER_TOKENS, BuildConfig
from prelingual.datasets_scripts.describing import rows_show_word_pairs
from prelingual.datasets_scripts.estimating import estimate_build
from prelingual.datasets_scripts.languages import LANGUAGES
from prelingual.datasets_scripts.languages.base import Shape
from prelingual.datasets_scripts.tasks import TASKS
from prelingual.evaluation.publishing.configs import dataset_package, published_configs
from prelingual.evaluation.publishing.packages import Desk, Package
from prelingual.model_cards.remaking import config_name, title_of
from prelingual.runs import Json


class Shelf:
    def __init__(self, desk: Desk) -> None:
        self.desk = desk
        self._recipes: dict[str, dict[str, Json]] = {}
        """By repository and config, with those that are published already."""
        self._folders: dict[str, dict[str, Path]] = defaultdict(dict)
        self._references: dict[str, dict[str, Path]] = defaultdict(dict)
        self._withheld: set[str] = set()

    def add(self, name: str, seed: int = 0, tokens: int | None = None, reference: Path | None = None) -> str:
        """Returns its name on the Hub, as ORG/NAME:CONFIG, or "" if its rows need --word-pairs and stay here.

        What is on the Hub already is not built, and a dry run only estimates.
        """
        config = BuildConfig(name, self.desk.scratch, reference, tokens, seed)
        contents = contents_of(config)
        recipe = contents.recipe
        repo = f"{self.desk.owner}/{recipe['name'].replace('.', '-')}"
        if repo not in self._recipes:
            self._recipes[repo] = published_configs(self.desk.look(repo, "dataset"))
        known, alias = self._recipes[repo], _sized(recipe)
        if alias in known and not _same(known[alias], recipe) and known[alias]["version"] == recipe["version"]:
            alias += f"-ref{recipe['reference'][:6]}" if recipe.get("reference") else "-zipf"
        is_new = alias not in known or not _same(known[alias], recipe)
        if is_new and rows_show_word_pairs(recipe) and not self.desk.config.word_pairs:
            self._withhold(title_of(recipe))
            return ""
        folders = self._folders[repo]  # a repository with nothing new still joins the study's collection
        if is_new:
            out = self.desk.scratch / "datasets" / recipe["name"] / alias
            known[alias], folders[alias] = recipe, out / config_name(recipe)
            if self.desk.config.dry_run:
                estimate_build(contents, folders[alias])
            else:
                with redirect_stdout(io.StringIO()):
                    build(replace(config, out=out))
        if reference:
            self._references[repo][alias] = reference
        return f"{repo}:{alias}"

    def packages(self) -> list[Package]:
        return [
            dataset_package(self.desk, self.desk.look(repo, "dataset"), folders, self._references[repo])
            for repo, folders in self._folders.items()
        ]

    def _withhold(self, title: str) -> None:
        if title not in self._withheld:
            note(f"The rows of {title} are left out: they show the word pairs of a text. --word-pairs sends them.")
        self._withheld.add(title)


def _same(known: Json, recipe: Json) -> bool:
    return all(known.get(key) == value for key, value in recipe.items() if key != "config")


def _sized(recipe: Json) -> str:
    """The plain name is kept for the paper's sizes and seed 0."""
    task, shape = TASKS.get(recipe["name"]), recipe["parameters"]
    parts = [config_name(recipe), *([shape["digest"][:8]] if "digest" in shape else [])]
    if "vocab_size" in shape and shape["vocab_size"] != getattr(task or Shape, "vocab_size", None):
        parts.append(f"vocab{shape['vocab_size']}")
    usual = LANGUAGES.get(recipe["name"], Shape)
    if "train" in shape:
        parts.append(f"train{shape['train']}")
    if not task and (shape["min_length"], shape["max_length"]) != (usual.min_length, usual.max_length):
        parts.append(f"rows{shape['min_length']}to{shape['max_length']}")
    if recipe.get("tokens", PAPER_TOKENS) != PAPER_TOKENS:
        parts.append(f"tokens{recipe['tokens']}")
    if recipe["seed"]:
        parts.append(f"seed{recipe['seed']}")
    return "-".join(parts[1:] if len(parts) > 1 and parts[0] == "default" else parts)
