"""Build, inspect and save the two kinds of tokenizer that prelingual makes: one for integers and one for text."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from unicodedata import is_normalized, normalize

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from prelingual.datasets_scripts.readers.words import SOUTHEAST_ASIAN
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tokenization.special_tokens import BOS, EOS, MASK, PAD, SPECIALS, UNK
from prelingual.digests import digest
from prelingual.files import write_json, write_text

TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")
ROLES: Mapping[str, Any] = frozendict(
    model_input_names=["input_ids", "attention_mask"],
    bos_token=SPECIALS[BOS],
    pad_token=SPECIALS[PAD],
    eos_token=SPECIALS[EOS],
    unk_token=SPECIALS[UNK],
    mask_token=SPECIALS[MASK],
    cls_token=SPECIALS[BOS],
    sep_token=SPECIALS[EOS],
)
"""The entries of `tokenizer_config.json` that name the special tokens and the model's inputs."""


def integer_tokenizer(vocab_size: int) -> Tokenizer:
    """Build a tokenizer for text such as "7 3 3 7".

    Its unknown token is deliberately missing from its vocabulary, so encoding an ordinary word raises an error.
    """
    vocabulary = _vocabulary([str(k) for k in range(vocab_size - len(SPECIALS))])
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="(integers only)"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return _with_specials(tokenizer)


def text_tokenizer(pieces: Sequence[str], unspaced: bool = False) -> Tokenizer:
    """Build a lower-casing WordPiece tokenizer whose ids follow the order of `pieces`.

    Each Chinese character is a word of its own. With `unspaced`, so is each letter of Thai and its neighbours, with its
    marks. WordPiece would take a whole sentence of those for one word, and too long a word is the unknown token.
    """
    tokenizer = Tokenizer(models.WordPiece(_vocabulary(pieces), unk_token="<unk>"))
    # Stripping accents would also strip the vowel signs of Kannada and its relatives.
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.NFC(), normalizers.BertNormalizer(lowercase=True, strip_accents=False)]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    if unspaced:
        _split_further(tokenizer, rf"[{SOUTHEAST_ASIAN}]\p{{M}}*", "isolated")
    tokenizer.decoder = decoders.WordPiece()
    return _with_specials(tokenizer)


def plain_text_tokenizer(tokenizer: Tokenizer) -> Tokenizer:
    """Copy a tokenizer, so that it neither pads nor truncates, and encodes "<pad>" in a text as ordinary text.

    The caller may change the copy's settings without affecting the original.
    """
    tokenizer = Tokenizer.from_str(tokenizer.to_str())
    tokenizer.encode_special_tokens = True
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if not has_ranked_ids(tokenizer):
        _break_up_special_tokens(tokenizer)
    elif isinstance(tokenizer.normalizer, normalizers.BertNormalizer):  # saved by release 0.3 or earlier
        _normalize_accents(tokenizer)
    return tokenizer


def encode_texts(tokenizer: Tokenizer, texts: Sequence[str]) -> Rows:
    """Tokenise each text to one row, without truncation and without special tokens."""
    return Rows.from_lists(
        [text.ids for text in plain_text_tokenizer(tokenizer).encode_batch_fast(texts, add_special_tokens=False)]
    )


def has_ranked_ids(tokenizer: Tokenizer) -> bool:
    """Whether the ids follow prelingual's layout: its special tokens first, then the others by frequency."""
    return tuple(tokenizer.id_to_token(index) for index in range(len(SPECIALS))) == SPECIALS


def special_ids(tokenizer: Tokenizer) -> set[int]:
    return {number for number, token in tokenizer.get_added_tokens_decoder().items() if token.special}


def reads_text(tokenizer: Tokenizer) -> bool:
    """Whether it can encode natural text, which is true of every tokenizer but `integer_tokenizer`."""
    return not (has_ranked_ids(tokenizer) and isinstance(tokenizer.model, models.WordLevel))


def tokenizer_digest(tokenizer: Tokenizer) -> str:
    """Compute a digest of the vocabulary: every token with its id."""
    return digest(tokenizer.get_vocab())


def save_tokenizer(tokenizer: Tokenizer, folder: Path, max_length: int, roles: Mapping[str, Any] = ROLES) -> None:
    """Write the files that `AutoTokenizer` loads, without importing transformers, which would import torch."""
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",  # a model-specific class would override tokenizer.json
        "model_max_length": max_length,
        **roles,
    }
    write_text(folder / "tokenizer.json", tokenizer.to_str())
    write_json(folder / "tokenizer_config.json", config)


def _break_up_special_tokens(tokenizer: Tokenizer) -> None:
    """Cut a typed special token after its first character, if the vocabulary would match it as an ordinary piece.

    `encode_special_tokens` does not prevent such a match. T5's Unigram model, for example, has "</s>" as a piece.
    """
    model = tokenizer.model
    names = [token.content for token in tokenizer.get_added_tokens_decoder().values() if token.special]
    pieces = [name for name in names if len(name) > 1 and model.token_to_id(name) is not None]
    if matched := [name for name in pieces if len(model.tokenize(name)) == 1]:
        pattern = "|".join(f"{re.escape(name[0])}(?={re.escape(name[1:])})" for name in matched)
        _split_further(tokenizer, pattern, "merged_with_previous")


def _normalize_accents(tokenizer: Tokenizer) -> None:
    """Make a tokenizer that has no Unicode normalisation read all text in the form that its vocabulary has."""
    pieces = {piece.removeprefix("##") for piece in tokenizer.get_vocab()}
    composed = sum(not is_normalized("NFD", piece) for piece in pieces)
    decomposed = sum(not is_normalized("NFC", f"a{piece}") for piece in pieces)  # a piece may start with an accent
    steps = [normalizers.NFD() if decomposed > composed else normalizers.NFC(), tokenizer.normalizer]
    # Both forms take some letters apart, such as the dotted ones of Bengali. The vocabulary may have them only whole.
    for letter in sorted(piece for piece in pieces if len(piece) == 1 and not is_normalized("NFC", piece)):
        parts = normalize("NFD" if decomposed > composed else "NFC", letter)
        if parts[-1] not in pieces:
            steps.append(normalizers.Replace(parts, letter))
    tokenizer.normalizer = normalizers.Sequence(steps)


def _split_further(tokenizer: Tokenizer, pattern: str, behavior: str) -> None:
    """Add a last step to the tokenizer's pre-tokenizer, which splits its words at `pattern`."""
    split = pre_tokenizers.Split(Regex(pattern), behavior)
    earlier = tokenizer.pre_tokenizer
    tokenizer.pre_tokenizer = split if earlier is None else pre_tokenizers.Sequence([earlier, split])


def _vocabulary(pieces: Sequence[str]) -> dict[str, int]:
    return {piece: index for index, piece in enumerate([*SPECIALS, *pieces])}


def _with_specials(tokenizer: Tokenizer) -> Tokenizer:
    tokenizer.add_special_tokens([AddedToken(token, special=True, normalized=False) for token in SPECIALS])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", pair="<s> $A </s> $B </s>", special_tokens=[("<s>", BOS), ("</s>", EOS)]
    )
    return tokenizer
