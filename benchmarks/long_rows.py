"""Measure the peak memory of two steps at batch size 2, for Ballout et al.'s models on each task's longest rows."""

import argparse
import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

MODELS = [
    "google-t5/t5-small",
    "google-t5/t5-base",
    "facebook/bart-base",
    "google-bert/bert-base-uncased",
    "openai-community/gpt2",
]


def write_data(root):
    """Write each task's longest row: 1,999 symbols, 1,024 pixels, or TAPE's longest protein. Only length matters."""
    Image.effect_noise((32, 32), 64).save(picture := io.BytesIO(), "PNG")
    inputs = {
        "listops": {"expression": f"[MAX {'1 ' * 1997}]"},
        "cifar10": {"img": {"bytes": picture.getvalue()}},
        "remote-homology": {"seq": "".join(np.resize(list("MKTAYIAKQR"), 1419))},
    }
    for task, row in inputs.items():
        (root / task).mkdir()
        for split, count in {"train": 4, "validation": 1, "test": 1}.items():
            pq.write_table(pa.Table.from_pylist([{**row, "label": 1}] * count), root / task / f"{split}.parquet")
    return list(inputs)


def measure(model, task, data):
    with tempfile.TemporaryDirectory() as out:
        flags = ["--model", model, "--task", task, "--data", data, "--steps", "2", "--batch-size", "2", "--out", out]
        process = subprocess.Popen([sys.executable, "-m", "prelingual", "finetune", *flags], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            return "failed"
        checkpointing = json.loads(Path(out, "run.json").read_text())["runtime"].get("checkpointing")
    return f"{usage.ru_maxrss / 2**20:.1f}{' *' if checkpointing else ''}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    models = parser.parse_args().models
    with tempfile.TemporaryDirectory() as data:
        tasks = write_data(Path(data))
        print(f"| GiB; * with gradient checkpointing | {' | '.join(tasks)} |\n|---|--:|--:|--:|")
        for model in models:
            print(f"| {model} | {' | '.join(measure(model, task, data) for task in tasks)} |", flush=True)


if __name__ == "__main__":
    main()
