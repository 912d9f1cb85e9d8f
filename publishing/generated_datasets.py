"""Building generated datasets for publishing: one repository per language, and one config on the disk at a time."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from copy import copy
from dataclasses import replace
from functools import partial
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
from prelingual.model_cards.reproduce import config_name, corpus_title
from prelingual.publishing.contents import Publisher, RepositoryContents
from prelingual.publishing.dataset_release import ESTIMATED, dataset_contents, published_configs
from prelingual.publishing.remote import Remote
from prelingual.runs import Json, Run


class GeneratedDatasets:
    """Collects the languages and generated tasks that a study uses, and builds those that are not on the Hub yet."""

    def __init__(self, publisher: Publisher) -> None:
        self.publisher = publisher
        self._recipes: dict[str, dict[str, Json]] = {}
        """The recipes by repository and config name, including those that are already published."""
        self._builds: dict[str, dict[str, BuildConfig]] = defaultdict(dict)
        """How to build each config that is not published yet. Its `out` holds the estimate of that build."""
        self._references: dict[str, dict[str, Path]] = defaultdict(dict)
        self._withheld: set[str] = set()

    def add(self, name: str, seed: int = 0, tokens: int | None = None, reference: Path | None = None) -> str:
        """Add a language or generated task, and return its name on the Hub as ORG/NAME:CONFIG.

        Returns "" if its rows are left out because they need `--word-pairs`. Nothing is built yet: the rows are
        only estimated, which is enough for the checks and for a dry run.
        """
        config = BuildConfig(name, self.publisher.scratch, reference, tokens, seed)
        contents = contents_of(config)
        recipe = contents.recipe
        repo = f"{self.publisher.owner}/{recipe['name'].replace('.', '-')}"
        if repo not in self._recipes:
            self._recipes[repo] = published_configs(self.publisher.remote(repo, "dataset"))
        recipes = self._recipes[repo]
        hub_config = _hub_config_name(recipe)
        if (
            hub_config in recipes
            and not _same_recipe(recipes[hub_config], recipe)
            and recipes[hub_config]["version"] == recipe["version"]
        ):
            # The name is taken by rows with other token frequencies.
            hub_config += f"-ref{recipe['reference'][:6]}" if recipe.get("reference") else "-zipf"
        is_new = hub_config not in recipes or not _same_recipe(recipes[hub_config], recipe)
        if is_new and rows_show_word_pairs(recipe) and not self.publisher.config.word_pairs:
            self._withhold(corpus_title(recipe))
            return ""
        builds = self._builds[repo]  # a repository with nothing new still joins the study's collection
        if is_new:
            recipes[hub_config] = recipe
            builds[hub_config] = replace(config, out=self.publisher.scratch / "estimates" / recipe["name"] / hub_config)
            estimate_build(contents, builds[hub_config].out)
        if reference:
            self._references[repo][hub_config] = reference
        return f"{repo}:{hub_config}"

    def repositories(self) -> list[RepositoryContents]:
        repositories = []
        for repo, builds in self._builds.items():
            estimates = {name: config.out for name, config in builds.items()}
            remote = self.publisher.remote(repo, "dataset")
            contents = dataset_contents(self.publisher, remote, estimates, self._references[repo])
            repositories.append(replace(contents, build=partial(self._build, remote) if builds else None))
        return repositories

    def _build(self, remote: Remote) -> Iterator[RepositoryContents]:
        """Build each new config of a repository, and delete it once the caller has uploaded it."""
        for number, (name, config) in enumerate(self._builds[remote.repo].items()):
            remote = remote.fetched() if number else remote
            with TemporaryDirectory(dir=self.publisher.scratch) as out:
                with redirect_stdout(StringIO()):
                    folder = build(replace(config, out=Path(out))).folder
                # The first part also adds word pairs to the configs that were published without them.
                references = {
                    key: path for key, path in self._references[remote.repo].items() if key == name or not number
                }
                yield dataset_contents(self.publisher, remote, {name: folder}, references)

    def _withhold(self, title: str) -> None:
        if title not in self._withheld:
            note(f"The rows of {title} are left out: they reveal word pairs of a text. Pass --word-pairs to add them.")
        self._withheld.add(title)


def _same_recipe(known: Json, recipe: Json) -> bool:
    return all(known.get(key) == value for key, value in recipe.items() if key != "config")


def _hub_config_name(recipe: Json) -> str:
    """Name a config on the Hub. Each size that differs from the paper's adds a suffix, as does a seed other than 0."""
    task = TASKS.get(recipe["name"])
    shape = recipe["parameters"]
    parts = [config_name(recipe)]
    if "digest" in shape:
        parts.append(shape["digest"][:8])
    language = LANGUAGES.get(recipe["name"])
    usual = language(**language.parse_config(recipe["config"])) if language else Shape  # a config may set its sizes
    if "vocab_size" in shape and shape["vocab_size"] != getattr(task or usual, "vocab_size", None):
        parts.append(f"vocab{shape['vocab_size']}")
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
    """Write a config's `run.json` and `result.json`, but not its rows or reference.

    Sizes and counts are estimated by building one block of each split and scaling up.
    """
    sample = copy(contents)
    if isinstance(sample, TaskContents):
        task = sample.task
        sample.task = copy(task)
        shards = {split: {shard_names(split, 1)[0]: rows} for split, rows in task.rows.items()}
        sample.task.rows = {split: min(rows, BLOCK_TOKENS // task.typical_tokens) for split, rows in task.rows.items()}
    else:
        shards = {split: shard_rows(split, sample.corpus.block_sizes(split)) for split in SPLITS}
        sample.corpus = _FirstBlocks(sample.corpus)
        sample.blocks = dict.fromkeys(SPLITS, 1)
    sizes: dict[str, int] = {}
    with TemporaryDirectory() as scratch, redirect_stderr(StringIO()):  # hide the "Building" progress lines
        result = sample.write(Path(scratch))
        for split, facts in result["splits"].items():
            row_bytes = Path(scratch, shard_names(split, 1)[0]).stat().st_size / facts["rows"]
            sizes |= {name: round(rows * row_bytes) for name, rows in shards[split].items()}
            result["splits"][split] = _scaled(facts, sum(shards[split].values()))
    run = Run(folder, "build", contents.recipe, contents.files)
    with run.claim():
        run.finish({**result, ESTIMATED: sizes})


def _scaled(split: Json, rows: int) -> Json:
    """Scale the counts of a sample of a split up to the split's full number of rows."""
    tokens = {"tokens": round(split["tokens"] * rows / split["rows"])} if "tokens" in split else {}
    return {**split, "rows": rows, **tokens}


class _FirstBlocks(Corpus):
    """A corpus cut down to the first block of each split."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        self.recipe = corpus.recipe
        self.reference = None

    def about(self) -> dict[str, str]:
        return self.corpus.about()

    def block_sizes(self, split: str) -> list[int]:
        return self.corpus.block_sizes(split)[:1]

    def block(self, split: str, index: int) -> Rows:
        return self.corpus.block(split, index)
