"""The checkpoints that a run resumes from. The step alone restores the schedule, data position and random state."""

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
WEIGHTS, BEST = "model.safetensors", "best.safetensors"
OPTIMIZER, MANIFEST = "optimizer.safetensors", "checkpoint.json"


class Checkpoints:
    def __init__(self, run_folder: Path, model: Any, optimizer: torch.optim.Optimizer) -> None:
        self.folder, self.optimizer = run_folder / CHECKPOINTS, optimizer
        # Frozen weights are those of the model that the run starts from.
        self.weights = {name: weight.detach() for name, weight in model.named_parameters() if weight.requires_grad}
        self.best: dict[str, Tensor] = {}

    def keep_as_best(self) -> None:
        self.best = {name: weight.to("cpu", copy=True) for name, weight in self.weights.items()}

    def restore(self, weights: dict[str, Tensor]) -> None:
        for name, weight in self.weights.items():
            weight.copy_(weights[name])

    def save(self, progress: Json) -> None:
        """Nothing is pruned until the new one is on the disk, and then the one before it stays too."""
        state = self.optimizer.state_dict()["state"]
        moments = {f"{index}.{name}": tensor for index, held in state.items() for name, tensor in held.items()}
        try:
            self.folder.mkdir(exist_ok=True)
            with atomic(self.folder / f"step-{progress['step']}") as partial:
                partial.mkdir()
                save_file({name: weight.contiguous() for name, weight in self.weights.items()}, partial / WEIGHTS)
                if self.best:
                    save_file({name: weight.contiguous() for name, weight in self.best.items()}, partial / BEST)
                save_file(moments, partial / OPTIMIZER)
                write_json(partial / MANIFEST, {"progress": progress, "seal": _seal(partial, progress)})
        except (OSError, SafetensorError) as error:
            raise RunError(
                f"Could not save step {progress['step']:,} in {self.folder}: {first_line(error)}. "
                "Earlier checkpoints are whole, and the same command resumes from them."
            ) from None
        for old in [*self._newest_first()[2:], *self.folder.glob(".*.partial")]:
            remove(old)

    def find(self) -> Path | None:
        """The newest that is whole. A damaged one is removed, so that it never counts as one of the two kept."""
        for folder in self._newest_first():
            if _is_whole(folder):
                return folder
            note(f"{folder} is damaged, so the run goes back to before it.")
            remove(folder)
        return None

    def load(self, folder: Path) -> Json:
        self.restore(load_file(folder / WEIGHTS))
        if (folder / BEST).exists():
            self.best = {name: weight.clone() for name, weight in load_file(folder / BEST).items()}
        state: dict[int, Json] = {}
        for key, tensor in load_file(folder / OPTIMIZER).items():
            index, name = key.split(".")
            state.setdefault(int(index), {})[name] = tensor.clone()  # not a view of a file that will be pruned
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": state})
        return read_json(folder / MANIFEST)["progress"]

    def _newest_first(self) -> list[Path]:
        steps = [path for path in self.folder.glob("step-*") if path.name.removeprefix("step-").isdecimal()]
        return sorted(steps, key=lambda path: -int(path.name.removeprefix("step-")))


def _seal(folder: Path, progress: Json) -> str:
    files = [folder / name for name in ("config.json", WEIGHTS, OPTIMIZER, BEST)]  # version 0.1 wrote the first
    return digest([progress, *(digest_file(file) for file in files if file.exists())])


def _is_whole(folder: Path) -> bool:
    try:
        manifest = read_json(folder / MANIFEST)
        return manifest["seal"] == _seal(folder, manifest["progress"])
    except FileNotFoundError, InputError, KeyError, TypeError:
        return False
