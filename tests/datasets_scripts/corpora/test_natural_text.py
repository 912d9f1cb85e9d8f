"""Natural text as a pre-training corpus."""

from pathlib import Path

import numpy as np
import pytest
from support.commands import SMALL, fails, read, run, same_weights
from support.data import write_text

from prelingual.datasets_scripts.corpora.opening import open_corpus
from prelingual.datasets_scripts.rows import Rows

TEXT = "text:my,text.txt,vocab_size=300,min_length=8,max_length=16"


@pytest.fixture(autouse=True)
def text(_own_folder):
    return write_text(Path("my,text.txt")).read_text(encoding="utf-8")


def test_the_rows_are_the_text_in_order_and_validation_is_its_end(text):
    corpus = open_corpus(TEXT)
    train, validation = (Rows.join(corpus.blocks(split)) for split in ("train", "validation"))
    whole = corpus.reference.tokenizer.encode(text, add_special_tokens=False).ids
    assert len(whole) - 16 < len(train.ids) + len(validation.ids)
    assert [*train.ids, *validation.ids] == whole[: len(train.ids) + len(validation.ids)]
    assert set(train.lengths) == set(range(8, 17)) and len(validation) == (len(train) + len(validation)) // 20
    assert (np.diff(np.bincount(whole)[5:]) <= 0).all()  # ids are in order of frequency, as in every other model


def test_a_text_gives_the_same_weights_when_built_first_and_reports_its_coverage():
    run("build", TEXT, "--out built")
    run("pretrain --steps 50 --batch-size 64 --layers 1 --width 16 --out named --language", TEXT)
    run("pretrain --steps 50 --batch-size 64 --layers 1 --width 16 --out stored --language built")
    assert same_weights("named", "stored")
    corpus, coverage = open_corpus("built"), read("named")["corpus"]
    train = Rows.join(corpus.blocks("train"))
    assert coverage["epochs"] == 50 * 64 / len(train) > 1 and coverage["distinct_tokens"] == len(train.ids)
    # The text is too small for 300 pieces, but the model has the embeddings that another text's tokenizer will need.
    assert corpus.reference.vocab_size < read("named", "config.json")["vocab_size"] == 300
    assert coverage["vocabulary_used"] == len(set(train.ids)) / 295


def test_a_run_shorter_than_an_epoch_counts_every_token_as_distinct():
    run("pretrain", SMALL, "--steps 10 --grow-rows 0 --out model")
    result = read("model")
    assert result["corpus"]["distinct_tokens"] == result["training"]["tokens"] - 2 * 10 * 8
    assert result["corpus"]["epochs"] < 1


def test_a_text_that_is_missing_or_too_small_is_refused():
    Path("short.txt").write_text("One line of text is not enough.")
    assert "needs at least 200" in fails("pretrain --language text:short.txt")
    assert "no file or folder" in fails("pretrain --language text:absent.txt")
