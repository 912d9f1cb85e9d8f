import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from support.commands import fails, predicted, read, run, weights

from prelingual.evaluation.metrics import compute_metrics


def test_metrics_on_worked_examples():
    scores = compute_metrics(["spearmanr", "pearson"], np.array([0.1, 0.2, 0.9]), np.array([1.0, 2.0, 3.0]))
    assert scores == pytest.approx({"spearmanr": 1, "pearson": 0.8 / (0.38 * 2) ** 0.5})
    assert compute_metrics(["spearmanr"], np.ones(3), np.arange(3.0)) == {"spearmanr": None}


def test_evaluate_repeats_the_score_of_fine_tuning(finetuned, stsb):
    run("evaluate --task stsb --out scored --model", finetuned, "--data", stsb / "glue/STS-B/dev.tsv")
    np.testing.assert_allclose(predicted("scored"), predicted(finetuned), atol=1e-5)
    assert read("scored")["metrics"]["validation"] == pytest.approx(read(finetuned)["metrics"]["validation"], abs=1e-3)


def test_unlabelled_rows_get_predictions_and_no_score(finetuned):
    Path("test.tsv").write_text("index\tsentence1\tsentence2\n0\ta dog\ta cat\n")
    run("evaluate --task stsb --split test --data test.tsv --out scored --model", finetuned)
    assert read("scored")["metrics"] == {"test": {"n": 1}}
    assert Path("scored/predictions-test.csv").read_text().startswith("index,label,prediction\n0,,")


def drop_a_tensor(folder):
    save_file({name: t for name, t in weights(folder).items() if "out_proj" not in name}, folder / "model.safetensors")


def make_it_bert(folder):
    (folder / "config.json").write_text(json.dumps({**read(folder, "config.json"), "model_type": "bert"}))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (drop_a_tensor, "do not fit its config.json"),
        (make_it_bert, "RoBERTa encoders only"),
        (lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"), "Pickled"),
        (lambda folder: (folder / "model.safetensors").write_text("cut short"), "Cannot read the weights"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer.json"),
    ],
)
def test_a_model_that_is_not_whole_is_never_scored(damage, message, finetuned, stsb):
    damage(shutil.copytree(finetuned, Path("model")))
    assert message in fails("evaluate --task stsb --model model --out scored --data", stsb)
