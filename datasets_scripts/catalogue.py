"""The `languages` and `tasks` commands."""

from prelingual.console import print_table
from prelingual.datasets_scripts.config import LanguagesConfig, TasksConfig
from prelingual.datasets_scripts.languages import KEYS, LANGUAGES
from prelingual.datasets_scripts.tasks import TASKS


def languages(config: LanguagesConfig) -> None:
    rows = [(kind.name, " ".join(kind.configs), kind.version, kind.rule) for kind in LANGUAGES.values()]
    print_table(["Language", "Configs (default first)", "Version", "Rule"], rows)
    print(f"Name one as NAME[:CONFIG][,key=value...], with the keys {', '.join(KEYS)}.")


def tasks(config: TasksConfig) -> None:
    rows = [(kind.name, " ".join(kind.metrics), kind.source, kind.summary) for kind in TASKS.values()]
    print_table(["Task", "Metrics", "Without --data", "What is predicted"], rows)
