"""Where a study's tasks and texts come from: the Hub, the folder in `--data`, or a `--source` of their own."""

from pathlib import Path

from prelingual.datasets_scripts.readers.hub import HubDataset
from prelingual.errors import require, unknown
from prelingual.names import parse_name

NAMED_TEXTS = frozendict(
    {
        "wikipedia-en": HubDataset("wikimedia/wikipedia", "20231101.en"),
        "wikipedia-kn": HubDataset("wikimedia/wikipedia", "20231101.kn"),
    }
)
"""Texts that a study file can use by name, so that the same file works with and without `--data`."""


class DataSources:
    """The values of `--data` and `--source`, which together say where each task or text is read from."""

    def __init__(self, data: Path | None, pairs: tuple[str, ...]) -> None:
        self.data = data
        self._overrides: dict[str, str] = {}
        self._requested: set[str] = set()
        for pair in pairs:
            name, _, source = pair.partition("=")
            require(name and source, f"--source takes NAME=PATH or NAME=HUB_ID, not {pair!r}.")
            self._overrides[name] = source

    def find(self, name: str, in_study_file: str | Path | None = None, generated: bool = False) -> Path | None:
        """Find the source of a task or text: its `--source`, else the one in the study file, else `--data`.

        None means the default source, which is the Hub or the task's generator. A generated task ignores `--data`.
        """
        self._requested.add(name)
        if source := self._overrides.get(name, in_study_file):
            return Path(source)
        return None if generated else self.data

    def find_text(self, name: str, config: str | None) -> tuple[str, str | None]:
        """Resolve the name of a text to the `--corpus` and `--config` that `prelingual reference` takes."""
        if name not in NAMED_TEXTS:
            return name, config
        source = self.find(name)
        if source is None:
            return NAMED_TEXTS[name][:2]
        if name in self._overrides:
            return parse_name(str(source))[:2]
        return str(require_subfolder(source, name, name)), None

    def check_all_used(self) -> None:
        """Refuse a `--source` that names nothing in the study. Call this after planning."""
        for name in self._overrides.keys() - self._requested:
            raise unknown("--source", name, sorted(self._requested))


def require_subfolder(data: Path, folder: str, name: str) -> Path:
    """Return the subfolder of `--data` that holds the task or text called `name`, which must exist."""
    require((data / folder).exists(), f"{data} has no {folder}. Put it there, or pass --source {name}=PATH.")
    return data / folder
