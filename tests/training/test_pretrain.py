"""The `pretrain` command: what it saves, and when it skips or refuses a run."""

import math
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import ModelCard
from support.commands import SMALL, curve, fails, logged, read, run, same_weights, snapshot, without_prelingual
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModelForMaskedLM, AutoTokenizer


def test_stock_libraries_open_the_result(pretrained):
    found = without_prelingual(f"""
import json
from transformers import AutoModelForMaskedLM, AutoTokenizer, pipeline
_, report = AutoModelForMaskedLM.from_pretrained({str(pretrained)!r}, output_loading_info=True)
tokenizer = AutoTokenizer.from_pretrained({str(pretrained)!r})
guesses = pipeline("fill-mask", model={str(pretrained)!r})("17 0 0 <mask>")
print(json.dumps([sum(map(len, report.values())), tokenizer("17 0", "3")["input_ids"], len(guesses)]))
""")
    assert found == [0, [0, 22, 5, 2, 8, 2], 5]


def test_the_integer_tokenizer_raises_on_words(pretrained):
    with pytest.raises(Exception, match="Missing"):
        AutoTokenizer.from_pretrained(pretrained)("plain English")


def test_a_reference_gives_the_model_its_vocabulary_and_tokenizer(reference):
    run("pretrain --language bigram --steps 2 --batch-size 2 --out model --reference", reference)
    tokenizer = AutoTokenizer.from_pretrained("model")
    assert len(tokenizer) == read("model", "config.json")["vocab_size"] == read(reference)["vocab_size"]
    assert tokenizer.convert_ids_to_tokens(tokenizer("A dog", "the CAT")["input_ids"]) == (
        ["<s>", "a", "dog", "</s>", "the", "cat", "</s>"]
    )
    assert len(tokenizer("dog " * 500, truncation=True)["input_ids"]) == 128


def test_the_run_file_holds_every_resolved_setting(pretrained):
    run_file = read(pretrained, "run.json")
    assert run_file["recipe"]["training"]["betas"] == [0.9, 0.98]
    assert run_file["recipe"]["corpus"]["parameters"] == {"vocab_size": 200, "min_length": 8, "max_length": 16}
    assert run_file["runtime"]["precision"] in ("fp32", "bf16")
    assert {"torch", "transformers"} <= run_file["versions"].keys()
    assert {*run_file["files"], "run.json", "result.json"} == snapshot(pretrained).keys()
    assert ModelCard.load(pretrained / "README.md").data.pipeline_tag == "fill-mask"


def test_a_built_folder_trains_exactly_as_its_name_does_unless_rows_grow():
    run("build nesting-parentheses,vocab_size=200,min_length=8,max_length=16 --tokens 20000 --out data")
    run("pretrain --language data --batch-size 8 --steps 10 --grow-rows 0 --out built")
    run("pretrain", SMALL, "--steps 10 --grow-rows 0 --out named")
    assert same_weights("built", "named")
    assert read("built", "run.json")["id"] == read("named", "run.json")["id"]


def test_a_batch_of_three_tokens_always_has_a_loss():
    run(
        "pretrain --language unigram,min_length=3,max_length=3 --batch-size 1 --steps 200 --log-every 1",
        "--layers 1 --width 16 --out model",
    )
    lines = logged("model")
    assert [line["step"] for line in lines] == list(range(1, 201))
    assert all(math.isfinite(line["loss"]) and line["loss"] > 0 for line in lines)


def test_a_finished_run_is_skipped_and_another_recipe_is_refused():
    run("pretrain", SMALL, "--steps 2 --out model")
    Path("model/notes.txt").write_text("mine")
    before = snapshot("model")
    run("pretrain", SMALL, "--steps 2 --micro-batch 1 --out model")
    assert "training.lr is 0.003 there and 0.01 here" in fails("pretrain", SMALL, "--steps 2 --lr 0.01 --out model")
    assert snapshot("model") == before

    run("pretrain", SMALL, "--steps 3 --out model --overwrite")
    assert logged("model")[-1]["step"] == 3
    assert Path("model/notes.txt").read_text() == "mine"


def test_without_out_each_recipe_gets_a_folder_of_its_own():
    for seed in (0, 1, 0):
        run("pretrain", SMALL, f"--steps 1 --seed {seed}")
    assert len(list(Path("runs").glob("nesting-parentheses-*/result.json"))) == 2


def test_kept_models_are_plain_folders():
    run("pretrain", SMALL, "--steps 4 --keep-every 2 --save-every 1 --out model")
    assert sorted(path.name for path in Path("model/kept").iterdir()) == ["step-2", "step-4"]
    assert same_weights("model", "model/kept/step-4") and not same_weights("model", "model/kept/step-2")
    assert len(AutoTokenizer.from_pretrained("model/kept/step-2")) == 200
    assert AutoModelForMaskedLM.from_pretrained("model/kept/step-2").config.vocab_size == 200
    assert not Path("model/checkpoints").exists()


@pytest.mark.parametrize("flags", ["--steps 30", "--steps 30 --save-every 1 --keep-every 1", "--steps 1"])
def test_a_run_that_diverges_saves_no_result(flags):
    assert "lower --lr" in fails("pretrain", SMALL, flags, "--lr 1e30 --out model", status=1)
    assert not Path("model/result.json").exists() and not Path("model/model.safetensors").exists()


def test_tensorboard_gets_the_loss_only_when_asked(pretrained):
    run("pretrain", SMALL, "--steps 4 --log-every 2 --track tensorboard --out model")
    events = EventAccumulator("model/trackers/prelingual").Reload().Scalars("loss")
    np.testing.assert_allclose([(event.step, event.value) for event in events], [row[:2] for row in curve("model")])
    assert not (pretrained / "trackers").exists()
