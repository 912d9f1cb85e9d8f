"""A version of a language or generated task always gives the same rows.

If a test here fails, undo the change, or increase the version and pin the new digest in versions.json.
"""

import json
from itertools import islice
from pathlib import Path

import pytest
from support.data import task_of

from prelingual.datasets_scripts.corpora.opening import open_corpus
from prelingual.datasets_scripts.languages import LANGUAGES
from prelingual.datasets_scripts.tokenization.reference import Reference
from prelingual.digests import digest

PINNED = json.loads(Path(__file__).with_name("versions.json").read_text())
SKILLS = [f"{name},train=5000" for name in ("haystack", "addition", "addition:reversed", "multiplication", "sorting")]
CONFIGS = [(kind, config) for kind in LANGUAGES.values() for config in kind.configs]


@pytest.mark.parametrize(("kind", "config"), CONFIGS, ids=[f"{kind.name}:{config}" for kind, config in CONFIGS])
def test_a_languages_rows_are_those_of_its_version(kind, config, reference):
    counts = Reference.load(reference) if kind.needs_reference else None
    corpus = open_corpus(f"{kind.name}:{config}", reference=counts, tokens=600_000, seed=1)
    blocks = (block for split in ("train", "validation") for block in corpus.blocks(split))
    # With long rows, the validation split alone has millions of tokens.
    rows = [block.digest for block in islice(blocks, 1 if "paper" in config or kind.name == "nca" else None)]
    assert digest(rows) == PINNED[f"{kind.name}:{config} {kind.version}"]


@pytest.mark.parametrize("name", ["overlap", "listops:short", "listops:medium", "listops:long", *SKILLS, "retrieval"])
def test_a_tasks_rows_are_those_of_its_version(name):
    task = task_of(name)
    # For the long configs, pin only the scored splits. The training rows are drawn after them in the same way.
    splits = task.scored if name.endswith(("medium", "long")) else task.rows
    assert digest([task.load(split).describe() for split in splits]) == PINNED[f"{name} {task.version}"]
