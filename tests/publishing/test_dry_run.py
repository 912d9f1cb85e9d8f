"""A dry run of a study lists what would be uploaded, and builds none of it."""

import re
from pathlib import Path

import pytest
from support.commands import run

from prelingual.datasets_scripts.corpora.corpus import DrawnCorpus
from prelingual.datasets_scripts.tasks import listops

UNITS = {"bytes": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9}


def listed(output):
    """Each repository's files, with their sizes in bytes."""
    parts = re.split(r"==== (\w+) (\S+) ====", output)[1:]
    return {
        (kind, repo): {
            name: float(size.replace(",", "")) * UNITS[unit]
            for name, size, unit in re.findall(r"^ *main +(\S+) +~?([\d.,]+) (\w+)", text, re.MULTILINE)
        }
        for kind, repo, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    }


def write(language, tokens, more="", task="overlap,vocab_size=50"):
    Path("s.toml").write_text(
        f'tasks = ["{task}"]\npretrain = {{ steps = 1, batch_size = 4, tokens = {tokens} }}\n'
        f'finetune = {{ steps = 1, batch_size = 4 }}\narms.a.language = "{language}"\n{more}'
    )


@pytest.mark.parametrize("source", ["s.toml", pytest.param("out", marks=pytest.mark.slow)])
def test_a_dry_run_lists_the_real_files_and_tags_with_close_sizes(source, hub, text):
    write("unigram", 6_000_000, f'reference.corpus = "{text}"\narms.b.language = "uniform+flat-parentheses:L4"')
    if source == "out":
        run("study s.toml --out out")
    output = hub.run(f"publish {source} --repo org/s --dry-run")
    assert not hub.requests and "estimated" in output and "# unigram" in output
    hub.run(f"publish {source} --repo org/s")
    shown = listed(output)
    assert shown.keys() == hub.repos.keys()
    for key, repo in hub.repos.items():
        assert shown[key].keys() == repo.files().keys() - {".gitattributes"} and all(tag in output for tag in repo.tags)
        for name in (name for name in shown[key] if name.endswith((".parquet", ".safetensors"))):
            assert shown[key][name] == pytest.approx(len(repo.files()[name]), rel=0.05)


def test_two_billion_tokens_take_one_block_of_each_split(monkeypatch):
    drawn, block = set(), DrawnCorpus.block

    def counted(corpus, split, index):
        drawn.add((split, index))
        assert index == 0
        return block(corpus, split, index)

    monkeypatch.setattr(DrawnCorpus, "block", counted)
    write("nesting-parentheses", 2_000_000_000)
    [files] = listed(run("publish s.toml --repo org/s --dry-run")).values()
    assert drawn == {("train", 0), ("validation", 0)} and 2e9 < sum(files.values()) < 4e9


def test_a_study_file_needs_neither_its_text_from_the_hub_nor_its_generated_task(monkeypatch):
    monkeypatch.setattr(listops, "draw_distinct", lambda *_: pytest.fail("ListOps was generated"))
    write("bigram", 900, 'reference = { corpus = "wikipedia-en", vocab_size = 500 }', "listops")
    output = run("publish s.toml --repo org/s --dry-run --word-pairs")  # the tests are offline
    assert "vocab500-rows8to96-tokens900-v1.0.0" in output and "was not downloaded" in output
