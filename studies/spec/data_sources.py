"""Where a study's tasks and texts come from: the Hub, the folder in `--data`, or a `--source` of their own."""

from pathlib import Path

from prelingual.datasets_scripts.readers.hub import HubDataset
from prelingual.errors import require, unknown
from prelingual.names import parse_name

CORPORA = {
    "wikipedia-en": HubDataset("wikimedia/wikipedia", "20231101.en"),
    "wikipedia-kn": HubDataset("wikimedia/wikipedia", "20231101.kn"),
}
"""Texts that a study file may name, so that the same file serves with and without `--data`."""


def folder_in(data: Path, folder: str, name: str) -> Path:
    """The part of `--data` that holds the source of this name."""
    require((data / folder).exists(), f"{data} has no {folder}. Put it there, or pass --source {name}=PATH.")
    return data / folder


class DataSources:
    def __init__(self, data: Path | None, pairs: tuple[str, ...]) -> None:
        self.data, self.asked = data, set[str]()
        for pair in pairs:
            require(all(pair.partition("=")), f"--source takes NAME=PATH or NAME=HUB_ID, not {pair!r}.")
        self.own = {name: source for name, _, source in (pair.partition("=") for pair in pairs)}

    def find(self, name: str, given: str | Path | None = None, generated: bool = False) -> Path | None:
        """None stands for the usual source. `given` is what the study file says."""
        self.asked.add(name)
        source = self.own.get(name, given)
        return Path(source) if source else None if generated else self.data

    def text(self, name: str, config: str | None) -> tuple[str, str | None]:
        """A corpus and its config, as `prelingual reference` takes them."""
        if name not in CORPORA:
            return name, config
        source = self.find(name)
        if source is None:
            return CORPORA[name][:2]
        if name in self.own:
            return parse_name(str(source))[:2]
        return str(folder_in(source, name, name)), None

    def check_all_used(self) -> None:
        for name in self.own.keys() - self.asked:
            raise unknown("--source", name, sorted(self.asked))
