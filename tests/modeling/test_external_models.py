"""Other people's models: a kept head, an odd padding id, no fast tokenizer, a nested config, and damaged files."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from peft import PeftModel
from support.cards import blocks
from support.commands import fails, read, run, same_weights, weights
from support.models import write_unusual
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from prelingual.errors import InputError
from prelingual.modeling.loading import open_model
from prelingual.studies.planning.inputs import external_model

TEXTS = {"bad": "the lamp is broken", "fine": "a chair", "good": "WHAT A LOVELY KETTLE THIS IS"}
TUNE = "finetune --task custom --steps 2 --batch-size 4 --precision fp32 --data"
BARELY = "--lr 1e-9"
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reviews")
    for split, numbers in {"train": range(6), "dev": range(6, 8)}.items():
        rows = [f"{text} {number},{label}" for number in numbers for label, text in TEXTS.items()]
        (folder / f"{split}.csv").write_text("\n".join(["text,label", *rows]))
    return folder


@pytest.fixture
def unusual(checkpoint):
    return lambda kind: write_unusual(kind, Path(kind), checkpoint("gpt2"))


def edit(file, **entries):
    file.write_text(json.dumps(json.loads(file.read_text()) | entries))


def with_head(source, classes):
    torch.manual_seed(1)
    model = AutoModelForSequenceClassification.from_pretrained(source, id2label=dict(enumerate(classes)))
    model.save_pretrained("headed")
    AutoTokenizer.from_pretrained(source).save_pretrained("headed")
    return Path("headed")


@torch.no_grad()
def stock_logits(folder):
    """The logits of each text, by class name, as `transformers` and `peft` alone give them."""
    is_adapter = Path(folder, "base").is_dir()
    model = AutoModelForSequenceClassification.from_pretrained(Path(folder, "base") if is_adapter else folder)
    if is_adapter:
        model = PeftModel.from_pretrained(model, folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    logits = torch.cat([model(tokenizer(text, return_tensors="pt").input_ids).logits for text in TEXTS.values()])
    return {name.lower(): logits[:, number] for number, name in model.config.id2label.items()}


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        ("bert", "full"),
        *(pytest.param("bert", mode, marks=slow) for mode in ("embeddings", "layernorm")),
        *(pytest.param(kind, "full", marks=slow) for kind in ("gpt2", "t5", "bart", "distilbert")),
    ],
)
def test_a_kept_head_is_matched_by_name(kind, mode, checkpoint, data):
    model = with_head(checkpoint(kind), ["GOOD", "BAD", "FINE"])  # a rotation, which differs from its own inverse
    run(TUNE, data, BARELY, f"--mode {mode} --out tuned --model", model)
    after = stock_logits("tuned")
    assert list(after) == ["bad", "fine", "good"]
    if mode == "embeddings":  # this mode draws new embeddings, which changes every logit
        before = weights(model)["classifier.weight"][[1, 2, 0]]
        assert weights("tuned")["classifier.weight"] == pytest.approx(before, abs=1e-6)
    else:
        torch.testing.assert_close(after, stock_logits(model), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("classes", "is_kept", "message"),
    [(["red", "green", "blue"], False, "new output layer"), (["LABEL_0", "LABEL_1", "LABEL_2"], True, "in that order")],
)
def test_a_head_for_other_classes_is_not_reused_in_silence(classes, is_kept, message, checkpoint, data, capsys):
    model = with_head(checkpoint("bert"), classes)
    run(TUNE, data, BARELY, "--out tuned --model", model)
    assert message in capsys.readouterr().err
    change = abs(weights("tuned")["classifier.weight"] - weights(model)["classifier.weight"]).max()
    assert (change < 1e-6) == is_kept


@pytest.mark.parametrize("padding", [-1, pytest.param(None, marks=slow), pytest.param(10**6, marks=slow)])
def test_a_padding_id_with_no_embedding_row_becomes_the_tokenizers(padding, unusual, data):
    model = unusual("llama")
    for out, value in {"right": AutoTokenizer.from_pretrained(model).eos_token_id, "odd": padding}.items():
        edit(model / "config.json", pad_token_id=value)
        run(TUNE, data, f"--out {out} --model", model)
    assert same_weights("odd", "right") and read("odd", "config.json") == read("right", "config.json")


@pytest.mark.parametrize("kind", ["byt5", "esm"])
def test_a_converted_tokenizer_gives_the_same_ids(kind, unusual):
    model = unusual(kind)
    ours, theirs = open_model(str(model)).tokenizer, AutoTokenizer.from_pretrained(model)
    for texts in [("GSHMxyLE  DJJP",), ("naïve\u00a0ไทย\r\n\x00",), ("",), ("AC D", "é W")]:
        assert ours.encode(*texts).ids == theirs(*texts).input_ids


@pytest.mark.parametrize(
    "mode", ["full", pytest.param("embeddings", marks=slow), pytest.param("layernorm", marks=slow)]
)
@pytest.mark.parametrize("kind", ["byt5", "esm", "gemma3"])
def test_an_unusual_model_is_tuned_and_reopens(kind, mode, unusual, data):
    model = unusual(kind)
    run(TUNE, data, f"--mode {mode} --lr 0.01 --out tuned --model", model)
    run("evaluate --task custom --model tuned --out scored --data", data)
    assert read("scored")["metrics"] == read("tuned")["metrics"]
    before, after = AutoTokenizer.from_pretrained(model), AutoTokenizer.from_pretrained("tuned")
    assert after(TEXTS["good"]).input_ids == before(TEXTS["good"]).input_ids
    card = {}
    exec(blocks(Path("tuned/README.md").read_text(), "python")[0].replace("path/to/this/model", "tuned"), card)
    ours, ids = open_model("tuned").load_for_scoring(), after(TEXTS["good"], return_tensors="pt").input_ids
    torch.testing.assert_close(card["model"](ids).logits, ours(ids).logits)


def test_a_nested_config_gives_its_sizes_and_takes_its_settings(unusual, data):
    model = unusual("gemma3")
    planned = external_model(str(model), fetch=False)
    assert (planned.sizes["hidden_size"], planned.description.positions) == (16, 96)
    run(TUNE, data, "--dropout 0.25 --out tuned --model", model)
    assert read("tuned", "config.json")["text_config"]["attention_dropout"] == 0.25


@slow
def test_canine_is_refused_for_having_no_vocabulary(unusual, data):
    assert "canine model with no vocabulary" in fails(TUNE, data, "--model", unusual("canine"))


def test_pretraining_refuses_rows_that_a_model_has_no_positions_for(unusual, pretrained):
    llama = unusual("llama")
    for file in pretrained.glob("tokenizer*.json"):
        shutil.copy(file, llama)
    assert "has positions for rows of 94 tokens, not 96" in fails("pretrain --steps 2 --from", llama)


@pytest.fixture(scope="module")
def adapter(tmp_path_factory, finetuned, data):
    out = tmp_path_factory.mktemp("adapter")
    run(TUNE, data, "--mode layernorm --model", finetuned, "--out", out)
    edit(out / "adapter_config.json", base_model_name_or_path="gone")  # or a copy would fall back on this one's base
    return out


@pytest.mark.parametrize(
    "name",
    [
        *("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"),
        *("adapter_config.json", "adapter_model.safetensors", "prelingual.json"),
        *("base/config.json", "base/model.safetensors"),
    ],
)
def test_a_damaged_file_is_named(name, finetuned, adapter):
    file = shutil.copytree(finetuned if (finetuned / name).exists() else adapter, Path("model")) / name
    whole = file.read_bytes()
    for content in (whole[: len(whole) // 2], whole[:-3], b"", b"[]", b"null", b"7", b"{}", b"\xff\xfe\x00"):
        file.write_bytes(content)
        with pytest.raises(InputError, match=file.name):
            open_model("model").load_for_scoring()


@pytest.mark.parametrize(
    "entries",
    [{"model_type": []}, {"hidden_size": "wide"}, {"num_attention_heads": 7}, {"id2label": {"1": "a", "2": "b"}}],
)
def test_a_config_with_a_wrong_entry_is_named(entries, finetuned):
    edit(shutil.copytree(finetuned, Path("model")) / "config.json", **entries)
    with pytest.raises(InputError, match=r"config\.json"):
        open_model("model").load_for_scoring()
