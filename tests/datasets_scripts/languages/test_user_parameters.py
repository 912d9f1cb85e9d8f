"""A user's `row` takes parameters from the language's name, and may mark its dependencies."""

from pathlib import Path

import pytest
from support.cards import blocks
from support.commands import fails, read, run
from support.languages import sample, write_language

import prelingual
from prelingual.datasets_scripts.corpora.opening import open_corpus
from prelingual.evaluation.analyses.rule_scores import determined_batch

LAGGED = '''"""Each token of the second half of a block repeats one of the first."""
def row(rng, length, tokens, lag=2, backwards=False, *, scale=1.0, word="a", table=None):
    assert type(scale) is float and type(word) is str
    first = tokens.draw(lag)
    pairs = [(position, position + lag) for position in range(lag)]
    return first * 2, [pair[::-1] for pair in pairs] if backwards else pairs
'''


def test_parameters_are_typed_by_their_defaults_and_only_a_changed_one_is_a_new_language():
    write_language(LAGGED, "lag.py")
    assert all(len(row) == 10 and row[:5] == row[5:] for row in sample("lag.py,lag=5", 20))
    names = ["", ",lag=2,scale=1", ",lag=3,scale=2,word=7", ",word=7,scale=2.0,lag=3,backwards=FALSE", ",scale=-2"]
    plain, same, changed, reordered, other = (open_corpus(f"lag.py{keys}", tokens=100) for keys in names)
    assert plain.recipe == same.recipe and "arguments" not in plain.recipe["parameters"]
    assert changed.recipe == reordered.recipe and changed.title == "lag.py,lag=3,scale=2.0,word=7"
    assert len({plain.digest, changed.digest, other.digest}) == 3


def test_each_value_is_a_config_of_one_dataset_that_its_card_rebuilds():
    write_language(LAGGED, "lag.py")
    for keys in ("scale=0.5", "scale=-0.5"):
        run(f"build lag.py,{keys} --tokens 1000 --out data")
    for command in blocks(Path("data/README.md").read_text(), "bash"):
        run(command.replace("\\\n", "").removeprefix("prelingual"))
    built, rebuilt = (
        {each.parent.name: read(each.parent) for each in Path(out).glob("*/result.json")} for out in ("data", "dataset")
    )
    assert len(built) == 2 and built == rebuilt


def test_marked_dependencies_are_the_arcs_and_the_tokens_of_rule_accuracy():
    write_language(LAGGED, "lag.py")
    inspection = prelingual.inspect("lag.py,lag=3,backwards=true,vocab_size=10")
    assert inspection.by_rule and inspection.distances == {3: 1}

    batch = determined_batch(open_corpus("lag.py,lag=3", tokens=100), causal=True)
    assert (batch.rows.ids[batch.targets + 1 - 3] == batch.labels).all()
    assert set(batch.targets - batch.rows.offsets[:-1]) == {3, 4, 5}
    backwards = open_corpus("lag.py,lag=3,backwards=true", tokens=100)
    assert determined_batch(backwards, causal=True) is None and determined_batch(backwards, causal=False)

    flags = "--tokens 90000 --layers 2 --width 64 --objective causal --grow-rows 0 --steps 200"
    run("pretrain --language lag.py,vocab_size=30 --out pre", flags)
    assert read("pre")["metrics"]["validation"]["rule_accuracy"] > 0.9


@pytest.mark.parametrize(
    ("source", "keys", "message"),
    [
        (LAGGED, ",lga=3", "Did you mean 'lag'"),
        (LAGGED, ",lag=2.5", "lag must be a whole number, like its default of 2"),
        (LAGGED, ",backwards=maybe", "true or false"),
        (LAGGED, ",scale=nan", "a finite number"),
        (LAGGED, ",table=1", "cannot be set"),
        (LAGGED.replace("lag=2", "lag"), "", "give the parameter lag of row() a default"),
        (LAGGED.replace("table", "weight"), "", "rename row()'s parameter weight"),
        (LAGGED.replace("position + lag", "position + 9"), "", "marked (0, 9) in a row of 4 tokens"),
    ],
)
def test_a_mistake_is_one_message(source, keys, message):
    assert message in fails(f"sample {write_language(source)}{keys}")
