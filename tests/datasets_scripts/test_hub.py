"""Inputs from the Hub, through the real clients and a stand-in on loopback."""

import shutil
import sys
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.commands import read, same_weights, spawn
from support.data import pairs
from support.hub import CLIENT, serve

COMMAND = [sys.executable, "-c", CLIENT]
CARD = """---
configs:
- config_name: stsb
  data_files:
  - {split: train, path: stsb/train-*}
  - {split: validation, path: stsb/validation-*}
---
"""


@pytest.fixture
def hub(tmp_path, pretrained):
    glue = tmp_path / "hub/nyu-mll/glue"
    (glue / "stsb").mkdir(parents=True)
    (glue / "README.md").write_text(CARD)
    for split, rows in {"train": pairs(120, 0), "validation": pairs(23, 1)}.items():
        first, second, labels = zip(*rows, strict=True)
        table = pa.table({"sentence1": first, "sentence2": second, "label": pa.array(labels, pa.float32())})
        pq.write_table(table, glue / f"stsb/{split}-00000-of-00001.parquet")
    (tmp_path / "hub/lab/reviews").mkdir(parents=True)
    reviews = datasets.Dataset.from_dict({"text": [a + b for a, b, _ in pairs(60, 0)], "label": [0, 1, 1, -1] * 15})
    reviews.cast_column("label", datasets.ClassLabel(names=["good", "bad"])).to_parquet(
        tmp_path / "hub/lab/reviews/train.parquet"
    )
    shutil.copytree(pretrained, tmp_path / "hub/lab/nesting")
    with serve(tmp_path / "hub", tmp_path / "cache") as environment:
        yield environment


def test_a_task_and_model_from_the_hub_give_the_same_run_as_local_files(hub, finetuned):
    spawn(COMMAND, "finetune --model lab/nesting@main --task stsb --steps 10 --batch-size 8 --out tuned", **hub)
    assert read("tuned", "run.json")["id"] == read(finetuned, "run.json")["id"]
    assert same_weights("tuned", finetuned)
    # As on a compute node, which has only the cache.
    spawn(COMMAND, "evaluate --model tuned --task stsb --out scored", **hub | {"HF_HUB_OFFLINE": "1"})
    assert read("scored")["metrics"]["validation"]["n"] == 23


def test_a_streamed_corpus_gives_the_same_reference_as_local_files(hub, reference):
    flags = "--corpus nyu-mll/glue --config stsb --column sentence1 sentence2 --vocab-size 150 --out out"
    spawn(COMMAND, "reference", flags, **hub)
    assert read("out")["digest"] == read(reference)["digest"]


def test_a_custom_task_from_the_hub_keeps_its_label_names(hub):
    spawn(COMMAND, "finetune --model lab/nesting --task custom --data lab/reviews --steps 2 --out tuned", **hub)
    assert read("tuned", "config.json")["id2label"] == {"0": "bad", "1": "good"}
    rows = [line.split(",") for line in Path("tuned/predictions-validation.csv").read_text().splitlines()[1:]]
    assert rows and all(label == ["good", "bad", "bad"][int(index) % 4] for index, label, _ in rows)
    assert read("tuned")["metrics"]["unlabelled"] == {"n": 15}


def test_a_missing_model_is_one_message(hub):
    error = spawn(COMMAND, "finetune --model lab/absent --task overlap", status=2, **hub).stderr
    assert error.count("\n") == 1 and "lab/absent is no folder, and the Hub did not give it" in error
