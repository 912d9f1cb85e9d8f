"""Publishing datasets: their configs, their permanent tags, and loading them back."""

import shlex
from contextlib import chdir, closing
from itertools import product
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from huggingface_hub import DatasetCard
from support.cards import blocks
from support.client import Client
from support.commands import read, run, same_weights, without_prelingual
from support.hub import NO_EXPORT, cards_of, run_snippets

from prelingual.datasets_scripts.languages import LANGUAGES

REPO = "dataset", "org/flat-parentheses"
PUBLISH = "--repo org/flat-parentheses"


def build(config, out, *flags):
    run(f"build flat-parentheses:{config},min_length=8,max_length=16 --tokens 2000 --out {out}", *flags)


def test_load_dataset_gives_the_built_rows_whole_streamed_and_by_tag(hub, tmp_path):
    build("L128", "first")
    build("L4", "second")
    hub.run("publish first --public", PUBLISH)
    tagged = hub.repos[REPO].tags["L128-v1.0.0"]
    hub.run("publish second --public", PUBLISH)
    assert hub.repos[REPO].tags == {"L128-v1.0.0": tagged, "L4-v1.0.0": hub.repos[REPO].branches["main"]}

    card = hub.repos[REPO].files()["README.md"].decode()
    assert [config["config_name"] for config in DatasetCard(card).data["configs"]] == ["L128", "L4"]
    code = f"""{NO_EXPORT}{blocks(card, "python")[0]}
import json
ways = [{{}}, {{"streaming": True}}, {{"revision": "L128-v1.0.0"}}]
loaded = [dataset, *(load_dataset("org/flat-parentheses", "L128", **way) for way in ways)]
print(json.dumps([list(each["train"]) for each in [*loaded, load_dataset("org/flat-parentheses", "L4")]]))
"""
    found = without_prelingual(code, **hub.environment | {"HF_HOME": str(tmp_path / "empty"), "HF_TOKEN": ""})
    built = [pq.read_table(min(Path(folder).glob("*/train-*"))).to_pylist() for folder in ("first", "second")]
    assert found == [*[built[0]] * 4, built[1]]


def test_other_rows_need_a_suffix_or_a_newer_version(hub, monkeypatch):
    build("L4", "first")
    build("L4", "other", "--seed 1")
    hub.run("publish first", PUBLISH)
    before = hub.state()
    assert "a tag never moves" in hub.run("publish other --overwrite", PUBLISH, status=2) and hub.state() == before
    hub.run("publish other --suffix seed1", PUBLISH)

    monkeypatch.setattr(LANGUAGES["flat-parentheses"], "version", "1.1.0")
    build("L4", "newer", "--seed 2")
    hub.run("publish newer", PUBLISH)
    repo, shard = hub.repos[REPO], min(Path("first").glob("*/train-*")).relative_to("first")
    assert set(repo.tags) == {"L4-v1.0.0", "L4-seed1-v1.0.0", "L4-v1.1.0"}
    assert repo.files("L4-v1.0.0")[str(shard)] == ("first" / shard).read_bytes()
    assert repo.files()[str(shard)] == ("newer" / shard).read_bytes()
    assert "already up to date" in hub.run("publish first", PUBLISH)

    run("build uniform --tokens 500 --out uniform")
    assert "a dataset is one language" in hub.run("publish uniform", PUBLISH, status=2)


def test_a_published_language_brings_its_reference_and_trains_the_same_model(hub, reference):
    build("L4", "data", "--reference", reference)
    hub.run("publish data", PUBLISH)
    train = "pretrain --steps 3 --batch-size 4 --language"
    run(train, "data --out local")
    hub.run(train, "org/flat-parentheses@L4-v1.0.0 --out fetched")
    assert same_weights("local", "fetched")
    assert Path("fetched/tokenizer.json").read_bytes() == Path("local/tokenizer.json").read_bytes()
    assert hub.repos[REPO].tags["L4-v1.0.0"] in read("fetched", "run.json")["inputs"]["published"]
    assert hub.run("sample org/flat-parentheses:L4").endswith(run("sample data"))

    [command] = blocks(hub.repos[REPO].files()["README.md"].decode(), "bash")
    hub.run(" ".join(shlex.split(command.replace("\\\n", ""))[1:]))
    assert read("dataset/L4")["splits"] == read("data/L4")["splits"]


def test_a_studys_languages_are_published_without_training(hub):
    arms = {"a": "flat-parentheses:L2", "b": "flat-parentheses:L4", "c": "uniform"}
    text = "".join(f'[arms.{arm}]\nlanguage = "{language}"\n' for arm, language in arms.items())
    Path("s.toml").write_text(f'tasks = ["overlap"]\npretrain_seeds = [0, 1]\npretrain.tokens = 900\n{text}')
    hub.run("publish s.toml --repo org/mine")
    assert set(hub.repos) == {REPO, ("dataset", "org/uniform")} and len(hub.collections) == 1
    size = "vocab2000-rows8to96-tokens900"
    assert set(hub.repos[REPO].tags) == {
        f"{name}-{size}{seed}-v1.0.0" for name in ("L2", "L4") for seed in ("", "-seed1")
    }
    assert not Path("runs").exists()


SMALL_SPLITS = (
    "from prelingual.datasets_scripts.corpora import corpus; corpus.VALIDATION_ROWS = 9; corpus.BLOCK_TOKENS = 9000"
)


@pytest.mark.slow
def test_the_suite_has_every_config_holds_one_on_the_disk_and_its_cards_run(hub, tmp_path):
    words = ["".join(letters) for letters in product("abcdefghijklmnopqrstuvw", repeat=3)]
    Path("words.txt").write_text(" ".join(words * 2))
    run("reference --corpus words.txt --out counts")
    Path("temporary").mkdir()
    on_disk = []
    hub.fault = lambda number: on_disk.append(len({path.parent for path in Path("temporary").rglob("*.parquet")}))
    with closing(Client(hub.environment | {"TMPDIR": str(tmp_path / "temporary")}, SMALL_SPLITS)) as client:
        client("publish suite --repo org/suite --reference counts --tokens 2000 --word-pairs")
        hub.fault = None
        cards = cards_of(hub)
        for name, language in LANGUAGES.items():
            repo, commands = hub.repos["dataset", f"org/{name}"], blocks(cards["dataset", f"org/{name}"], "bash")
            assert len(repo.tags) == len(commands) == len(language.configs)
            assert not any("rows" in tag for tag in repo.tags)  # each has its config's own lengths
            Path(name).mkdir()
            with chdir(name):
                for command in commands:
                    client(" ".join(shlex.split(command.replace("\\\n", ""))[1:]))
                rebuilt = [file.read_bytes() in repo.files().values() for file in Path("dataset").glob("*/train-*")]
            assert rebuilt == [True] * len(commands)
    [collection] = hub.collections.values()
    assert {item["id"] for item in collection["items"]} == {f"org/{name}" for name in LANGUAGES}
    assert max(on_disk) == 1 and run_snippets(hub, cards.values()) == len(LANGUAGES)
