"""Cards are correct: their code runs, their commands reproduce the run, and their scores match the results."""

import re
import shlex
from pathlib import Path

import pytest
from support.cards import blocks, run_snippet
from support.commands import SMALL, read, run

from prelingual.cli import main
from prelingual.datasets_scripts.tasks import TASKS
from prelingual.model_cards.markdown import table
from prelingual.training.model_card import card_context


def first_value(folder):
    code = blocks(Path(folder, "README.md").read_text(), "python")[0]
    return run_snippet(re.sub(r"path/to/this/\w+", str(folder), code))["value"]


def test_a_local_cards_snippet_runs(pretrained, finetuned, reference):
    run("build uniform --tokens 500 --out data")
    run("pretrain --steps 0 --out text --reference", reference)
    assert len(first_value("data")["validation"]) == 10_000
    assert len(first_value(pretrained)) == len(first_value("text")) == 5
    assert isinstance(first_value(finetuned), float)


@pytest.mark.parametrize("architecture", ["gpt2", "gpt-neox", "roberta"])
def test_a_causal_models_snippet_generates(architecture, text):
    run(f"pretrain {SMALL} --objective causal --architecture {architecture} --steps 1 --out formal")
    run("finetune --model formal --task lm --steps 1 --out natural --data", text)
    assert first_value("formal").startswith("<s> 1 0 0") and first_value("natural").startswith("<s> i")


@pytest.mark.parametrize("flags", ["", "--reinit all", "--readout mean"])
@pytest.mark.parametrize("task", ["listops", "cifar10", "remote-homology"])
def test_a_cards_snippet_encodes_a_row_of_symbols(task, flags, checkpoint, sequences):
    run(f"finetune --task {task} {flags} --steps 0 --out out --data", sequences, "--model", checkpoint("t5"))
    assert first_value("out") in range(len(read("out")["task"]["classes"]))


@pytest.mark.parametrize(
    "command",
    [
        "pretrain --language flat-parentheses:L4,vocab_size=90 --tokens 900 --layers 1 --steps 2 --seed 4 --dropout .2",
        "pretrain --steps 2 --batch-size 3 --layers 1 --width 16 --reference {reference}",
        "finetune --model {model} --task stsb --data {data} --epochs 0.3 --train-rows 70 --holdout 0.15 --seed 2",
        "finetune --model {model} --task stsb --data {data} --preset paper --steps 2 --mode layernorm --reinit permute",
        "finetune --model {model} --task overlap,vocab_size=200,train=50 --steps 2 --both-orders",
        "finetune --model {model} --task lm,words=6000 --data {text} --mode embeddings --steps 2",
        "pretrain --language dyck:K4,weight=0.25+echo,control=unigram --fresh --steps 2 --architecture gpt-neox",
        "pretrain --language echo --from {model} --optimizer adamw --grow-rows .5 --mask-rate .2 --steps 2",
        "pretrain --language copy --objective causal --architecture qwen3 --layers 1 --width 32 --heads 4 --steps 2",
        "finetune --model {model} --task listops:short,seed=1 --train-rows 50 --steps 3 --validate-every 2",
    ],
)
def test_a_cards_command_makes_the_same_run(command, pretrained, reference, stsb, text):
    run(command.format(model=pretrained, reference=reference, data=stsb, text=text), "--out out")
    [again] = blocks(Path("out/README.md").read_text(), "bash")
    models = dict.fromkeys(["pre-trained/model", "earlier/model"], pretrained)
    for name, path in {**models, "reference": reference, "data": text if "{text}" in command else stsb}.items():
        again = again.replace(f"path/to/the/{name}", str(path))
    main([*shlex.split(again.replace("\\\n", ""))[1:], "--out", "again"])
    assert read("again", "run.json")["recipe"] == read("out", "run.json")["recipe"]


@pytest.mark.parametrize(
    "command",
    [
        "pretrain --steps 1 --width 16 --language mixed,control=shuffled",
        "pretrain --steps 1 --width 16 --tokens 5000 --language mixed,weight=2,control=unigram+echo,vocab_size=90",
        "build mixed,control=unigram",
        "build one+echo,vocab_size=90 --tokens 4000 --seed 3",
    ],
)
@pytest.mark.slow
def test_a_cards_commands_rebuild_the_datasets_that_the_run_used(command):
    run("build dyck:K4 --tokens 3000 --seed 7 --out one")
    run("build one,control=shuffled+copy,vocab_size=90 --tokens 3000 --seed 5 --out mixed")
    run(command, "--out out")
    [commands] = blocks(Path("out/README.md").read_text(), "bash")
    *builds, last = commands.replace("\\\n", "").splitlines()
    for line in (*builds, f"{last} --out again"):
        main(shlex.split(line)[1:])
    [made], [again] = (
        [read(file.parent, file.name) for file in Path(out).rglob("run.json")] for out in ("out", "again")
    )
    assert again["recipe"] == made["recipe"]


def test_a_cards_scores_are_the_results(finetuned):
    shown = re.search(r"\| spearmanr \| (\S+) \|", (finetuned / "README.md").read_text())[1]
    assert float(shown) == pytest.approx(100 * read(finetuned)["metrics"]["validation"]["spearmanr"], abs=0.05)


def test_text_stays_text_in_a_table():
    assert table(["a"], [["<b>x</b> | [y](z)\n*w*"]]).splitlines()[2] == r"| \<b\>x\</b\> \| \[y\](z) \*w\* |"


def test_a_language_model_of_the_users_text_claims_no_hub_dataset():
    splits = {name: {"rows": rows} for name, rows in TASKS["lm"].rows.items()}
    assert card_context({"task": {"name": "lm", "splits": splits}}, {"data": "mine.txt"}).dataset is None
