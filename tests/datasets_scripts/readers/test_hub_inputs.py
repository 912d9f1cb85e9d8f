"""Inputs from the Hub, through the real clients and a stand-in on loopback."""

from pathlib import Path

import datasets
import pytest
from support.commands import PRELINGUAL, read, same_weights, spawn
from support.data import pairs, write_hub_stsb


@pytest.fixture(autouse=True)
def _fill_the_hub(hub, tmp_path, pretrained):
    hub.add("dataset", "nyu-mll/glue", write_hub_stsb(tmp_path / "glue", pairs(120, 0), pairs(23, 1)))
    reviews = datasets.Dataset.from_dict({"text": [a + b for a, b, _ in pairs(60, 0)], "label": [0, 1, 1, -1] * 15})
    reviews.cast_column("label", datasets.ClassLabel(names=["good", "bad"])).to_parquet("reviews/train.parquet")
    hub.add("dataset", "lab/reviews", "reviews")
    hub.add("model", "lab/nesting", pretrained)


@pytest.mark.slow
def test_a_task_and_model_from_the_hub_give_the_same_run_as_local_files(hub, finetuned):
    hub.run("finetune --model lab/nesting@main --task stsb --steps 10 --batch-size 8 --out tuned")
    assert read("tuned", "run.json")["id"] == read(finetuned, "run.json")["id"]
    assert same_weights("tuned", finetuned)
    # As on a compute node, which has only the cache.
    spawn(PRELINGUAL, "evaluate --model tuned --task stsb --out scored", **hub.environment | {"HF_HUB_OFFLINE": "1"})
    assert read("scored")["metrics"]["validation"]["n"] == 23


def test_a_streamed_corpus_gives_the_same_reference_as_local_files(hub, reference):
    hub.run("reference --corpus nyu-mll/glue --config stsb --column sentence1 sentence2 --vocab-size 150 --out out")
    assert read("out")["digest"] == read(reference)["digest"]


def test_a_custom_task_from_the_hub_keeps_its_label_names(hub):
    hub.run("finetune --model lab/nesting --task custom --data lab/reviews --steps 2 --out tuned")
    assert read("tuned", "config.json")["id2label"] == {"0": "bad", "1": "good"}
    rows = [line.split(",") for line in Path("tuned/predictions-validation.csv").read_text().splitlines()[1:]]
    assert rows and all(label == ["good", "bad", "bad"][int(index) % 4] for index, label, _ in rows)
    assert read("tuned")["metrics"]["unlabelled"] == {"n": 15}


def test_a_missing_model_gives_a_one_line_error(hub):
    error = hub.run("finetune --model lab/absent --task overlap", status=2)
    assert error.count("\n") == 1 and "lab/absent is no folder, and the Hub did not give it" in error
