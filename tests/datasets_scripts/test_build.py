"""The `build` command and the `datasets` builder: the files, rows and cards that they produce."""

import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from datasets import load_dataset
from huggingface_hub import DatasetCard
from support.commands import fails, read, run, snapshot, without_prelingual

from prelingual.datasets_scripts import build as building
from prelingual.datasets_scripts.builder import LanguageBuilder
from prelingual.datasets_scripts.corpora import built
from prelingual.datasets_scripts.languages import LANGUAGES

BUILD = "build flat-parentheses:L128 --tokens 5000 --out org/flat-parentheses"
LOAD = """
import json
from datasets import load_dataset
whole = load_dataset("org/flat-parentheses", "L128")
stream = load_dataset("org/flat-parentheses", "L128", streaming=True)
rows = [[row["input_ids"] for row in dataset["train"]] for dataset in (whole, stream)]
print(json.dumps([*rows, len(whole["validation"])]))
"""


def rows_of(folder, split="train"):
    return [row for file in sorted(Path(folder).glob(f"{split}-*")) for row in pq.read_table(file)[0].to_pylist()]


def test_a_built_folder_loads_without_prelingual_and_is_never_stale():
    seen = []
    for flags in ("", "--seed 1 --overwrite"):
        run(BUILD, flags)
        whole, streamed, validation_rows = without_prelingual(LOAD)
        assert whole == streamed == rows_of("org/flat-parentheses/L128") and validation_rows == 10_000
        seen.append(whole)
    assert seen[0] != seen[1]


def test_built_rows_match_the_sample_command_and_stop_at_the_requested_size():
    run(BUILD)
    rows = rows_of("org/flat-parentheses/L128")
    assert sum(map(len, rows[:-1])) < 5000 <= sum(map(len, rows))
    printed = "".join(" ".join(str(token - 5) for token in row) + "\n" for row in rows[:5])
    assert run("sample flat-parentheses:L128") == run("sample org/flat-parentheses:L128") == printed


@pytest.mark.parametrize("language", ["nesting-parentheses", "bigram", "shuffle:N8-unigram"])
def test_workers_do_not_change_the_bytes(language, reference, monkeypatch):
    monkeypatch.setattr(built, "_blocks_per_shard", lambda blocks: 2)
    for workers in (1, 2):
        run(f"build {language} --tokens 2000000 --workers {workers} --out w{workers} --reference", reference)
    assert snapshot("w1") == snapshot("w2")
    assert len(list(Path("w1").glob("*/train-*"))) == 3


def test_a_second_config_leaves_the_first_alone():
    run(BUILD)
    before = snapshot("org/flat-parentheses/L128")
    run(BUILD.replace("L128", "L4"))
    assert snapshot("org/flat-parentheses/L128") == before
    for config in ("L4", "L128"):
        loaded = load_dataset("org/flat-parentheses", config, split="train")
        assert list(loaded["input_ids"]) == rows_of(f"org/flat-parentheses/{config}")
        assert loaded.version == "1.0.0"
    assert "L128, L4" in fails("sample org/flat-parentheses")


def test_the_card_states_the_zipf_law_and_the_measured_repeat_rate():
    run("build shuffle:N4-unigram --tokens 1000 --out data")
    rows = rows_of("data/N4-unigram", "validation")
    repeats = sum(len(row) - len(set(row)) for row in rows) / sum(map(len, rows))
    card = DatasetCard.load("data/README.md")
    assert f"{repeats:.1%}" in card.text and "Zipf" in card.text
    assert repeats == pytest.approx(0.21, abs=0.02)


def test_a_large_vocabulary_keeps_its_ids():
    run("build uniform,vocab_size=100000 --tokens 1000 --out data")
    assert max(map(max, rows_of("data/default"))) > 2**16


def test_a_built_folder_includes_its_reference(reference):
    shutil.copytree(reference, "reference")
    run("build bigram --tokens 1000 --reference reference --out data")
    shutil.rmtree("reference")
    run("pretrain --language data --steps 0 --out model")
    assert read("model", "tokenizer.json") == read(reference, "tokenizer.json")


def test_building_never_overwrites_the_users_files_or_edits():
    run(BUILD)
    Path("org/flat-parentheses/L128/notes.txt").write_text("mine")
    before = snapshot("org")
    assert "seed is 0 there and 1 here" in fails(BUILD, "--seed 1")
    assert "one language" in fails("build uniform --out org/flat-parentheses --overwrite")
    assert snapshot("org") == before
    run(BUILD, "--seed 1 --overwrite")
    assert Path("org/flat-parentheses/L128/notes.txt").read_text() == "mine"

    card = Path("org/flat-parentheses/README.md")
    card.write_text(card.read_text().replace("# flat", "# My flat"))
    assert "has been edited" in fails(BUILD, "--overwrite")
    assert "# My flat" in card.read_text()


def test_a_rebuild_that_fails_leaves_the_old_rows(monkeypatch):
    def full(corpus):
        raise OSError("No space left on device")

    run(BUILD)
    before = snapshot("org")
    monkeypatch.setattr(building, "_statistics", full)
    fails(BUILD, "--seed 1 --overwrite", status=1)
    assert snapshot("org") == before


def test_a_changed_parquet_file_is_refused():
    for seed in (0, 1):
        run(f"build uniform --tokens 500 --seed {seed} --out d{seed}")
    shutil.copy("d1/default/train-00000-of-00001.parquet", "d0/default")
    assert "is not as it was built" in fails("sample d0")


def test_the_builder_is_versioned_and_gives_the_built_rows(tmp_path):
    run(BUILD)
    rows = {}
    for seed in (0, 1):
        builder = LanguageBuilder("flat-parentheses:L128", tokens=5000, seed=seed, cache_dir=str(tmp_path / "cache"))
        builder.download_and_prepare()
        rows[seed] = list(builder.as_dataset("train")["input_ids"])
        assert [row["input_ids"] for row in builder.as_streaming_dataset("train")] == rows[seed]
    assert rows[1] != rows[0] == rows_of("org/flat-parentheses/L128")
    assert (builder.dataset_name, builder.config.name, builder.info.version) == ("flat-parentheses", "L128", "1.0.0")


@pytest.mark.parametrize("name", [name for name in LANGUAGES if name != "bigram"])
def test_each_language_has_a_card_with_its_rule(name):
    lengths = ",min_length=8,max_length=16" * LANGUAGES[name].can_grow
    run(f"build {name}{lengths} --tokens 100 --out out")
    card = Path("out/README.md").read_text()
    assert LANGUAGES[name].rule in card and LANGUAGES[name].origin in card
