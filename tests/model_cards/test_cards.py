import re
from pathlib import Path

import pytest
from support.commands import read, run

from prelingual.model_cards.markdown import table


def run_snippet(folder):
    """The value of the last line of the card's Python."""
    code = re.search(r"```python\n(.*?)\n```", Path(folder, "README.md").read_text(), re.DOTALL)[1]
    *setup, last = re.sub(r"path/to/this/\w+", str(folder), code).splitlines()
    names = {}
    exec("\n".join([*setup, f"value = {last}"]), names)
    return names["value"]


def test_every_cards_snippet_runs(pretrained, finetuned, reference):
    run("build uniform --tokens 500 --out data")
    run("pretrain --steps 0 --out text --reference", reference)
    assert len(run_snippet("data")["validation"]) == 10_000
    assert len(run_snippet(pretrained)) == len(run_snippet("text")) == 5
    assert run_snippet(finetuned)["label"] == "score"


def test_a_cards_scores_are_the_results(finetuned):
    shown = re.search(r"\| spearmanr \| (\S+) \|", (finetuned / "README.md").read_text())[1]
    assert float(shown) == pytest.approx(100 * read(finetuned)["metrics"]["validation"]["spearmanr"], abs=0.05)


def test_text_stays_text_in_a_table():
    assert table(["a"], [["<b>x</b> | [y](z)\n*w*"]]).splitlines()[2] == r"| \<b\>x\</b\> \| \[y\](z) \*w\* |"
