"""`--transfer` moves exactly its parts, and `--reinit shuffle` keeps only each matrix's values."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from support.cards import blocks
from support.commands import SMALL, fails, read, run, same_weights, weights, words
from support.models import TINY

from prelingual.cli import main
from prelingual.modeling.architectures import ARCHITECTURES, model_type_of
from prelingual.modeling.loading import open_model
from prelingual.modeling.preparation import Preparation
from prelingual.modeling.transplants import parse_transfer

NORM = r"norm|ln_"
# Written from each architecture's printed module tree, and not from the patterns under test.
BERT = {"attention": r"(query|key|value|attention\.output\.dense)\.", "mlp": r"(intermediate|\d\.output)\.dense"}
LLAMA = {"attention": r"[qkvo]_proj", "mlp": r"(gate|up|down)_proj"}
T5 = {"attention": r"\.[qkvo]\.weight|relative_attention_bias", "mlp": r"\.(wi|wi_0|wi_1|wo)\."}
EXPECTED = {
    "modernbert": {"attention": r"Wqkv|attn\.Wo", "mlp": r"Wi|mlp\.Wo"},
    "llama": LLAMA,
    "qwen3": LLAMA,
    "roberta": BERT,
    "bert": BERT,
    "gpt2": {"attention": r"c_attn|attn\.c_proj", "mlp": r"c_fc|mlp\.c_proj"},
    "gpt-neox": {"attention": r"query_key_value|attention\.dense", "mlp": r"dense_h_to_4h|dense_4h_to_h"},
    "bart": {"attention": r"(q|k|v|out)_proj", "mlp": r"fc1|fc2"},
    "t5": T5,
    "mt5": T5,
    "umt5": T5,
}
EMBEDDINGS = r"(_embeddings|embed_\w+|wte|wpe|shared)\.weight"


def write_donor(architecture, seed, tokenizer):
    """A model of two layers in which every weight, even a norm's, is its own."""
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    if "t5" in architecture:
        sizes = {**TINY["t5"][2], "num_layers": 2}
    elif architecture == "bart":
        sizes = {**TINY["bart"][2], "encoder_layers": 2, "decoder_layers": 2}
    elif architecture in ("llama", "qwen3"):
        sizes |= {"num_key_value_heads": 2, "head_dim": 8}
    special = {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(model_type_of(architecture), vocab_size=200, **special, **sizes)
    model = transformers.AutoModelForSequenceClassification.from_config(config)
    torch.manual_seed(seed)
    for parameter in model.parameters():
        parameter.data.normal_()
    model.save_pretrained(f"donor{seed}")
    for file in tokenizer.glob("tokenizer*"):
        shutil.copy(file, f"donor{seed}")
    return open_model(f"donor{seed}"), dict(model.base_model.named_parameters())


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_part_moves_exactly_its_weights_and_the_rest_are_those_of_scratch(architecture, pretrained):
    (first, first_weights), (second, second_weights) = (write_donor(architecture, seed, pretrained) for seed in (1, 2))
    scratch = Preparation(first, {}, 0, reinit="all")().model
    patterns = {**EXPECTED[architecture], "embeddings": EMBEDDINGS, "norms": NORM}
    patterns["layer:1"] = r"\b(layers?|h|block)\.1\." if "t5" not in architecture else r"block\.1\."
    for part, pattern in patterns.items():
        model = Preparation(first, {}, 0, donors={part: second})().model
        moved = {name for name in second_weights if re.search(pattern, name, re.IGNORECASE * (part == "norms"))}
        assert moved
        for name, parameter in model.named_parameters():
            inner = name.removeprefix(f"{model.base_model_prefix}.")
            expected = second_weights[inner] if inner in moved else scratch.get_parameter(name)
            assert torch.equal(parameter, expected), (part, name)

    # Together the four roles are the whole body, and a layer overrides them.
    donors = dict.fromkeys(("attention", "mlp", "norms", "embeddings"), first) | {"layer:1": second}
    model = Preparation(first, {}, 0, donors=donors)().model
    model.save_pretrained("saved")
    reopened = transformers.AutoModelForSequenceClassification.from_pretrained("saved")
    for name, parameter in reopened.base_model.named_parameters():
        source = second_weights if re.search(patterns["layer:1"], name) else first_weights
        assert torch.equal(parameter, source[name]) != ("pooler" in name), name


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    out = tmp_path_factory.mktemp("other")
    run("pretrain", SMALL, "--steps 3 --seed 1 --out", out)
    return out


@pytest.mark.parametrize("mode", ["full", "layernorm", "embeddings"])
def test_a_transplant_trains_in_every_mode_and_its_card_reproduces_it(mode, pretrained, other, stsb):
    flags = words(f"--task stsb --mode {mode} --steps 2 --transfer attention mlp={other}")
    run("finetune --out out --model", pretrained, "--data", stsb, *flags)
    run("evaluate --model out --task stsb --out scored --data", stsb)
    assert read("scored")["metrics"] == read("out")["metrics"]
    saved = weights("out/base" if mode == "layernorm" else "out")
    for name, donor in {"model.layers.1.attn.Wqkv.weight": pretrained, "model.layers.1.mlp.Wi.weight": other}.items():
        assert np.allclose(saved[name], weights(donor)[name], atol=2e-3 if mode == "full" else 0)

    card = Path("out/README.md").read_text()
    assert "`attention`, `mlp` from another model." in card
    command = blocks(card, "bash")[-1].replace("\\\n", "").replace("path/to/the/data", str(stsb))
    command = command.replace("path/to/the/pre-trained/model", str(pretrained))
    main([*command.replace("path/to/the/model/for/mlp", str(other)).split()[1:], "--out", "again"])
    assert read("again")["metrics"] == read("out")["metrics"]


def test_a_language_model_takes_its_untied_output_embeddings_too(text):
    run("pretrain", SMALL, "--objective causal --steps 2 --out pre")
    run("finetune --task lm --steps 0 --model pre --transfer embeddings --out out --data", text)
    before, after = weights("pre"), weights("out")
    assert {name for name in before if (before[name] == after[name]).all()} == {
        "model.embed_tokens.weight",
        "lm_head.weight",
    }


def test_the_order_of_the_parts_is_no_setting():
    assert list(parse_transfer(["mlp", "layer:01=a=b"]).items()) == [("layer:1", "a=b"), ("mlp", None)]


def test_shuffling_keeps_each_matrixs_values_and_every_vector(pretrained, stsb):
    for out in ("out", "again"):
        run("finetune --task stsb --steps 0 --reinit shuffle --model", pretrained, "--data", stsb, "--out", out)
    before, after = weights(pretrained), weights("out")
    assert same_weights("out", "again")
    for name in before.keys() & after.keys():
        assert np.array_equal(np.sort(before[name], None), np.sort(after[name], None))
        assert (
            (before[name] == after[name]).mean() < 0.01
            if before[name].ndim > 1
            else (before[name] == after[name]).all()
        )


@pytest.mark.parametrize(
    ("donor", "transfer", "message"),
    [
        ("--width 64", "mlp=donor", "their width is 64 and 128"),
        ("--heads 4", "attention=donor", "their number of heads is 4 and 2"),
        ("--layers 2", "norms=donor", "their number of layers is 2 and 3"),
        ("--layers 2", "layer:2=donor", "the layers of donor are 0 to 1"),
        ("--objective causal", "mlp=donor", "one is a llama model"),
        ("--language uniform,vocab_size=50", "embeddings=donor", "50 and 200 embedding rows"),
        ("", "atention", "Did you mean 'attention'"),
        ("", "mlp mlp", "names mlp twice"),
        ("", "mlp --reinit all", "keeps no part"),
    ],
)
def test_a_part_that_does_not_fit_is_refused_before_any_work(donor, transfer, message, pretrained, stsb):
    if donor:
        run("pretrain", SMALL, "--steps 0 --out donor", donor)
    assert message in fails(
        "finetune --task stsb --out out --model", pretrained, "--data", stsb, "--transfer", transfer
    )
    assert not Path("out").exists()


def test_an_architecture_that_does_not_name_its_parts_is_refused(checkpoint, stsb):
    error = fails("finetune --task stsb --transfer mlp --model", checkpoint("distilbert"), "--data", stsb)
    assert "does not know the parts of a distilbert model" in error
