"""The `languages` and `tasks` commands, which list what is built in."""

from textwrap import fill

from prelingual.datasets_scripts.config import LanguagesConfig, TasksConfig
from prelingual.datasets_scripts.languages import LANGUAGES
from prelingual.datasets_scripts.languages.base import KEYS
lazy from prelingual.datasets_scripts.tasks import TASKS


def languages(config: LanguagesConfig) -> None:
    """Print each built-in language with its rule and configs, and then how to name a language."""
    for language in LANGUAGES.values():
        _print_entry(f"{language.name} (version {language.version})", language.rule, *_config_lines(language.configs))
    _print_entry(
        "text:PATH, or text:HUB_ID[:CONFIG]",
        "Your own natural text. For a table, column=NAME selects the column that holds the text.",
    )
    _print_entry("FILE.py", "Your own language: a function row(rng, length, tokens) that returns a list of integers.")
    print(
        "Name a language as NAME[:CONFIG][,key=value...].\n"
        f"The keys are {', '.join(KEYS)}.\n"
        "Add control=shuffled or control=unigram for one of its matched controls.\n"
        "Mix several languages as A,weight=3+B."
    )


def tasks(config: TasksConfig) -> None:
    """Print each task with its configs, its metrics and the source of its data."""
    for task in TASKS.values():
        facts = f"Metrics: {', '.join(task.metrics)}. Without --data: {task.source()}."
        _print_entry(task.name, task.summary, *_config_lines(task.configs), facts)


def _config_lines(names: tuple[str, ...]) -> list[str]:
    return [f"Configs (the first is the default): {' '.join(names)}"] if names != ("default",) else []


def _print_entry(title: str, *paragraphs: str) -> None:
    wrapped = [
        fill(text, 79, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False) for text in paragraphs
    ]
    print(title, *wrapped, "", sep="\n")
