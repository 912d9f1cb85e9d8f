"""The `evaluate` command."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from support.commands import fails, predicted, read, run, weights
from support.data import write_glue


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
    save_file(
        {name: t for name, t in weights(folder).items() if "classifier" not in name}, folder / "model.safetensors"
    )


def ask_for_remote_code(folder):
    (folder / "config.json").write_text(json.dumps({**read(folder, "config.json"), "model_type": "homemade"}))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (drop_a_tensor, "do not fit its config.json"),
        (ask_for_remote_code, "Remote code is not run"),
        (lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"), "Pickled"),
        (lambda folder: (folder / "model.safetensors").write_text("cut short"), "Cannot read the weights"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer.json"),
    ],
)
def test_a_damaged_model_is_refused(damage, message, finetuned, stsb):
    damage(shutil.copytree(finetuned, Path("model")))
    assert message in fails("evaluate --task stsb --model model --out scored --data", stsb)


def test_classes_are_matched_by_name_and_a_wrong_head_is_refused(pretrained):
    data = write_glue(Path("data"), "mnli", "rte")
    run("finetune --task mnli --steps 30 --lr 1e-3 --out tuned --model", pretrained, "--data", data)
    assert "needs entailment or not_entailment" in fails("evaluate --task rte --model tuned --out x --data", data)

    # The same model, with its classes numbered as other people number them.
    order, config, tensors = [2, 0, 1], read("tuned", "config.json"), weights("tuned")
    config["id2label"] = {new: config["id2label"][str(old)].upper() for new, old in enumerate(order)}
    other = shutil.copytree("tuned", Path("other"))
    (other / "config.json").write_text(json.dumps(config))
    save_file(
        {name: t[order] if "classifier" in name else t for name, t in tensors.items()}, other / "model.safetensors"
    )
    run("evaluate --task mnli --model other --out scored --data", data)
    assert list(read("scored")["metrics"]) == ["validation_matched", "validation_mismatched"]
    for file in Path("tuned").glob("predictions-*"):
        assert file.read_text() == Path("scored", file.name).read_text()
