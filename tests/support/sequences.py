"""Made-up rows of the three tasks without language, and a ListOps evaluator that shares no code with the product."""

import io
import random
import statistics

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

TASKS = ["listops", "cifar10", "remote-homology"]
OPERATORS = {"[MIN": min, "[MAX": max, "[MED": lambda xs: int(statistics.median(xs)), "[SM": lambda xs: sum(xs) % 10}
SIZES = {"train": 12, "valid": 4, "test": 5}


def value_of(words):
    stack = [[]]
    for word in words:
        if word in OPERATORS:
            stack.append([word])
        elif word == "]":
            operator, *arguments = stack.pop()
            stack[-1].append(OPERATORS[operator](arguments))
        else:
            stack[-1].append(int(word))
    [[value]] = stack
    return value


def expression(rng, depth=2):
    arguments = (
        expression(rng, depth - 1) if depth and rng.random() < 0.4 else str(rng.randrange(10))
        for _ in range(rng.randint(2, 5))
    )
    return f"{rng.choice(list(OPERATORS))} {' '.join(arguments)} ]"


def png(pixels):
    Image.fromarray(pixels.astype(np.uint8)).save(file := io.BytesIO(), "PNG")
    return {"bytes": file.getvalue(), "path": None}


def rows_of(task, split):
    """Each row's input, and its label."""
    rng, count = random.Random(split), SIZES[split]
    if task == "listops":
        return [(text, value_of(text.split())) for text in (expression(rng) for _ in range(count))]
    if task == "remote-homology":
        return [
            ("".join(rng.choices("ABCDEFGHIKLMNOPQRSTUVWXYZ", k=rng.randint(20, 120))), rng.randrange(1195))
            for _ in range(count)
        ]
    pictures = np.random.default_rng(count).integers(256, size=(count, 32, 32, 3))
    pictures[:, :8] = np.arange(256).reshape(8, 32, 1)  # every grey
    return [(picture, rng.randrange(10)) for picture in pictures]


def words_of(task, row):
    if task == "cifar10":
        return [str(round(0.2989 * r + 0.5870 * g + 0.1140 * b)) for r, g, b in row.reshape(-1, 3).tolist()]
    return row.split() if task == "listops" else list(row)


def write_rows(root, task, split, rows):
    (folder := root / task).mkdir(parents=True, exist_ok=True)
    if task == "cifar10":
        images = [png(picture) if isinstance(picture, np.ndarray) else picture for picture, _ in rows]
        pq.write_table(pa.table({"img": images, "label": [label for _, label in rows]}), folder / f"{split}.parquet")
    else:
        name, header, gap = (
            (f"basic_{split}.tsv", "Source\tTarget", "\t") if task == "listops" else (f"{split}.csv", "seq,label", ",")
        )
        (folder / name).write_text("\n".join([header, *(f"{text}{gap}{label}" for text, label in rows)]))
    return root


def write_sequences(root):
    for task in TASKS:
        for split in SIZES:
            write_rows(root, task, split, rows_of(task, split))
    return root
