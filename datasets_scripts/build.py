"""The `build` command: one config of a dataset, in the Hub's layout, beside the folder's others."""

from collections.abc import Sequence
from pathlib import Path

from prelingual.datasets_scripts.built import built_configs
from prelingual.datasets_scripts.config import BuildConfig
from prelingual.datasets_scripts.contents import LanguageContents, TaskContents
from prelingual.datasets_scripts.describing import describe_config
from prelingual.datasets_scripts.names import parse_name
from prelingual.datasets_scripts.tasks import TASKS
from prelingual.errors import require
from prelingual.files import remove, scratch, write_text
from prelingual.model_cards.cards import dataset_card
from prelingual.model_cards.remaking import config_name
from prelingual.model_cards.seals import CARD, is_untouched
from prelingual.outcomes import Outcome
from prelingual.runs import Run, lock, read_result, require_unused


def build(config: BuildConfig, without: Sequence[str] = ()) -> Outcome:
    """`without` are passages that a text must leave out, since a study will score its models on them."""
    contents = LanguageContents(config, without) if without else contents_of(config)
    run = Run(config.out / config_name(contents.recipe), "build", contents.recipe, contents.files)
    _check(run, config.overwrite)
    with lock(config.out):
        _check(run, config.overwrite)
        result = None if config.overwrite else read_result(run.folder)
        if result is None:
            # The old config stays whole until the new one is complete.
            with scratch(run.folder) as staged:
                staged.mkdir()
                result = contents.write(staged)
                with run.claim(config.overwrite):
                    for name in run.files:
                        remove(run.folder / name)
                        (staged / name).rename(run.folder / name)
                    run.finish(result)
        _write_card(config.out)
    sizes = " and ".join(f"{split['rows']:,} {name} rows" for name, split in result["splits"].items())
    print(f"{run.folder}: {sizes}. Open it with load_dataset({str(config.out)!r}, {run.folder.name!r}).")
    return Outcome.of(run, result)


def contents_of(config: BuildConfig) -> TaskContents | LanguageContents:
    return (TaskContents if parse_name(config.language).base in TASKS else LanguageContents)(config)


def _check(run: Run, overwrite: bool) -> None:
    dataset = run.folder.parent
    configs = built_configs(dataset)
    if not configs:
        require_unused(dataset)
    run.check(overwrite)
    others = {record["recipe"]["name"] for name, record in configs.items() if name != run.folder.name}
    others.discard(run.recipe["name"])
    require(not others, f"{dataset} holds {', '.join(others)}, and a dataset is one language. Choose another --out.")
    card = dataset / CARD
    require(
        not card.exists() or is_untouched(card.read_text(encoding="utf-8", errors="replace")),
        f"{card} has been edited, and building would write it anew. Move it away first.",
    )


def _write_card(dataset: Path) -> None:
    finished = [
        describe_config(name, record["recipe"], result)
        for name, record in built_configs(dataset).items()
        if (result := read_result(dataset / name))
    ]
    write_text(dataset / CARD, dataset_card(finished))
