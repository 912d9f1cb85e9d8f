"""Any architecture of transformers is pre-trained at the size that was asked for, and stays a stock checkpoint."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from support.commands import SMALL, fails, logged, predicted, read, run

MASKED = ["modernbert", "deberta-v2", "bert", "distilbert", "albert", "xlm-roberta"]
CAUSAL = ["llama", "qwen3", "gemma2", "mistral", "opt", "gpt_neox"]
SIZE = "--layers 2 --width 48 --heads 3"


def sizes(config):
    return config.num_hidden_layers, config.hidden_size, config.num_attention_heads


@pytest.mark.parametrize("model_type", MASKED + CAUSAL)
def test_it_pretrains_continues_on_text_finetunes_and_reopens_with_stock_classes(model_type, stsb, text, reference):
    run("pretrain", SMALL, SIZE, f"--architecture {model_type} --steps 12 --log-every 4 --out model")
    auto = transformers.AutoModelForMaskedLM if model_type in MASKED else transformers.AutoModelForCausalLM
    model, report = auto.from_pretrained("model", output_loading_info=True)
    assert model.config.model_type == model_type and sizes(model.config) == (2, 48, 3)
    assert not report["missing_keys"] and model.num_parameters() == read("model")["parameters"] < 100_000
    assert logged("model")[-1]["loss"] < logged("model")[0]["loss"]

    run(f"pretrain --from model --language text:{text},max_length=16 --steps 2 --out more --reference", reference)
    run("finetune --model more --task stsb --steps 3 --batch-size 4 --out tuned --data", stsb)
    tokenizer = transformers.AutoTokenizer.from_pretrained("tuned")
    classifier = transformers.AutoModelForSequenceClassification.from_pretrained("tuned")
    dev = [line.split("\t")[1:3] for line in Path(stsb, "glue/STS-B/dev.tsv").read_text().splitlines()[1:]]
    with torch.no_grad():
        stock = classifier(**tokenizer(*map(list, zip(*dev, strict=True)), padding=True, return_tensors="pt")).logits
    np.testing.assert_allclose(predicted("tuned")[:, -1], stock[:, 0], atol=1e-4)


def test_a_config_is_copied_with_fresh_weights_and_can_be_resized():
    published = transformers.Qwen3Config(
        vocab_size=5000, hidden_size=32, intermediate_size=40, num_hidden_layers=3, num_attention_heads=4,
        num_key_value_heads=2, head_dim=16, bos_token_id=4998, dtype="bfloat16", rms_norm_eps=1e-3,
    )  # fmt: skip
    published.save_pretrained("published")
    run("pretrain", SMALL, "--model-config published/config.json --steps 2 --out model")
    config = transformers.AutoConfig.from_pretrained("model")
    assert sizes(config) == (3, 32, 4) and config.vocab_size == 200 and config.dtype == torch.float32
    assert (config.num_key_value_heads, config.head_dim, config.intermediate_size) == (2, 16, 40)
    assert config.rms_norm_eps == 1e-3 and not config.tie_word_embeddings

    run("pretrain", SMALL, "--model-config model --layers 1 --width 64 --steps 2 --out resized")
    config = transformers.AutoConfig.from_pretrained("resized")
    assert sizes(config) == (1, 64, 4) and (config.intermediate_size, config.num_key_value_heads) == (80, 2)

    published.rms_norm_eps = 1e-5
    published.save_pretrained("published")
    assert "other settings" in fails("pretrain", SMALL, "--model-config published --steps 2 --out model")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--width 100 --heads 3", "a width of 100 cannot be divided among 3 heads"),
        ("--architecture llama --width 30 --heads 2", "even"),
        ("--architecture llama --width 65536 --heads 64 --layers 100", "GB"),
        ("--architecture lama", "Did you mean 'llama'"),
        ("--architecture vit", "cannot be pre-trained"),
        ("--architecture t5", "cannot be pre-trained"),
        ("--architecture mbart", "only a single encoder or decoder"),
        ("--architecture deberta-v2 --objective causal", "It takes mlm"),
        ("--layers 0", "--layers must be from 1"),
        ("--model-config missing.json", "does not exist"),
        ("--model-config remote.json", "Remote code is not run"),
        ("--model-config bad.json", "Cannot build llama"),
        ("--model-config bad.json --architecture gpt2", "is a llama model"),
        ("--from {} --layers 2", "Leave --layers out"),
    ],
)
def test_what_cannot_be_built_gets_one_error_and_no_folder(flags, message, pretrained):
    Path("remote.json").write_text(json.dumps({"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}))
    Path("bad.json").write_text(json.dumps({"model_type": "llama", "hidden_size": "wide"}))
    error = fails("pretrain", SMALL, flags.format(pretrained), "--out model")
    assert message in error and error.count("\n") == 1 and not Path("model").exists()
