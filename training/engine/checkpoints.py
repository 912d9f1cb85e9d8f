"""Save and load the checkpoints that a run resumes from.

A checkpoint holds weights, optimiser state and progress. The learning rate, the position in the data and the random
state all follow from the step number, so they are not stored.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from prelingual.console import note
from prelingual.digests import digest, digest_file
from prelingual.errors import InputError, RunError, first_line
from prelingual.files import atomic, read_json, remove, write_json
from prelingual.runs import Json

CHECKPOINTS = "checkpoints"
WEIGHTS = "model.safetensors"
BEST = "best.safetensors"
OPTIMIZERS = ("optimizer.safetensors", "muon.safetensors")
"""The states of AdamW and, if the run uses it, of Muon."""
MANIFEST = "checkpoint.json"


class Checkpoints:
    """The checkpoints in a run's folder, and an in-memory copy of the best weights so far."""

    def __init__(self, run_folder: Path, model: Any, optimizers: Sequence[torch.optim.Optimizer]) -> None:
        self.folder = run_folder / CHECKPOINTS
        self.optimizers = dict(zip(OPTIMIZERS, optimizers, strict=False))
        # Frozen weights are not saved, since a resumed run loads them from the model that it started from.
        self.weights = {name: weight.detach() for name, weight in model.named_parameters() if weight.requires_grad}
        self.best: dict[str, Tensor] = {}

    def keep_as_best(self) -> None:
        self.best = {name: weight.to("cpu", copy=True) for name, weight in self.weights.items()}

    def restore(self, weights: dict[str, Tensor]) -> None:
        for name, weight in self.weights.items():
            weight.copy_(weights[name])

    def save(self, progress: Json) -> None:
        """Write a checkpoint. Once it is on disk, delete all but the two newest."""
        try:
            self.folder.mkdir(exist_ok=True)
            with atomic(self.folder / f"step-{progress['step']}") as partial:
                partial.mkdir()
                save_file({name: weight.contiguous() for name, weight in self.weights.items()}, partial / WEIGHTS)
                if self.best:
                    save_file({name: weight.contiguous() for name, weight in self.best.items()}, partial / BEST)
                for name, optimizer in self.optimizers.items():
                    _save_state(optimizer, partial / name)
                write_json(partial / MANIFEST, {"progress": progress, "seal": _checksum(partial, progress)})
        except (OSError, SafetensorError) as error:
            raise RunError(
                f"Could not save step {progress['step']:,} in {self.folder}: {first_line(error)}. "
                "Earlier checkpoints are intact, and the same command resumes from them."
            ) from None
        for old in [*self._newest_first()[2:], *self.folder.glob(".*.partial")]:
            remove(old)

    def find(self) -> Path | None:
        """Return the newest intact checkpoint. Damaged ones are deleted, so that they do not displace good ones."""
        for folder in self._newest_first():
            if _is_intact(folder):
                return folder
            note(f"{folder} is damaged, so the run resumes from an earlier step.")
            remove(folder)
        return None

    def load(self, folder: Path) -> Json:
        """Restore the weights and the optimiser from a checkpoint, and return the progress that it recorded."""
        self.restore(load_file(folder / WEIGHTS))
        if (folder / BEST).exists():
            self.best = {name: weight.clone() for name, weight in load_file(folder / BEST).items()}
        for name, optimizer in self.optimizers.items():
            _load_state(optimizer, folder / name)
        return read_json(folder / MANIFEST)["progress"]

    def _newest_first(self) -> list[Path]:
        steps = [path for path in self.folder.glob("step-*") if path.name.removeprefix("step-").isdecimal()]
        return sorted(steps, key=lambda path: -int(path.name.removeprefix("step-")))


def _save_state(optimizer: torch.optim.Optimizer, file: Path) -> None:
    state = optimizer.state_dict()["state"]
    save_file({f"{index}.{name}": value for index, values in state.items() for name, value in values.items()}, file)


def _load_state(optimizer: torch.optim.Optimizer, file: Path) -> None:
    state: dict[int, Json] = {}
    for key, tensor in load_file(file).items():
        index, name = key.split(".")
        state.setdefault(int(index), {})[name] = tensor.clone()  # copied, since the file will be deleted later
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})


def _checksum(folder: Path, progress: Json) -> str:
    files = [folder / name for name in ("config.json", WEIGHTS, *OPTIMIZERS, BEST)]  # version 0.1 wrote the first
    return digest([progress, *(digest_file(file) for file in files if file.exists())])


def _is_intact(folder: Path) -> bool:
    try:
        manifest = read_json(folder / MANIFEST)
        return manifest["seal"] == _checksum(folder, manifest["progress"])
    except FileNotFoundError, InputError, KeyError, TypeError:
        return False
