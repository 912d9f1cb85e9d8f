"""Learning a reference: the order of its ids, its counts, and its independence of the process and file format."""

import csv
import gzip
import json
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.commands import PRELINGUAL, read, run, spawn
from support.data import pairs

from prelingual.datasets_scripts.tokenization.reference import Reference

TEXTS = [text for pair in pairs(120, 0) for text in pair[:2]]


def test_ids_are_in_order_of_frequency_and_counts_match_the_text(reference):
    loaded = Reference.load(reference)
    rows = [loaded.tokenizer.encode(text, add_special_tokens=False).ids for text in TEXTS]
    counts = Counter(token for row in rows for token in row)
    ranked = [(-counts[index], loaded.tokenizer.id_to_token(index)) for index in range(5, loaded.vocab_size)]
    assert ranked == sorted(ranked)
    assert loaded.frequencies.unigrams.tolist() == [-count for count, _ in ranked]
    bigrams = {(first + 5, second + 5): n for (first, second), n in loaded.frequencies.bigrams.todok().items()}
    assert bigrams == Counter(pair for row in rows for pair in pairwise(row))


def test_every_process_learns_the_same_pieces(stsb):
    for attempt in range(4):  # few enough pieces that ties between merges decide which are kept
        spawn(PRELINGUAL, f"reference --task stsb --vocab-size 100 --out r{attempt} --data", stsb)
    assert len({read(f"r{attempt}")["digest"] for attempt in range(4)}) == 1


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz", "a.csv", "one.csv", "a.jsonl", "a.parquet", "folder"])
def test_every_file_format_of_a_text_gives_the_same_reference(name, reference):
    Path("a.txt").write_text("\ufeff" + "\r\n\r\n".join(TEXTS), encoding="utf-8")
    Path("a.txt.gz").write_bytes(gzip.compress("\n".join(TEXTS).encode()))
    with Path("a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "Text"), *enumerate(TEXTS)])
    Path("one.csv").write_text("text\n" + "".join('"' + text.replace(" ", "\n", 1) + '"\n' for text in TEXTS), "utf-8")
    Path("a.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in TEXTS))
    pq.write_table(pa.table({"text": TEXTS}), "a.parquet")
    Path("folder/inner").mkdir(parents=True)
    Path("folder/1.txt").write_text("\n".join(TEXTS[:50]), encoding="utf-8")
    Path("folder/inner/2.txt").write_text("\n".join(TEXTS[50:]), encoding="utf-8")
    run(f"reference --corpus {name} --vocab-size 150 --out out")
    assert read("out")["digest"] == read(reference)["digest"]


def test_tokens_limits_the_words_read():
    Path("a.txt").write_text("one two three\nfour five six\nseven\n")
    run("reference --corpus a.txt --tokens 5 --out out")
    vocabulary = Reference.load(Path("out")).tokenizer.get_vocab()
    assert read("out")["tokens"] == 5 and "five" in vocabulary and "six" not in vocabulary


def test_vowel_signs_survive_and_a_large_alphabet_fits_a_small_vocabulary():
    Path("a.txt").write_text("ಕನ್ನಡ ಭಾಷೆ\n" * 9 + "".join(map(chr, range(0x4E00, 0x5000))), encoding="utf-8")
    run("reference --corpus a.txt --vocab-size 64 --out out")
    tokenizer = Reference.load(Path("out")).tokenizer
    assert tokenizer.get_vocab_size() <= 64
    assert tokenizer.decode(tokenizer.encode("ಕನ್ನಡ ಭಾಷೆ").ids) == "ಕನ್ನಡ ಭಾಷೆ"
