"""The commands as Python functions."""

import runpy
import sys
from pathlib import Path

import pytest
from support.cards import blocks
from support.commands import ROOT, read, run, spawn
from support.studies import results

import prelingual
from prelingual.datasets_scripts.languages import LANGUAGES


def test_a_function_makes_the_run_that_its_command_does():
    model = prelingual.pretrain(language="echo", steps=2, dropout=0, layers=1, width=16, track=[], out="out")
    run("pretrain --language echo --steps 2 --dropout 0 --layers 1 --width 16 --out typed")
    assert read(model, "run.json")["id"] == read("typed", "run.json")["id"]
    tuned = prelingual.finetune(model=prelingual.pretrain(from_=model, steps=1), task="overlap,train=40", steps=2)
    assert tuned.metrics == read(tuned.folder)["metrics"] == prelingual.Outcome.open(tuned.folder).metrics
    assert prelingual.sample(prelingual.build("copy", "rows", tokens=999)) == prelingual.sample("copy")
    assert [line["step"] for line in tuned.history] == [2] and "spearmanr" in repr(tuned)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"stpes": 1}, "Did you mean 'steps'"),
        ({"steps": "1"}, "steps must be int"),
        ({"steps": True}, "steps must be int"),
        ({"preset": "big"}, "'tiny'"),
    ],
)
def test_a_wrong_setting_is_an_input_error(settings, message):
    with pytest.raises(prelingual.InputError, match=message):
        prelingual.pretrain(**settings)


def test_naming_a_function_loads_nothing_heavy():
    code = (
        "import sys, prelingual; prelingual.study, prelingual.pretrain; print({'torch', 'numpy'} & sys.modules.keys())"
    )
    assert spawn([sys.executable, "-c", code]).stdout == "set()\n"


def test_the_type_stub_and_the_gallery_are_up_to_date():
    generate = runpy.run_path(str(ROOT / "docs/generate.py"))
    assert generate["stub"]() == generate["STUB"].read_text(), "run docs/generate.py"
    gallery = (ROOT / "docs/gallery.md").read_text()
    assert all(
        kind.rule in gallery and (ROOT / f"docs/gallery/{name}.svg").exists() for name, kind in LANGUAGES.items()
    )


@pytest.mark.slow
def test_the_tutorial_runs_as_a_script_and_ends_in_a_report():
    page = (ROOT / "docs/tutorial.md").read_text()
    language, *steps = blocks(page, "python")
    Path("refrain.py").write_text(language)
    Path("refrain.toml").write_text(blocks(page, "toml")[0])
    Path("script.py").write_text("\n".join([*steps, "print(report._repr_html_()[:7], seen._repr_svg_()[:5])"]))
    assert spawn([sys.executable, "script.py"], OMP_NUM_THREADS="2").stdout.endswith("<iframe <?xml\n")
    scores = {row["arm"]: float(row["value"]) for row in results("runs/comparison") if row["metric"] == "spearmanr"}
    assert len(language.splitlines()) <= 15 and len(scores) == 5 and scores["refrain"] > scores["scratch"] + 0.1
