"""A study's generated datasets, built for publishing: a repository to a language, and a name to each variant."""

import io
from collections import defaultdict
from contextlib import redirect_stderr, redirect_stdout
from copy import copy
from dataclasses import replace
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

from prelingual.console import note
from prelingual.datasets_scripts.build import LanguageContents, TaskContents, build, contents_of
from prelingual.datasets_scripts.card_facts import rows_show_word_pairs
from prelingual.datasets_scripts.config import PAPER_TOKENS, BuildConfig
from prelingual.datasets_scripts.corpora.built import shard_names, shard_rows
from prelingual.datasets_scripts.corpora.corpus import BLOCK_TOKENS, SPLITS, Corpus
from prelingual.datasets_scripts.languages import LANGUAGES
from prelingual.datasets_scripts.languages.base import Shape
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tasks import TASKS
from prelingual.model_cards.reproduce import config_name, title_of
from prelingual.publishing.contents import Publisher, RepositoryContents
from prelingual.publishing.dataset_release import ESTIMATED, dataset_package, published_configs
from prelingual.runs import Json, Run


class GeneratedDatasets:
    def __init__(self, desk: Publisher) -> None:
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

    def packages(self) -> list[RepositoryContents]:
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


def estimate_build(contents: LanguageContents | TaskContents, folder: Path) -> None:
    """Write the run files of a config, with estimated figures and without its rows or reference."""
    sample = copy(contents)
    if isinstance(sample, TaskContents):
        task, sample.task = sample.task, copy(sample.task)
        shards = {split: {shard_names(split, 1)[0]: rows} for split, rows in task.rows.items()}
        sample.task.rows = {split: min(rows, BLOCK_TOKENS // task.typical_tokens) for split, rows in task.rows.items()}
    else:
        shards = {split: shard_rows(split, sample.corpus.block_sizes(split)) for split in SPLITS}
        sample.corpus, sample.blocks = _FirstBlocks(sample.corpus), dict.fromkeys(SPLITS, 1)
    sizes = dict[str, int]()
    with TemporaryDirectory() as scratch, redirect_stderr(StringIO()):  # its progress would say "Building"
        result = sample.write(Path(scratch))
        for split, about in result["splits"].items():
            row_bytes = Path(scratch, shard_names(split, 1)[0]).stat().st_size / about["rows"]
            sizes |= {name: round(rows * row_bytes) for name, rows in shards[split].items()}
            result["splits"][split] = _scaled(about, sum(shards[split].values()))
    run = Run(folder, "build", contents.recipe, contents.files)
    with run.claim():
        run.finish({**result, ESTIMATED: sizes})


def _scaled(split: Json, rows: int) -> Json:
    tokens = {"tokens": round(split["tokens"] * rows / split["rows"])} if "tokens" in split else {}
    return {**split, "rows": rows, **tokens}


class _FirstBlocks(Corpus):
    """A corpus cut down to the first block of each split."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus, self.recipe, self.reference = corpus, corpus.recipe, None

    def about(self) -> dict[str, str]:
        return self.corpus.about()

    def block_sizes(self, split: str) -> list[int]:
        return self.corpus.block_sizes(split)[:1]

    def block(self, split: str, index: int) -> Rows:
        return self.corpus.block(split, index)
