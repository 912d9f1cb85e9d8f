"""A run's folder: its lock, its settings (`run.json`), its result (`result.json`) and its metrics log."""

import json
import platform
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version
from math import ceil
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, Self

from filelock import FileLock, Timeout

from prelingual.digests import digest
from prelingual.errors import InputError, require
from prelingual.files import open_text, read_json, remove, slug, write_json
from prelingual.layouts import ANY_RUN, METRICS_LINE, RESULT_LAYOUTS, RUN_LAYOUTS, damaged, require_layout

FORMAT = 1
"""The version of the layout of `run.json`."""
RUN = "run.json"
RESULT = "result.json"
METRICS = "metrics.jsonl"
LOCK = ".lock"
KEPT = "kept"
"""The sub-folder for the models that `--keep-every` saves during training."""
DIVERGED = "diverged.json"
"""Written in place of a result when the loss or the weights became NaN or infinite."""
MAX_SHOWN_CHANGES = 8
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
"""The libraries whose versions each run stores."""

Json = dict[str, Any]


@dataclass(frozen=True)
class Run:
    """One run of a stage, and the folder that it writes to."""

    folder: Path
    stage: str
    recipe: Json
    """Everything that decides the result, with inputs given as digests. Its own digest is the run's identity."""
    files: Sequence[str]
    """The names of the files that the run writes and that may be published."""
    private: Sequence[str] = ()
    """The names of the other files and folders that the run writes."""
    details: Json = field(default_factory=dict)
    """Stored in `run.json` but not part of the identity, such as the runtime settings and the inputs' paths."""
    grows: bool = False
    """Whether the folder may be reused with a recipe that adds or drops settings, as long as it changes none."""
    advice: str = ""
    """A sentence on how to go on with the stored run, for the error if its settings differ."""

    def check(self, overwrite: bool = False) -> None:
        """Raise an `InputError` if the folder holds another run, or files that we did not write. Writes nothing."""
        old = read_run(self.folder)
        if old is None:
            require_unused(self.folder)
            return
        require(old["stage"] == self.stage, f"{self.folder} already holds a {old['stage']} run. Choose another --out.")
        _require_no_foreign_files(self.folder, old, [*self.files, *self.private])
        if overwrite:
            return
        advice = f"{self.advice} Choose another --out, or replace it with --overwrite.".lstrip()
        changes = differences(_comparable_recipe(old, self.recipe), self.recipe, shared_only=self.grows)
        if len(changes) > MAX_SHOWN_CHANGES:
            changes[MAX_SHOWN_CHANGES:] = [f"and {len(changes) - MAX_SHOWN_CHANGES} more"]
        require(not changes, f"{self.folder} holds a run with other settings ({'; '.join(changes)}). {advice}")

    @contextmanager
    def claim(self, overwrite: bool = False) -> Iterator[Json | None]:
        """Lock the folder and write `run.json`. Yields the result if the run has already finished, or else None."""
        self.check(overwrite)
        with lock(self.folder):
            self.check(overwrite)  # another command may have written here before we got the lock
            old = read_run(self.folder)
            if self.grows:
                remove(self.folder / RESULT)
            elif old and overwrite:
                for name in [RESULT, *_owned_names(old)]:
                    remove(self.folder / name)
                old = None
            result = read_result(self.folder)
            if result is None:
                write_json(self.folder / RUN, self._run_json(old))
            yield result

    def finish(self, result: Json) -> Json:
        """Write `result.json`, which marks the run as finished."""
        write_json(self.folder / RESULT, result)
        return result

    def _run_json(self, old: Json | None) -> Json:
        """Build the contents of `run.json`. `old` is the stored one, if the run is being resumed."""
        run_json = {
            "format": FORMAT,
            "stage": self.stage,
            "id": digest(self.recipe),
            "recipe": self.recipe,
            **self.details,
            "versions": _versions(),
            "files": list(self.files),
            "private": sorted({*self.private, *(old["private"] if old else ())}),
        }
        if old and "runtime" in old:  # a run may be resumed with other runtime settings, so keep them all
            earlier = [*old.get("earlier_runtimes", []), old["runtime"]]
            if earlier := [runtime for runtime in earlier if runtime != run_json["runtime"]]:
                run_json["earlier_runtimes"] = earlier
        return run_json


@dataclass(frozen=True, eq=False)
class Outcome:
    """A finished run, as the Python functions return it. It can be passed wherever its folder's path is expected."""

    folder: Path
    recipe: Json = field(repr=False)
    """Every setting that decided the result, as stored in `run.json`."""
    result: Json = field(repr=False)
    """The contents of `result.json`."""

    @classmethod
    def of(cls, run: Run, result: Json) -> Self:
        return cls(run.folder, run.recipe, result)

    @classmethod
    def open(cls, folder: Path | str) -> Self:
        """Open the folder of a run that finished earlier."""
        run, result = read_run(Path(folder)), read_result(Path(folder))
        if run is None or result is None:
            raise InputError(f"{folder} holds no finished run.")
        return cls(Path(folder), run["recipe"], result)

    @property
    def metrics(self) -> dict[str, dict[str, float | None]]:
        """The scores, keyed by split and then by metric."""
        return self.result.get("metrics", {})

    @property
    def history(self) -> list[Json]:
        """The metrics log of training: one dictionary for each line of `metrics.jsonl`."""
        return read_metrics(self.folder)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        metrics = f", metrics={self.metrics}" if self.metrics else ""
        return f"{type(self).__name__}({str(self.folder)!r}{metrics})"


def amend(folder: Path, files: Sequence[str], **details: Any) -> Json:
    """Add file names and details to the `run.json` of a stored run, and return its new contents."""
    with lock(folder):
        run_json = read_json(folder / RUN)
        _require_no_foreign_files(folder, run_json, files)
        run_json |= {**details, "files": list(dict.fromkeys([*run_json["files"], *files]))}
        write_json(folder / RUN, run_json)
    return run_json


def default_folder(name: str, recipe: Json) -> Path:
    """Choose the folder of a run that has no `--out`.

    Its name ends in the recipe's digest, so the same command finds its run again and a different command does not.
    """

    def folder_for(recipe: Json) -> Path:
        return Path("runs") / f"{slug(name)}-{digest(recipe)[:8]}"

    folder = folder_for(recipe)
    if "precision" not in recipe or folder.exists():
        return folder
    # Before version 0.4, a precision that the user set was not part of the name. Find such a run too.
    earlier = folder_for({key: value for key, value in recipe.items() if key != "precision"})
    stored = read_run(earlier)
    return earlier if stored and precision_of(stored) == recipe["precision"] else folder


def precision_of(run_json: Json) -> str | None:
    """Return the precision that a stored run was computed in, or None if it was resumed in another one."""
    used = {runtime["precision"] for runtime in [run_json["runtime"], *run_json.get("earlier_runtimes", [])]}
    return used.pop() if len(used) == 1 else None


def read_run(folder: Path) -> Json | None:
    """Read a folder's `run.json`. Returns None if it has none that prelingual wrote."""
    if not (folder / RUN).is_file():
        return None
    run_json = read_json(folder / RUN)
    has_other_keys = run_json and isinstance(run_json, dict) and not {"format", "stage", "recipe"} <= run_json.keys()
    if has_other_keys and not ((folder / LOCK).exists() or (folder / RESULT).exists()):
        return None  # some other program's run.json
    require_layout(folder / RUN, run_json, {"format": int})
    require(run_json["format"] <= FORMAT, f"{folder} was written by a newer prelingual. Upgrade to open it.")
    require_layout(folder / RUN, run_json, ANY_RUN)
    require_layout(folder / RUN, run_json, RUN_LAYOUTS.get(run_json["stage"], dict))
    return run_json


def stored_preset(folder: Path) -> str | None:
    """Return the preset of the training run in a folder, if there is one."""
    run_json = read_run(folder)
    return run_json["recipe"].get("preset") if run_json else None


def read_result(folder: Path) -> Json | None:
    """Read a folder's `result.json`. Returns None if the run has not finished."""
    if not (folder / RESULT).is_file():
        return None
    result, run_json = read_json(folder / RESULT), read_run(folder)
    require_layout(folder / RESULT, result, RESULT_LAYOUTS.get(run_json["stage"], dict) if run_json else dict)
    return result


def kept_steps(folder: Path) -> dict[int, Path]:
    """Return the folders of the models that `--keep-every` saved in a run's folder, in order of their steps."""
    found = (re.fullmatch(r"step-([0-9]+)", path.name) for path in folder.glob(f"{KEPT}/*"))
    return dict(sorted((int(match[1]), folder / KEPT / match[0]) for match in found if match))


def has_diverged(folder: Path) -> bool:
    return (folder / DIVERGED).is_file()


def read_metrics(folder: Path) -> list[Json]:
    """Read the metrics log of a finished run, and check that it is whole."""
    path = folder / METRICS
    lines = []
    with open_text(path) as file:
        for number, text in enumerate(file, 1):
            try:
                lines.append(json.loads(text))
            except ValueError, RecursionError:
                raise damaged(path, f"line {number} is not valid JSON") from None
            require_layout(path, lines[-1], METRICS_LINE, f"line {number}")
    last_step = lines[-1]["step"] if lines else 0
    if last_step < (steps := (read_result(folder) or {}).get("training", {}).get("steps", 0)):
        raise damaged(path, f"it ends at step {last_step:,} of {steps:,}")
    return lines


class LossCurve(NamedTuple):
    steps: list[int]
    losses: list[float]
    is_validation: bool = False
    lowest: float | None = None
    """The lowest possible loss at the targets of the validation loss, if it is known."""


def loss_curve(folder: Path, points: int = 100) -> LossCurve:
    """Return the validation loss to plot, if the run logged it more than once.

    Otherwise return the training loss, averaged over equal spans to give at most `points` values.
    """
    lines = read_metrics(folder)
    validated = [line for line in lines if line.get("validation_loss") is not None]
    if len(validated) > 1:
        steps, losses = ([line[key] for line in validated] for key in ("step", "validation_loss"))
        return LossCurve(steps, losses, True, validated[-1].get("lowest_loss"))
    size = max(1, ceil(len(lines) / points))
    spans = [lines[first : first + size] for first in range(0, len(lines), size)]
    return LossCurve([span[-1]["step"] for span in spans], [fmean(line["loss"] for line in span) for span in spans])


def require_unused(folder: Path) -> None:
    """Raise an `InputError` unless the folder is new or empty. Hidden files do not count."""
    require(folder.is_dir() or not folder.exists(), f"{folder} is a file, but --out needs a folder.")
    if found := sorted(path.name for path in folder.glob("[!.]*")):
        raise InputError(
            f"{folder} is already used: it holds {', '.join(found[:3])}, and no run that this one may replace. "
            "Choose a new or empty folder."
        )


@contextmanager
def lock(folder: Path) -> Iterator[None]:
    """Create the folder and keep other commands from writing to it. The system frees the lock if we are killed."""
    file_lock = FileLock(folder / LOCK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        file_lock.acquire(timeout=2)
    except Timeout:
        raise InputError(f"Another command is writing to {folder}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        file_lock.release()


def differences(old: Json, new: Json, shared_only: bool = False, prefix: str = "") -> list[str]:
    """Describe each setting that differs between two recipes. `shared_only` skips keys that only one of them has."""
    found = []
    for key in sorted(old.keys() & new.keys() if shared_only else old.keys() | new.keys()):
        old_value, new_value = old.get(key), new.get(key)
        if isinstance(old_value, dict) and isinstance(new_value, dict):
            found += differences(old_value, new_value, shared_only, f"{prefix}{key}.")
        elif digest(old_value) != digest(new_value):  # compared as JSON, so that a tuple equals a list
            found.append(f"{prefix}{key} is {old_value} there and {new_value} here")
    return found


def _comparable_recipe(run_json: Json, recipe: Json) -> Json:
    """Return the stored recipe to compare with `recipe`.

    If only `recipe` names a precision, the stored one gets the precision that its run was computed in.
    """
    if "precision" in recipe:
        return {"precision": precision_of(run_json), **run_json["recipe"]}
    return run_json["recipe"]


def _require_no_foreign_files(folder: Path, run_json: Json, names: Sequence[str]) -> None:
    """Raise an `InputError` if writing these names would replace something that the stored run did not write."""
    foreign = [name for name in names if name not in _owned_names(run_json) and (folder / name).exists()]
    require(not foreign, f"{folder} holds {', '.join(foreign)}, which prelingual did not write. Move it away.")


def _owned_names(run_json: Json) -> list[str]:
    """List the files and folders that a stored run wrote.

    A `run.json` may come from anyone, and `--overwrite` deletes these names. So names that lead out of the folder are
    dropped.
    """
    names = [*run_json["files"], *run_json["private"]]
    return [name for name in names if Path(name).name == name and name not in ("", "..")]


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            found[library] = version(library)
    return found
