"""Does any command grow faster than its job? Each runs on an input, and on ten times as much.

It prints the table of docs/speed.md, and writes 3 GB to a temporary folder. Name commands to run only those.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from contests import OURS, Workshop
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


def text(shop, words):
    """Made-up words by Zipf's law, so that a longer text has more kinds of them, as a real one does."""
    path, rng = shop.folder / f"text-{words}.txt", np.random.default_rng(0)
    kinds, letters = min(words // 10, 10**6), np.frombuffer(b"eeettaaooiinnsshrdlcumwfgypb", np.uint8)
    spellings = (rng.choice(letters, 1 + len(str(rank))).tobytes().decode() for rank in range(kinds))
    lexicon = np.fromiter(spellings, object)
    with path.open("w") as file:
        for _ in range(words // 10**5):
            ranks = (kinds ** rng.random((1000, 100))).astype(int) - 1
            file.writelines(" ".join(line) + "\n" for line in lexicon[ranks].tolist())
    return path


def study_file(shop, runs):
    (path := shop.folder / f"runs-{runs}.toml").write_text(STUDY.format(list(range(runs // 2))))
    return path


def finished_study(shop, runs):
    """Two real runs, each copied under many seeds."""
    folder = shutil.copytree(shop.make("study", "study", study_file(shop, 2)), shop.folder / f"study-{runs}")
    record = json.loads((folder / "run.json").read_text())
    for cell in record["plan"]["cells"]:
        [[before, _, place]] = cell["runs"]
        for seed in range(1, runs // 2):
            shutil.copytree(folder / place, folder / f"{place}-{seed}", ignore=shutil.ignore_patterns("*.safetensors"))
            cell["runs"].append([before, seed, f"{place}-{seed}"])
            record["children"].append(f"{place}-{seed}")
    (folder / "run.json").write_text(json.dumps(record))
    return folder


def works(shop):
    """For each: its title, the smaller size, and the command for a size."""

    def built(tokens):
        return shop.make(f"corpus-{tokens}", "build", LANGUAGE, "--tokens", tokens)

    def model():
        return shop.make("model", "pretrain", "--steps", 0)

    def tuned():
        return shop.make("tuned", "finetune", "--model", model(), "--task", "overlap", "--steps", 0)

    def pretrain(language, batch=16):
        return ["pretrain", "--language", language, "--steps", 50, "--batch-size", batch, "--out", "OUT"]

    def overlap(command, rows, *flags):
        return [command, *flags, "--task", f"overlap,train={rows}", "--out", "OUT"]

    yield "`reference`, words", 10**7, lambda n: ["reference", "--corpus", text(shop, n), "--out", "OUT"]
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
        lambda n: ["probe", "--model", model(), "--data", text(shop, 10**5), "--passages", n, "--out", "OUT"],
    )
    yield "`study --dry-run`, runs", 1000, lambda n: ["study", study_file(shop, n), "--dry-run", "--out", "OUT"]
    yield "`report`, runs", 100, lambda n: ["report", finished_study(shop, n)]
    yield "`publish --dry-run`, tokens", 10**8, lambda n: ["publish", built(n), "--repo", "org/rows", "--dry-run"]


def main():
    print("| Command, and what grows | From | Seconds | At ten times | MB | At ten times |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as work:
        for title, size, command in works(Workshop(Path(work), None)):
            if not sys.argv[1:] or any(title.startswith(f"`{name}") for name in sys.argv[1:]):
                found = [measure([*OURS, *command(n)], {}, Path(work, "out")) for n in (size, 10 * size)]
                cells = [*(f"{each['s']:.1f}" for each in found), *(f"{each['MB']:,.0f}" for each in found)]
                print(f"| {title} | {size:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
