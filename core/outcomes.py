"""What a command leaves in its folder, as an object."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from prelingual.errors import InputError
from prelingual.runs import Json, Run, read_metrics, read_result, read_run


@dataclass(frozen=True, eq=False)
class Outcome:
    """It stands for its folder wherever a path is taken."""

    folder: Path
    recipe: Json = field(repr=False)
    """Every setting that decided it, as in `run.json`."""
    result: Json = field(repr=False)
    """As in `result.json`."""

    @classmethod
    def of(cls, run: Run, result: Json) -> Self:
        return cls(run.folder, run.recipe, result)

    @classmethod
    def open(cls, folder: Path | str) -> Self:
        """A run that finished earlier."""
        run, result = read_run(Path(folder)), read_result(Path(folder))
        if run is None or result is None:
            raise InputError(f"{folder} holds no finished run.")
        return cls(Path(folder), run["recipe"], result)

    @property
    def metrics(self) -> dict[str, dict[str, float | None]]:
        """By split and metric."""
        return self.result.get("metrics", {})

    @property
    def history(self) -> list[Json]:
        """Of training: the lines of `metrics.jsonl`."""
        return read_metrics(self.folder)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.folder)!r}{f', metrics={self.metrics}' if self.metrics else ''})"
