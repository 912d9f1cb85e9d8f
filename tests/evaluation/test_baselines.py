"""The `baselines` command."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support.commands import read, run
from support.data import task_of


def test_baselines_reach_their_known_scores_on_glue(real_data):
    def scores(task):
        run("baselines --train-rows 3000 --task", task, "--out", task, "--data", real_data)
        return {name: by_split["validation"] for name, by_split in read(task)["baselines"].items()}

    mrpc, stsb = scores("mrpc"), scores("stsb")
    assert mrpc["constant"] == pytest.approx({"f1": 0.812, "accuracy": 0.684, "n": 408}, abs=5e-4)
    assert mrpc["bag-of-words"]["accuracy"] > 0.7
    assert stsb["tfidf-cosine"]["spearmanr"] > 0.72 and stsb["jaccard"]["spearmanr"] == pytest.approx(0.653, abs=0.002)
    # Here the best answers differ: "duplicate" for F1, and the other for accuracy.
    assert scores("paws-qqp")["constant"] == pytest.approx({"f1": 0.44, "accuracy": 0.718, "n": 677}, abs=5e-4)
    assert scores("qnli-adv")["constant"]["accuracy"] == 1


def test_the_root_operator_shortcut_is_the_commonest_value_of_each_root():
    run("baselines --task listops:short --out out")
    task = task_of("listops:short")
    train, test = (
        [(row[0], label) for row, label in zip(each.sequences.to_lists(), each.labels, strict=True)]
        for each in (task.load("train"), task.load("test"))
    )
    best = {root: label for (root, label), _ in reversed(Counter(train).most_common())}
    expected = np.mean([best[root] == label for root, label in test])
    assert read("out")["baselines"]["root-operator"]["test"]["accuracy"] == pytest.approx(expected)


def test_a_hidden_test_set_gets_predictions_and_no_score():
    rows = [f"{word} meal {number},{word}" for number in range(20) for word in ("good", "bad")]
    Path("data").mkdir()
    Path("data/train.csv").write_text("\n".join(["text,label", *rows]))
    Path("data/test.csv").write_text("text,label\nbad soup,-1\ngood soup,-1\n")
    run("baselines --task custom --data data --out out")
    assert Path("out/bag-of-words-predictions-test.csv").read_text().split()[1:] == ["0,,bad", "1,,good"]
    assert list(read("out")["baselines"]["bag-of-words"]) == ["validation"]
