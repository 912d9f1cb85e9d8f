"""A special token that is typed in a text is read as characters."""

import string

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import T5Tokenizer

from prelingual.datasets_scripts.tokenization.tokenizer import encode_texts, plain_text_tokenizer, special_ids

LETTERS = ["▁", *string.ascii_lowercase, *string.digits, *"<>/_"]
SPECIALS = ["<pad>", "</s>", "<unk>"]


def t5():
    vocabulary = [(name, 0.0) for name in SPECIALS] + [(letter, -3.0) for letter in LETTERS]
    vocabulary += [(f"<extra_id_{index}>", 0.0) for index in (1, 0)]
    return T5Tokenizer(vocab=vocabulary, extra_ids=2).backend_tokenizer


def whole_word_bpe():
    vocabulary = {piece: index for index, piece in enumerate(SPECIALS + LETTERS)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], ignore_merges=True))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(SPECIALS)
    return tokenizer


@pytest.mark.parametrize("build", [t5, whole_word_bpe])
@pytest.mark.parametrize("text", ["</s>", "<s>old</s> new", "a <pad> b </s></s>", "<extra_id_0> <unk>"])
def test_typed_special_tokens_are_spelt_out(build, text):
    tokenizer = build()
    [ids] = encode_texts(tokenizer, [text]).to_lists()
    assert special_ids(tokenizer).isdisjoint(ids)
    assert "".join(map(tokenizer.id_to_token, ids)).replace("▁", "") == text.replace(" ", "")


def test_other_text_and_the_real_end_token_keep_their_ids():
    tokenizer, text = t5(), "a <b> c </ s"
    assert plain_text_tokenizer(tokenizer).encode(text).ids == tokenizer.encode(text).ids
    assert plain_text_tokenizer(tokenizer).encode("a </s>").ids.count(tokenizer.token_to_id("</s>")) == 1
