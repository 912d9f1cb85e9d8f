"""A tiny model of each of the paper's architectures, with its real kind of tokenizer; and the real checkpoints."""

import os
import subprocess
import sys

import pytest
import torch
import transformers
from support.data import pairs

# Unlike the models' sizes, BERT's and BART's positions are too few for a picture, as in the real ones.
TINY = {
    "t5": (
        "T5Tokenizer",
        "T5ForConditionalGeneration",
        {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0},
    ),
    "bart": (
        "RobertaTokenizer",
        "BartModel",
        {
            "d_model": 16,
            "max_position_embeddings": 96,
            **{
                f"{side}_{size}": value
                for side in ("encoder", "decoder")
                for size, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 32}.items()
            },
        },
    ),
    "bert": (
        "BertTokenizer",
        "BertForMaskedLM",
        {
            "hidden_size": 16,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "intermediate_size": 32,
            "max_position_embeddings": 96,
        },
    ),
    "gpt2": ("GPT2Tokenizer", "GPT2LMHeadModel", {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 1024}),
    "distilbert": (
        "DistilBertTokenizer",
        "DistilBertForMaskedLM",
        {"dim": 16, "n_layers": 1, "n_heads": 2, "hidden_dim": 32, "max_position_embeddings": 96},
    ),
}
REAL = os.environ.get("PRELINGUAL_TEST_MODELS", "google-t5/t5-small").split()
MODELS = [*TINY, *(pytest.param(name, marks=pytest.mark.slow) for name in REAL)]
PRINTABLE = " ".join(map(chr, range(33, 127)))


def write_tiny(kind, folder):
    tokenizer_class, model_class, sizes = TINY[kind]
    texts = [f"{a} {b} min max {index % 20}" for index, (a, b, _) in enumerate(pairs(200, 0))]
    tokenizer = getattr(transformers, tokenizer_class)().train_new_from_iterator(
        [*texts, PRINTABLE, PRINTABLE.replace(" ", "")], 400, show_progress=False
    )
    ends = {f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ("pad", "bos", "eos")}
    torch.manual_seed(0)
    model = getattr(transformers, model_class)(
        transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer), **ends, **sizes)
    )
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def download(name):
    """In a process of its own, since the tests' settings allow no network."""
    code = f"from prelingual.modeling.model_files import locate; print(locate({name!r}).folder)"
    online = {key: value for key, value in os.environ.items() if key not in ("HF_HOME", "HF_HUB_OFFLINE")}
    done = subprocess.run([sys.executable, "-c", code], env=online, capture_output=True, text=True)
    assert not done.returncode or "InputError" in done.stderr, done.stderr
    if done.returncode:
        pytest.skip(f"{name} cannot be downloaded")
    return done.stdout.strip()


BERT_SIZES = TINY["bert"][2]
LLAMA_SIZES = {**BERT_SIZES, "num_key_value_heads": 2, "head_dim": 8}
ESM_TOKENS = ["<cls>", "<pad>", "<eos>", "<unk>", *"LAGVSERTIDPKQNFYMHWCXBUZO.-", "<null_1>", "<mask>"]


def write_unusual(kind, folder, gpt2):
    """A tiny model with no fast tokenizer or with a nested config, or a Llama. Some take the tokenizer in `gpt2`."""
    folder.mkdir()
    tokenizer = transformers.AutoTokenizer.from_pretrained(gpt2)
    decoder = {**LLAMA_SIZES, "vocab_size": len(tokenizer)}
    match kind:
        case "llama":
            model_class, settings = transformers.LlamaForCausalLM, decoder
        case "gemma3":
            vision = {**BERT_SIZES, "image_size": 8, "patch_size": 4}
            model_class = transformers.Gemma3ForConditionalGeneration
            settings = {"text_config": decoder, "vision_config": vision, "mm_tokens_per_image": 4}
        case "byt5":
            tokenizer = transformers.ByT5Tokenizer()
            model_class, settings = transformers.T5ForConditionalGeneration, {**TINY["t5"][2], "vocab_size": 384}
            del settings["decoder_start_token_id"]  # T5Config's own defaults have none
        case "esm":
            (folder / "vocab.txt").write_text("\n".join(ESM_TOKENS))
            tokenizer = transformers.EsmTokenizer(folder / "vocab.txt")
            model_class = transformers.EsmForMaskedLM
            settings = {**BERT_SIZES, "vocab_size": 33, "pad_token_id": 1, "mask_token_id": 32}
        case "canine":
            tokenizer = transformers.CanineTokenizer()
            model_class, settings = transformers.CanineModel, {**BERT_SIZES, "num_hash_buckets": 96}
    torch.manual_seed(0)
    model_class(model_class.config_class(**settings)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
