"""Text in any script and Unicode form: tokenizers, word limits, the `lm` task and the baselines."""

import random
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pytest
from support.commands import read, run
from support.data import task_of
from tokenizers import Tokenizer, normalizers

from prelingual.datasets_scripts.readers.texts import CachedText
from prelingual.datasets_scripts.readers.words import join_words, split_words
from prelingual.datasets_scripts.tasks.examples import Examples
from prelingual.datasets_scripts.tasks.relatives import overlap
from prelingual.datasets_scripts.tokenization.reference import learn_reference
from prelingual.datasets_scripts.tokenization.special_tokens import UNK
from prelingual.datasets_scripts.tokenization.tokenizer import encode_texts, text_tokenizer

LETTERS = {
    "chinese": [chr(0x4E00 + index) for index in range(150)],
    "thai": [letter + mark for letter in "กขคงจชดตทนบปมยรลวสห" for mark in ("", "ิ", "ู่", "ั้")],
    "khmer": [letter + mark for letter in "កខគងចជដតទនបមយរលសហ" for mark in ("", "ា", "ុំ")],
}
FRENCH = ["Le garçon a été déçu", "Où est la forêt brûlée", "한국어 문장 입니다", "Tiếng Việt rất đẹp"]


def unspaced_lines(script, lines, letters=200):
    rng = random.Random(0)
    return ["".join(rng.choices(LETTERS[script], k=letters)) for _ in range(lines)]


def write(name, lines):
    Path(name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return Path(name)


def in_form(form, texts):
    return [normalize(form, text) for text in texts]


def as_released(tokenizer):
    """Release 0.3 saved its tokenizers without Unicode normalisation."""
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=True, strip_accents=False)
    return Tokenizer.from_str(tokenizer.to_str())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("今天下雨。明天用GPU训练", ["今", "天", "下", "雨", "。", "明", "天", "用", "GPU", "训", "练"]),
        ("น้ำดื่มเย็น ดี", ["น้", "ำ", "ดื่", "ม", "เ", "ย็", "น", "ดี"]),
        ("私はコーヒーを飲む", ["私", "はコーヒーを", "飲", "む"]),
        ("Beijing (北京市) is large", ["Beijing", "(北京市)", "is", "large"]),
        ("我们 喜欢 苹果", ["我们", "喜欢", "苹果"]),
    ],
)
def test_letters_count_as_words_only_in_text_without_spaces(text, words):
    assert [word.strip() for word in split_words(text)] == words
    assert join_words(split_words(text)) == text


@pytest.mark.parametrize("script", LETTERS)
def test_a_word_limit_counts_letters(script):
    lines = unspaced_lines(script, 5)
    text = CachedText(lines, 250, script)
    [[first, second]] = text.replay()
    assert text.words == 250 and first == lines[0] and lines[1].startswith(second) and len(split_words(second)) == 50


@pytest.mark.parametrize("script", LETTERS)
def test_a_tokenizer_learned_from_unspaced_text_knows_all_of_it(script):
    lines = unspaced_lines(script, 10)
    first, second = (learn_reference(lambda: [lines], 200) for _ in range(2))
    tokenizer = Tokenizer.from_str(first.tokenizer.to_str())
    ids = encode_texts(tokenizer, lines).ids
    assert first.digest == second.digest and UNK not in ids and len(ids) == 2000


@pytest.mark.parametrize("script", LETTERS)
def test_lm_splits_unspaced_text_and_drops_copies_of_its_end(script):
    lines = unspaced_lines(script, 32, 256)
    task = task_of("lm", write("text.txt", lines))
    assert [text for split in ("train", "validation", "test") for text in task.load(split).all_texts()] == lines
    # The copy starts in the middle of a passage.
    copied = task_of("lm", write("copied.txt", ["".join([*split_words(lines[0])[:100], lines[-1], *lines[1:]])]))
    assert len(copied.load("train")) == 29 and copied.moved_rows == 2


def test_a_thai_phrase_is_a_relative_of_its_sentence():
    train = Examples([("วันนี้อากาศดีมากเลย",)], np.zeros(1))
    scored = Examples([("อากาศดีมาก",), ("รถติดทุกวัน",)], np.zeros(2))
    assert overlap(train, {"validation": scored}, phrases=True) == {"validation": 0.5}


@pytest.mark.parametrize(("script", "good", "bad"), [("chinese", "好看", "难看"), ("thai", "อฮฟ", "ฟฮอ")])
def test_the_bag_of_words_finds_a_word_inside_unspaced_text(script, good, bad):
    """The two Thai words have the same letters, so single letters cannot tell them apart."""
    lines = unspaced_lines(script, 400, 3)
    rows = [
        f"{lines[index]}{word}{lines[-index]},{label}"
        for index in range(0, 200, 2)
        for index, word, label in [(index, good, "good"), (index + 1, bad, "bad")]
    ]
    run("baselines --task custom --out out --data", write("rows.csv", ["text,label", *rows]))
    assert read("out")["baselines"]["bag-of-words"]["validation"]["accuracy"] == 1


def test_the_bag_of_words_reads_decomposed_accents_as_composed():
    Path("data").mkdir()
    words = {"good": "réussi", "bad": "raté"}
    write("data/train.csv", ["text,label", *(f"{word} {n},{label}" for label, word in words.items() for n in range(9))])
    write("data/dev.csv", ["text,label", *in_form("NFD", [f"{word} ici,{label}" for label, word in words.items()])])
    run("baselines --task custom --out out --data data")
    assert read("out")["baselines"]["bag-of-words"]["validation"]["accuracy"] == 1


def test_both_unicode_forms_give_the_same_reference():
    for form in ("NFC", "NFD"):
        run("reference --vocab-size 300 --out", form, "--corpus", write(f"{form}.txt", in_form(form, FRENCH)))
    learned = learn_reference(lambda: [in_form("NFD", FRENCH)], 300)
    assert read("NFC")["digest"] == read("NFD")["digest"] == learned.digest
    assert read("NFC", "run.json")["recipe"] == read("NFD", "run.json")["recipe"]


def test_both_unicode_forms_give_lm_the_same_passages():
    lines = [f"{index} {text}" for index, text in enumerate(FRENCH * 300)]
    composed, decomposed = (task_of("lm", write(f"{form}.txt", in_form(form, lines))) for form in ("NFC", "NFD"))
    assert composed.load("train").texts == decomposed.load("train").texts


@pytest.mark.parametrize("learned_from", ["NFC", "NFD"])
def test_a_stored_tokenizer_gives_its_own_ids_for_both_forms(learned_from):
    texts = in_form(learned_from, FRENCH)
    stored = as_released(text_tokenizer(sorted(set(" ".join(texts).lower().split()))))
    expected = [stored.encode(text, add_special_tokens=False).ids for text in texts]
    assert not any(UNK in ids for ids in expected)
    for form in ("NFC", "NFD"):
        assert encode_texts(stored, in_form(form, FRENCH)).to_lists() == expected


def test_a_stored_tokenizer_keeps_letters_that_normalisation_takes_apart():
    word = "\u09b9\u09df"
    stored = as_released(text_tokenizer(["\u09b9", "##\u09df"]))
    assert encode_texts(stored, [word, normalize("NFC", word)]).to_lists() == [[5, 6], [5, 6]]
