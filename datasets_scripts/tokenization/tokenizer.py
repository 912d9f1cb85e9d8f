"""The two tokenizers that a prelingual model may carry: one for integers and one for text."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tokenization.special_tokens import BOS, EOS, SPECIALS
from prelingual.digests import digest
from prelingual.files import write_json, write_text

TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")
ROLES = {
    "model_input_names": ["input_ids", "attention_mask"],
    **dict(zip(("bos_token", "pad_token", "eos_token", "unk_token", "mask_token"), SPECIALS, strict=True)),
    "cls_token": SPECIALS[BOS],
    "sep_token": SPECIALS[EOS],
}


def integer_tokenizer(vocab_size: int) -> Tokenizer:
    """Reads "7 3 3 7". Its stand-in for unknown words is not in its vocabulary, so a word raises."""
    vocabulary = _vocabulary([str(k) for k in range(vocab_size - len(SPECIALS))])
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="(integers only)"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return _with_specials(tokenizer)


def text_tokenizer(pieces: Sequence[str]) -> Tokenizer:
    """Lower-cased WordPiece, with ids in the order of `pieces`."""
    tokenizer = Tokenizer(models.WordPiece(_vocabulary(pieces), unk_token="<unk>"))
    # Stripping accents would also strip the vowel signs of Kannada and its relatives.
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=True, strip_accents=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    return _with_specials(tokenizer)


def literal(tokenizer: Tokenizer) -> Tokenizer:
    """A copy to change at will, for which "<pad>" in a text is text."""
    tokenizer = Tokenizer.from_str(tokenizer.to_str())
    tokenizer.encode_special_tokens = True
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def encode_texts(tokenizer: Tokenizer, texts: Sequence[str]) -> Rows:
    """Whole, and without special tokens."""
    return Rows.from_lists([text.ids for text in literal(tokenizer).encode_batch_fast(texts, add_special_tokens=False)])


def has_ranked_ids(tokenizer: Tokenizer) -> bool:
    return tuple(tokenizer.id_to_token(index) for index in range(len(SPECIALS))) == SPECIALS


def special_ids(tokenizer: Tokenizer) -> set[int]:
    return {number for number, token in tokenizer.get_added_tokens_decoder().items() if token.special}


def reads_text(tokenizer: Tokenizer) -> bool:
    return not (has_ranked_ids(tokenizer) and isinstance(tokenizer.model, models.WordLevel))


def tokenizer_digest(tokenizer: Tokenizer) -> str:
    return digest(tokenizer.get_vocab())


def save_tokenizer(tokenizer: Tokenizer, folder: Path, max_length: int, roles: Mapping[str, Any] = ROLES) -> None:
    """Write what `AutoTokenizer` opens, without loading transformers and so torch."""
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",  # an architecture's own class would ignore our rules
        "model_max_length": max_length,
        **roles,
    }
    write_text(folder / "tokenizer.json", tokenizer.to_str())
    write_json(folder / "tokenizer_config.json", config)


def _vocabulary(pieces: Sequence[str]) -> dict[str, int]:
    return {piece: index for index, piece in enumerate([*SPECIALS, *pieces])}


def _with_specials(tokenizer: Tokenizer) -> Tokenizer:
    tokenizer.add_special_tokens([AddedToken(token, special=True, normalized=False) for token in SPECIALS])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", pair="<s> $A </s> $B </s>", special_tokens=[("<s>", BOS), ("</s>", EOS)]
    )
    return tokenizer
