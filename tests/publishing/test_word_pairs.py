"""A private text's word pairs reach the Hub only with --word-pairs."""

import io
import json
import shutil
from itertools import pairwise
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load
from support.commands import fails, read, run, same_weights
from tokenizers import Tokenizer

from prelingual.datasets_scripts.languages import LANGUAGES

SIZES = "min_length=8,max_length=16"
REPO = "dataset", "org/x"


@pytest.fixture(scope="module")
def private(tmp_path_factory, text):
    """The reference of a text in which only "quokka" ever follows "zanzibar"."""
    folder = tmp_path_factory.mktemp("private")
    (folder / "text.txt").write_text(text.read_text() + "\nthe zanzibar quokka" * 20)
    run("reference --vocab-size 400 --corpus", folder / "text.txt", "--out", folder / "reference")
    return folder / "reference"


def reveals_phrase(hub, private):
    """Whether counts or rows that the Hub received, in any commit, tell which word follows "zanzibar"."""
    first, second = map(Tokenizer.from_file(str(private / "tokenizer.json")).token_to_id, ["zanzibar", "quokka"])
    assert first and second
    for data in hub.large.values():
        if data.startswith(b"PAR1"):
            table = pq.read_table(io.BytesIO(data))
            rows = table["input_ids"].to_pylist() if "input_ids" in table.column_names else []
            # Shuffled rows give it away too: the two words share a row far more often than by chance.
            together = [second in row for row in rows if first in row]
            if len(together) >= 10 and sum(together) > len(together) / 3:
                return True
        elif "successors" in (arrays := load(data)):
            start, stop = list(pairwise(arrays["starts"]))[first - 5]
            if second - 5 in arrays["successors"][start:stop]:
                return True
    return False


def build(language, reference, out="data"):
    run(f"build {language} --tokens 2000 --out {out} --reference", reference)


def test_pairs_are_uploaded_only_when_asked_and_the_tag_stays(hub, private):
    build(f"unigram,{SIZES}", private)
    hub.run("publish data --repo org/x")
    repo, bigram = hub.repos[REPO], f"build bigram,{SIZES} --tokens 2000 --out fetched --reference org/x"
    assert not reveals_phrase(hub, private) and b"no counts of word pairs" in repo.files()["README.md"]
    assert "org/x would hold: vocabulary, token counts." in hub.run("publish data --repo org/x --dry-run")
    output = hub.run(bigram, status=2)
    assert "--word-pairs" in output and output.count("prelingual: ") == 1 and not Path("fetched").exists()

    tags = dict(repo.tags)
    hub.run("publish data --repo org/x --word-pairs")
    assert reveals_phrase(hub, private) and repo.tags == tags
    assert b"token counts, counts of word pairs" in repo.files()["README.md"]
    hub.run(bigram)
    build(f"bigram,{SIZES}", private, "local")
    assert read("fetched/default")["splits"] == read("local/default")["splits"]
    for flag in ("", "--word-pairs"):
        assert "already up to date" in hub.run("publish data --repo org/x", flag)


def test_a_reference_without_pairs_gives_the_same_rows_runs_and_weights(hub, private):
    build(f"unigram,{SIZES}", private)
    hub.run("publish data --repo org/x")
    hub.run(f"build flat-parentheses:L4,{SIZES} --tokens 2000 --out fetched --reference org/x")
    build(f"flat-parentheses:L4,{SIZES}", private, "local")
    for name in ("fetched", "local"):
        run(f"pretrain --steps 2 --batch-size 4 --language {name} --out {name}-model")
    assert read("fetched/L4")["splits"] == read("local/L4")["splits"]
    assert read("fetched-model", "run.json")["id"] == read("local-model", "run.json")["id"]
    assert same_weights("fetched-model", "local-model")
    assert "none to send" in hub.run("publish fetched --repo org/y --word-pairs")

    shutil.copytree("fetched/L4/reference", "edited")
    tokenizer = Path("edited/tokenizer.json")
    tokenizer.write_text(tokenizer.read_text().replace('"quokka"', '"wombat"'))
    assert "have changed" in fails("sample unigram --reference edited")


def test_pairs_that_an_earlier_release_published_stay_usable(hub, private, monkeypatch):
    build(f"unigram,{SIZES}", private)
    hub.run("publish data --repo org/x --word-pairs")
    repo = hub.repos[REPO]
    repo.edit({"default/result.json": json.dumps(read("data/default")).encode()})  # as 0.3 wrote it
    assert "already holds its text's word pairs" in hub.run("publish data --repo org/x")
    monkeypatch.setattr(LANGUAGES["unigram"], "version", "1.1.0")
    build(f"unigram,{SIZES}", private, "newer")
    hub.run("publish newer --repo org/x")
    assert "default-v1.1.0" in repo.tags and b"token counts, counts of word pairs" in repo.files()["README.md"]
    assert hub.run("sample bigram --reference org/x").endswith(run("sample bigram --reference", private))


@pytest.mark.parametrize("language", ["bigram,{0}", "bigram,{0},control=shuffled", "unigram,{0}+bigram,{0}"])
def test_a_folder_of_rows_drawn_from_pairs_needs_the_flag(language, hub, private):
    build(language.format(SIZES), private)
    assert "Pass --word-pairs" in hub.run("publish data --repo org/x", status=2) and not hub.writes()
    hub.run("publish data --repo org/x --word-pairs")
    hub.large = {name: data for name, data in hub.large.items() if data.startswith(b"PAR1")}
    assert reveals_phrase(hub, private)  # from the rows alone


@pytest.mark.slow
def test_a_study_leaves_out_every_language_that_shows_pairs(hub, private):
    languages = ["unigram", "bigram", "bigram,control=shuffled", "uniform+bigram", "bigram,control=unigram"]
    arms = "".join(f'arms.a{number}.language = "{language}"\n' for number, language in enumerate(languages))
    settings = "pretrain = { steps = 1, batch_size = 4, tokens = 2000 }\nfinetune = { steps = 1, batch_size = 4 }"
    Path("s.toml").write_text(f'tasks = ["overlap,vocab_size=100"]\nreference = "{private}"\n{settings}\n{arms}')
    run("study s.toml --out out")
    for source in ("s.toml", "out"):
        assert hub.run(f"publish {source} --repo org/s").count("are left out") == 3
    assert not reveals_phrase(hub, private) and ("dataset", "org/mixture") not in hub.repos
    bigram = hub.repos["dataset", "org/bigram"]
    assert [tag.startswith("control-unigram") for tag in bigram.tags] == [True]
    assert b"which are not published here" in bigram.files()["README.md"]
    assert b"--reference path/to/the/reference" in hub.repos["model", "org/s-a1"].files()["README.md"]
    assert "would hold: vocabulary, weights trained on word pairs" in hub.run("publish out --repo org/s --dry-run")

    hub.run("publish out --repo org/s --word-pairs")
    assert len(bigram.tags) == 3 and ("dataset", "org/mixture") in hub.repos
    [counts] = (data for name, data in hub.repos["dataset", "org/unigram"].files().items() if "counts" in name)
    assert counts == (private / "counts.safetensors").read_bytes()
