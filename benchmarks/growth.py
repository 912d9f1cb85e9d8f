"""Check that no command's time or memory grows faster than its input, by running each at two sizes, 10x apart.

This prints the table in docs/speed.md, and writes 3 GB to a temporary folder. Pass names of commands to run only those.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from cases import OURS, SharedInputs
from speed import measure

LANGUAGE = "flat-parentheses:L10,vocab_size=7000,min_length=20,max_length=90"
STUDY = """
tasks = ["overlap"]
finetune_seeds = {}
pretrain.steps = 1
finetune.steps = 1
arms.scratch = {{}}
arms.echo.language = "echo"
"""


def write_text(inputs, words):
    """Write a text of made-up words that follow Zipf's law. Like a real text, a longer one has more distinct words."""
    path, rng = inputs.folder / f"text-{words}.txt", np.random.default_rng(0)
    vocab_size, letters = min(words // 10, 10**6), np.frombuffer(b"eeettaaooiinnsshrdlcumwfgypb", np.uint8)
    word_forms = (rng.choice(letters, 1 + len(str(rank))).tobytes().decode() for rank in range(vocab_size))
    lexicon = np.fromiter(word_forms, object)
    with path.open("w") as file:
        for _ in range(words // 10**5):
            ranks = (vocab_size ** rng.random((1000, 100))).astype(int) - 1
            file.writelines(" ".join(line) + "\n" for line in lexicon[ranks].tolist())
    return path


def study_file(inputs, runs):
    (path := inputs.folder / f"runs-{runs}.toml").write_text(STUDY.format(list(range(runs // 2))))
    return path


def finished_study(inputs, runs):
    """Make a finished study with this many runs, by copying two real runs under many seeds."""
    folder = shutil.copytree(inputs.make("study", "study", study_file(inputs, 2)), inputs.folder / f"study-{runs}")
    run_json = json.loads((folder / "run.json").read_text())
    for cell in run_json["plan"]["cells"]:
        [[pretrain_seed, _, run_folder]] = cell["runs"]
        for seed in range(1, runs // 2):
            shutil.copytree(
                folder / run_folder, folder / f"{run_folder}-{seed}", ignore=shutil.ignore_patterns("*.safetensors")
            )
            cell["runs"].append([pretrain_seed, seed, f"{run_folder}-{seed}"])
            run_json["children"].append(f"{run_folder}-{seed}")
    (folder / "run.json").write_text(json.dumps(run_json))
    return folder


def workloads(inputs):
    """Yield each workload's title, its smaller size, and a function that gives the command for a size."""

    def built(tokens):
        return inputs.make(f"corpus-{tokens}", "build", LANGUAGE, "--tokens", tokens)

    def model():
        return inputs.make("model", "pretrain", "--steps", 0)

    def tuned():
        return inputs.make("tuned", "finetune", "--model", model(), "--task", "overlap", "--steps", 0)

    def pretrain(language, batch=16):
        return ["pretrain", "--language", language, "--steps", 50, "--batch-size", batch, "--out", "OUT"]

    def overlap(command, rows, *flags):
        return [command, *flags, "--task", f"overlap,train={rows}", "--out", "OUT"]

    yield "`reference`, words", 10**7, lambda n: ["reference", "--corpus", write_text(inputs, n), "--out", "OUT"]
    yield "`build`, tokens", 10**8, lambda n: ["build", LANGUAGE, "--tokens", n, "--out", "OUT"]
    yield (
        "`build`, tokens in a row",
        300,
        lambda n: ["build", f"crossing,max_length={n}", "--tokens", 10**8, "--out", "OUT"],
    )
    yield "`inspect`, tokens in a row", 300, lambda n: ["inspect", f"copy,max_length={n}"]
    yield "`pretrain` of 50 steps, tokens of a built corpus", 10**8, lambda n: pretrain(built(n))
    yield "`pretrain` of 50 steps, batch", 24, lambda n: pretrain(LANGUAGE, n)
    yield "`pretrain` of 50 steps, vocabulary", 7000, lambda n: pretrain(f"copy,vocab_size={n}")
    yield "`pretrain` of 50 steps, tokens in a row", 60, lambda n: pretrain(f"copy,min_length={n // 2},max_length={n}")
    yield "`finetune` of an epoch, rows", 3000, lambda n: overlap("finetune", n, "--model", model(), "--epochs", 1)
    yield "`evaluate`, rows", 10_000, lambda n: overlap("evaluate", n, "--model", tuned(), "--split", "train")
    yield "`baselines`, rows", 10_000, lambda n: overlap("baselines", n)
    yield (
        "`probe`, passages",
        10,
        lambda n: ["probe", "--model", model(), "--data", write_text(inputs, 10**5), "--passages", n, "--out", "OUT"],
    )
    yield "`study --dry-run`, runs", 1000, lambda n: ["study", study_file(inputs, n), "--dry-run", "--out", "OUT"]
    yield "`report`, runs", 100, lambda n: ["report", finished_study(inputs, n)]
    yield "`publish --dry-run`, tokens", 10**8, lambda n: ["publish", built(n), "--repo", "org/rows", "--dry-run"]


def main():
    print("| Command, and what grows | From | Seconds | At ten times | MB | At ten times |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as work:
        for title, size, command in workloads(SharedInputs(Path(work), None)):
            if not sys.argv[1:] or any(title.startswith(f"`{name}") for name in sys.argv[1:]):
                measured = [measure([*OURS, *command(n)], {}, Path(work, "out")) for n in (size, 10 * size)]
                cells = [*(f"{each['s']:.1f}" for each in measured), *(f"{each['MB']:,.0f}" for each in measured)]
                print(f"| {title} | {size:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
