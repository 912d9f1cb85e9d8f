"""The `languages` and `tasks` commands."""

from textwrap import fill

from prelingual.datasets_scripts.config import LanguagesConfig, TasksConfig
from prelingual.datasets_scripts.languages import LANGUAGES
from prelingual.datasets_scripts.languages.base import KEYS
lazy from prelingual.datasets_scripts.tasks import TASKS


def languages(config: LanguagesConfig) -> None:
    for kind in LANGUAGES.values():
        _print_entry(f"{kind.name} (version {kind.version})", kind.rule, *_configs(kind.configs))
    _print_entry(
        "text:PATH, or text:HUB_ID[:CONFIG]", "Your own natural text. The key column names a table's text column."
    )
    _print_entry("FILE.py", "Your own language: a function row(rng, length, tokens) that returns a list of integers.")
    print(
        f"Name one as NAME[:CONFIG][,key=value...].\nThe keys are {', '.join(KEYS)}.\n"
        "control=shuffled and control=unigram give its matched controls.\nMix several as A,weight=3+B."
    )


def tasks(config: TasksConfig) -> None:
    for kind in TASKS.values():
        facts = f"Metrics: {', '.join(kind.metrics)}. Without --data: {kind.source()}."
        _print_entry(kind.name, kind.summary, *_configs(kind.configs), facts)


def _configs(names: tuple[str, ...]) -> list[str]:
    return [f"Configs, the default first: {' '.join(names)}"] if names != ("default",) else []


def _print_entry(title: str, *paragraphs: str) -> None:
    wrapped = [
        fill(text, 79, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False) for text in paragraphs
    ]
    print(title, *wrapped, "", sep="\n")
