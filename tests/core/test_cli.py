"""The command line: its errors, its listings, and what it imports."""

import re
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from support.commands import ROOT, fails, run, snapshot, spawn
from support.data import write_stsb

from prelingual.commands import COMMANDS
from prelingual.datasets_scripts.languages import LANGUAGES

BAD_INPUT = {
    "pretrian": "Did you mean 'pretrain'",
    "sample nesting": "Did you mean 'nesting-parentheses'",
    "build flat-parenthesis --out out": "Did you mean 'flat-parentheses'",
    "build flat-parentheses:L7 --out out": "Try L6 or L8",
    "build flat-parentheses:l4 --out out": "Did you mean 'L4'",
    "build flat-parentheses:L0 --out out": "L must be from 2",
    "build shuffle:N64,vocab_size=20 --out out": "does not fit",
    "build unigram,vocab=20 --out out": "Did you mean 'vocab_size'",
    "build unigram,vocab_size=many --out out": "must be a whole number",
    "build unigram,vocab_size=1000000000 --out out": "from 7 to 1,000,000",
    "build unigram,max_length=50 --out out": "min_length (100) is above max_length (50)",
    "build nesting-parentheses,min_length=7,max_length=7 --out out": "even length",
    "build unigram --tokens 0 --out out": "--tokens must be from 1",
    "build bigram --out out": "prelingual reference",
    "build stsb --out out": "Only generated tasks",
    "build unigram --reference used --out out": "used is not a reference",
    "build unigram --out used --overwrite": "used is already used",
    "build unigram --out used/notes.txt": "is a file",
    "reference --out out": "one of --corpus and --task",
    "reference --corpus absent.txt --out out": "no file or folder",
    "reference --corpus data/glue/STS-B/train.tsv --out out": "no column 'text'",
    "pretrain --out used --overwrite": "used is already used",
    "pretrain --language data/absent": "not a folder",
    "pretrain --language unigram,max_length=16001": "up to 16,000 tokens",
    "build dyck:K64,vocab_size=100 --out out": "needs 128 integers",
    "build crossing:P101 --out out": "P must be from 0 to 100",
    "build echo,min_length=8,max_length=8 --out out": "odd length",
    "build echo,control=shufled --out out": "Did you mean 'shuffled'",
    "build echo+ --out out": "missing beside a +",
    "build echo,weight=0+copy --out out": "weight must be at least",
    "build echo,weight=0.000001+copy --out out": "too small to give it any rows",
    "inspect absent.py": "absent.py does not exist",
    "inspect echo --out used": "used is already used",
    "pretrain --objective mlm --architecture gpt2": "cannot be trained with the objective mlm",
    "pretrain --fresh --tokens 5": "not both",
    "pretrain --from MODEL --architecture gpt2": "is a modernbert model",
    "pretrain --from MODEL --language echo,vocab_size=300": "has embedding rows for 200",
    "pretrain --from MODEL --language copy,max_length=200": "positions for rows of 126",
    "pretrain --from MODEL --out MODEL --overwrite": "the model's own folder",
    "finetune --model MODEL --task lm --data used/notes.txt": "too few for lm",
    "finetune --model MODEL --task lm --mode layernorm": "full or embeddings",
    "pretrain --lr nan": "--lr must be",
    "pretrain --batch-size 0": "--batch-size must be",
    "pretrain --track tensorbord": "Did you mean 'tensorboard'",
    "finetune --model absent --task overlap": "absent is no folder",
    "finetune --model used --task overlap": "no config.json",
    "finetune --model MODEL --task sts-b": "Did you mean 'stsb'",
    "finetune --model MODEL --task stsb": "Or pass --data",
    "finetune --model MODEL --task stsb --data used": "No train.tsv",
    "finetune --model MODEL --task stsb --data data/glue/STS-B/train.tsv": "needs a folder",
    "finetune --model MODEL --task stsb --data bad": "dev.tsv, line 25: the label 'high' is not a number",
    "finetune --model MODEL --task stsb --data data --max-length 129": "from 5 to 128",
    "finetune --model MODEL --task stsb --data data --steps 1 --epochs 1": "not both",
    "finetune --model MODEL --task stsb --data data --out MODEL --overwrite": "the model's own folder",
    "evaluate --model MODEL --task stsb --data data --out out": "has no head",
    "evaluate --model TUNED --task stsb --split dev --out out": "Choices: train, validation, test",
    "study dmeo": "Did you mean 'demo'",
    "study absent.toml": "does not exist",
    "study stsb --data bad": "the label 'high' is not a number",
    "study demo --out used": "used is already used",
}


@pytest.mark.parametrize("command", BAD_INPUT)
def test_bad_input_is_one_message_and_writes_nothing(command, pretrained, finetuned):
    Path("TUNED").symlink_to(finetuned)
    Path("MODEL").symlink_to(pretrained)
    Path("used").mkdir()
    Path("used/notes.txt").write_text("mine")
    write_stsb(Path("data"))
    with (write_stsb(Path("bad")) / "glue/STS-B/dev.tsv").open("a") as file:
        file.write("23\ta\tb\thigh\n")
    before = snapshot("."), sorted(Path().rglob("*"))
    error = fails(command)
    assert BAD_INPUT[command] in error and error.count("\n") == 1
    assert (snapshot("."), sorted(Path().rglob("*"))) == before


def test_a_mistyped_flag_exits_2():
    assert "--stpes" in fails("pretrain --stpes 3")


def test_help_and_listings_load_nothing_heavy():
    code = f"""
import contextlib, sys
from prelingual.cli import main
for arguments in [["--help"], ["languages"], ["tasks"], *([name, "--help"] for name in {list(COMMANDS)})]:
    with contextlib.suppress(SystemExit):
        main(arguments)
print(sorted({{"torch", "datasets", "numba", "transformers", "scipy"}} & sys.modules.keys()))
"""
    assert spawn([sys.executable, "-c", code]).stdout.endswith("[]\n")


def test_languages_lists_every_config():
    listed = set(re.findall(r"[\w-]+", run("languages")))
    assert {word for kind in LANGUAGES.values() for word in (kind.name, *kind.configs)} <= listed
    assert {"stsb", "overlap"} <= set(run("tasks").splitlines())


def test_no_file_beside_a_script_hides_a_library():
    taken = {*sys.stdlib_module_names, *packages_distributions(), "coverage"}  # which numba tries to import
    assert not {file.stem for folder in ("training", "evaluation") for file in (ROOT / folder).glob("[!_]*.py")} & taken
