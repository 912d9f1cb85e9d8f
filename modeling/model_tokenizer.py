"""Read a stored model's tokenizer as a fast one, converting those of ByT5 and ESM, which exist only in Python."""

import re
from pathlib import Path
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import AutoTokenizer
lazy from transformers.convert_slow_tokenizer import bytes_to_unicode

from prelingual.datasets_scripts.tokenization.tokenizer import special_ids
from prelingual.errors import InputError, first_line, require
from prelingual.modeling.model_files import read_object
from prelingual.runs import Json

SETTINGS_FILES = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
SAMPLE_TEXTS = ("MKTAYIAKQR", "M K  T-A.Y", " The café's 12 chairs,\tnew\n", "椅子 🙂")
"""A converted tokenizer must give these texts the same ids as the original does."""


def read_tokenizer(name: str, folder: Path, config: Any) -> tuple[Tokenizer, Json]:
    """Return the tokenizer of the model called `name`, and its other settings, such as its special tokens."""
    wrapped = _load(name, folder, config)
    tokenizer = wrapped.backend_tokenizer if hasattr(wrapped, "backend_tokenizer") else _convert(name, wrapped)
    roles = {role: token for role, token in wrapped.special_tokens_map.items() if isinstance(token, str)}
    end = roles.get("eos_token") or roles.get("sep_token") or roles.get("pad_token", "")
    require(end, f"The tokenizer of {name} has no token to pad with. Name a pad_token in its tokenizer_config.json.")
    require(
        tokenizer.get_vocab_size() > len(special_ids(tokenizer)),
        f"The tokenizer of {name} has only special tokens. Check its {' and '.join(_vocabulary_files(folder))}.",
    )
    if not tokenizer.num_special_tokens_to_add(True):  # GPT-2 would run the two texts of a pair together
        special_tokens = [(end, tokenizer.token_to_id(end))]
        tokenizer.post_processor = processors.TemplateProcessing(
            single="$A", pair=["$A", end, "$B"], special_tokens=special_tokens
        )
    return tokenizer, {"model_input_names": wrapped.model_input_names, "pad_token": end, **roles}


def _vocabulary_files(folder: Path) -> list[str]:
    if (folder / "tokenizer.json").is_file():
        return ["tokenizer.json"]
    return [file for file in ("vocab.json", "vocab.txt", "merges.txt") if (folder / file).is_file()]


def _load(name: str, folder: Path, config: Any) -> Any:
    """Load the tokenizer with `transformers`. Its errors name no file, so each file is checked first."""
    vocabulary = _vocabulary_files(folder)
    files = [*vocabulary, *(file for file in SETTINGS_FILES if (folder / file).is_file())]
    contents = {file: read_object(folder / file) for file in files if file.endswith(".json")}
    for file in vocabulary:
        require((folder / file).stat().st_size, f"{folder / file} is empty.")
    # Without its class, a tokenizer that prelingual saved would be rebuilt as the architecture's usual kind.
    is_ours = any(key.startswith("prelingual_") for key in vars(config))
    require(
        not is_ours or contents.get("tokenizer_config.json", {}).get("tokenizer_class"),
        f"{folder / 'tokenizer_config.json'} is missing, or names no tokenizer_class.",
    )
    try:
        wrapped = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # the tokenizers library raises a plain Exception
        require(vocabulary, f"{name} has no tokenizer.json.")
        raise InputError(f"Cannot read the tokenizer of {name} ({', '.join(files)}): {first_line(error)}") from None
    require(vocabulary or not wrapped.vocab_files_names, f"{name} has no tokenizer.json.")  # ByT5's needs no file
    return wrapped


def _convert(name: str, slow: Any) -> Tokenizer:
    """Build a fast tokenizer that gives the same ids as `slow`, or raise an error."""
    kind = type(slow).__name__
    refusal = f"{name} has a {kind}, which has no fast version. prelingual needs a tokenizer.json."
    convert = {"ByT5Tokenizer": _byte_tokenizer, "EsmTokenizer": _residue_tokenizer}.get(kind)
    if not convert:
        raise InputError(refusal)
    tokenizer = convert(slow)
    tokenizer.add_tokens(list(slow.added_tokens_decoder.values()))
    tokenizer.add_special_tokens(slow.all_special_tokens)
    tokenizer.post_processor = _post_processor(slow)
    samples = [(text, pair) for text in SAMPLE_TEXTS for pair in (None, SAMPLE_TEXTS[0])]
    require(all(tokenizer.encode(text, pair).ids == slow(text, pair).input_ids for text, pair in samples), refusal)
    return tokenizer


def _byte_tokenizer(slow: Any) -> Tokenizer:
    """One token for each byte of UTF-8, which is a byte-level BPE with no merges."""
    vocabulary = {character: slow.convert_tokens_to_ids(chr(byte)) for byte, character in bytes_to_unicode().items()}
    tokenizer = Tokenizer(models.BPE(vocabulary | slow.added_tokens_encoder, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _residue_tokenizer(slow: Any) -> Tokenizer:
    """Tokens are found wherever they occur, longest first. Each word that is left between them is unknown."""
    vocabulary = slow.get_vocab()
    tokens = sorted(vocabulary.keys() - set(slow.all_special_tokens), key=lambda token: (-len(token), token))
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token=slow.unk_token))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Split(Regex("|".join(map(re.escape, tokens))), "isolated")]
    )
    return tokenizer


def _post_processor(slow: Any) -> processors.TemplateProcessing:
    """Add the special tokens that `slow` puts around one text and around a pair."""
    special_tokens = list(zip(slow.all_special_tokens, slow.all_special_ids, strict=True))
    names = {-1: "$A", -2: "$B", **{number: token for token, number in special_tokens}}
    single = [names[number] for number in slow.build_inputs_with_special_tokens([-1])]
    pair = [names[number] for number in slow.build_inputs_with_special_tokens([-1], [-2])]
    return processors.TemplateProcessing(
        single=single, pair=pair, special_tokens=[each for each in special_tokens if each[0] in pair]
    )
