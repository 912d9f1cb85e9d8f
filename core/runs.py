"""A run's folder: who may write there, what was asked (`run.json`) and what came of it (`result.json`)."""

import json
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from filelock import FileLock, Timeout

from prelingual.digests import digest
from prelingual.errors import InputError, require
from prelingual.files import read_json, remove, slug, write_json

FORMAT = 1
RUN, RESULT, METRICS = "run.json", "result.json", "metrics.jsonl"
KEPT = "kept"
DIVERGED = "diverged.json"
"""In place of a result, where the loss or the weights stopped being finite."""
LIBRARIES = (
    "prelingual",
    "torch",
    "transformers",
    "tokenizers",
    "accelerate",
    "peft",
    "datasets",
    "numpy",
    "scipy",
    "scikit-learn",
)

Json = dict[str, Any]


@dataclass(frozen=True)
class Run:
    folder: Path
    stage: str
    recipe: Json
    """Everything that decides the result, with inputs named by content. Its digest is the run's identity."""
    files: Sequence[str]
    """What the run writes that is fit to share."""
    private: Sequence[str] = ()
    """The other files and folders that it writes."""
    details: Json = field(default_factory=dict)
    """Recorded, but no part of the identity: the runtime, and where the inputs lay."""
    grows: bool = False
    """Whether a later recipe may add or drop settings, so long as it changes none."""

    def check(self, overwrite: bool = False) -> None:
        """Refuse a folder that holds another run, or files that are not ours. Writes nothing."""
        old = read_run(self.folder)
        if old is None:
            require_unused(self.folder)
            return
        require(old["stage"] == self.stage, f"{self.folder} already holds a {old['stage']} run. Choose another --out.")
        _require_ours(self.folder, old, self._names)
        if overwrite:
            return
        advice = "Choose another --out, or replace it with --overwrite."
        changes = differences(_comparable(old, self.recipe), self.recipe, shared_only=self.grows)
        require(not changes, f"{self.folder} holds a run with other settings ({'; '.join(changes)}). {advice}")

    @contextmanager
    def claim(self, overwrite: bool = False) -> Iterator[Json | None]:
        """Hold the folder for this run. Yields the result if the run has already finished."""
        self.check(overwrite)
        with lock(self.folder):
            self.check(overwrite)  # another command may have come between
            old = read_run(self.folder)
            if self.grows:
                remove(self.folder / RESULT)
            elif old and overwrite:
                for name in [RESULT, *_names(old)]:
                    remove(self.folder / name)
                old = None
            result = read_result(self.folder)
            if result is None:
                write_json(self.folder / RUN, self._record(old))
            yield result

    def finish(self, result: Json) -> Json:
        write_json(self.folder / RESULT, result)
        return result

    @property
    def _names(self) -> list[str]:
        return [*self.files, *self.private]

    def _record(self, old: Json | None) -> Json:
        record = {
            "format": FORMAT,
            "stage": self.stage,
            "id": digest(self.recipe),
            "recipe": self.recipe,
            **self.details,
            "versions": _versions(),
            "files": list(self.files),
            "private": sorted({*self.private, *(old["private"] if old else ())}),
        }
        if old and "runtime" in old:  # a resumed run may have been computed in more than one way
            earlier = [*old.get("earlier_runtimes", []), old["runtime"]]
            if earlier := [runtime for runtime in earlier if runtime != record["runtime"]]:
                record["earlier_runtimes"] = earlier
        return record


def amend(folder: Path, files: Sequence[str], **details: Any) -> Json:
    """Let a stored run have these files and details too, as a migration does."""
    with lock(folder):
        record = read_json(folder / RUN)
        _require_ours(folder, record, files)
        record |= {**details, "files": list(dict.fromkeys([*record["files"], *files]))}
        write_json(folder / RUN, record)
    return record


def default_folder(name: str, recipe: Json) -> Path:
    """Named after the recipe, so that the same command finds its run again and no other does."""

    def named(recipe: Json) -> Path:
        return Path("runs") / f"{slug(name)}-{digest(recipe)[:8]}"

    # Before version 0.4, a precision that the user set was no part of the name.
    earlier = named({key: value for key, value in recipe.items() if key != "precision"})
    stored = read_run(earlier) if "precision" in recipe and not named(recipe).exists() else None
    return earlier if stored and precision_of(stored) == recipe["precision"] else named(recipe)


def precision_of(record: Json) -> str | None:
    """The precision that a stored run was computed in, or None if a resume changed it."""
    used = {runtime["precision"] for runtime in [record["runtime"], *record.get("earlier_runtimes", [])]}
    return used.pop() if len(used) == 1 else None


def read_run(folder: Path) -> Json | None:
    if not (folder / RUN).is_file():
        return None
    record = read_json(folder / RUN)
    if not isinstance(record, dict) or not {"format", "stage", "recipe"} <= record.keys():
        return None  # some other program's run.json
    require(record["format"] <= FORMAT, f"{folder} was written by a newer prelingual. Upgrade to open it.")
    return record


def read_result(folder: Path) -> Json | None:
    return read_json(folder / RESULT) if (folder / RESULT).is_file() else None


def has_diverged(folder: Path) -> bool:
    return (folder / DIVERGED).is_file()


def read_metrics(folder: Path) -> list[Json]:
    return [json.loads(line) for line in (folder / METRICS).read_text().splitlines()]


def loss_curve(folder: Path, points: int = 100) -> tuple[list[int], list[float]]:
    """Steps and losses, as means over even spans, so that a plot does not grow with the run."""
    lines = read_metrics(folder)
    size = max(1, -(-len(lines) // points))
    spans = [lines[first : first + size] for first in range(0, len(lines), size)]
    return [span[-1]["step"] for span in spans], [fmean(line["loss"] for line in span) for span in spans]


def require_unused(folder: Path) -> None:
    require(folder.is_dir() or not folder.exists(), f"{folder} is a file, but --out needs a folder.")
    if found := sorted(path.name for path in folder.glob("[!.]*")):
        raise InputError(
            f"{folder} is already used: it holds {', '.join(found[:3])}, and no run that this one may replace. "
            "Choose a new or empty folder."
        )


@contextmanager
def lock(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other commands out of it. The system frees the lock if we are killed."""
    guard = FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        guard.acquire(timeout=2)
    except Timeout:
        raise InputError(f"Another command is writing to {folder}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        guard.release()


def differences(old: Json, new: Json, shared_only: bool = False, prefix: str = "") -> list[str]:
    found = []
    for key in sorted(old.keys() & new.keys() if shared_only else old.keys() | new.keys()):
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            found += differences(before, after, shared_only, f"{prefix}{key}.")
        elif digest(before) != digest(after):  # as JSON, where a tuple is a list
            found.append(f"{prefix}{key} is {before} there and {after} here")
    return found


def _comparable(record: Json, asked: Json) -> Json:
    """A stored recipe that names no precision equals one that names the precision in which it was computed."""
    return {"precision": precision_of(record), **record["recipe"]} if "precision" in asked else record["recipe"]


def _require_ours(folder: Path, record: Json, names: Sequence[str]) -> None:
    foreign = [name for name in names if name not in _names(record) and (folder / name).exists()]
    require(not foreign, f"{folder} holds {', '.join(foreign)}, which prelingual did not write. Move it away.")


def _names(record: Json) -> list[str]:
    # A run.json may come from anyone, and its names get deleted: none may lead out of its folder.
    return [name for name in [*record["files"], *record["private"]] if Path(name).name == name not in ("", "..")]


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            found[library] = version(library)
    return found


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
