"""Time `prelingual pretrain` or `finetune` beside the stock `Trainer`, and print the table of docs/speed.md.

Each side runs in a fresh process, in turn. Use a quiet machine.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import torch

from prelingual.modeling.runtime import has_bf16
from prelingual.training.presets import PRESETS

GPU = torch.cuda.is_available()
OURS = [sys.executable, "-m", "prelingual"]
STOCK = [sys.executable, Path(__file__).with_name("stock.py")]
PEERS = {
    "defaults": ("Trainer, defaults (fp32)", ["--precision", "fp32"]),
    "tuned": ("Trainer, tuned", []),
    # Padding to a multiple keeps the shapes few, as the compiler wants.
    "compiled": ("Trainer, tuned and compiled", ["--compile", "--pad-to", 64]),
    "allocator": ("Trainer, tuned, with our allocator settings", ["--tune-allocator"]),
    "both": ("Trainer, compiled, with our allocator settings", ["--compile", "--pad-to", 64, "--tune-allocator"]),
}


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)


def prepare(args, work):
    """One untrained model and one set of rows for both sides. Returns each side's command."""
    corpus, model, reference = work / "corpus", work / "model", work / "reference"
    shape = PRESETS[args.preset].language
    language = "flat-parentheses:L128" + "".join(f",{key}={value}" for key, value in shape.items())
    run(*OURS, "build", language, "--tokens", 10**7 if GPU else 10**6, "--out", corpus)
    pretrain = [*OURS, "pretrain", "--language", corpus]
    run(*pretrain, "--preset", args.preset, "--steps", 0, "--out", model)
    if not args.data:
        return pretrain, [*STOCK, "--model", model, "--corpus", corpus]
    # The Trainer needs a text tokenizer in the model's folder. STS-B fills only part of the paper's vocabulary.
    run(
        *OURS,
        "reference",
        "--task",
        "stsb",
        "--data",
        args.data,
        "--vocab-size",
        shape["vocab_size"],
        "--out",
        reference,
    )
    for file in reference.glob("tokenizer*.json"):
        (model / file.name).write_bytes(file.read_bytes())
    inputs = ["--model", model, "--data", args.data]
    return [*OURS, "finetune", "--task", "stsb", *inputs], [*STOCK, *inputs]


def steady(out, warm):
    """Real tokens a second and seconds a step after the first `warm` steps, and the seconds that those took."""
    lines = {line["step"]: line for line in map(json.loads, (out / "metrics.jsonl").read_text().splitlines())}
    first, last = lines[warm], lines[max(lines)]
    seconds = last["seconds"] - first["seconds"]
    return (last["tokens"] - first["tokens"]) / seconds, seconds / (last["step"] - warm), first["seconds"]


def main():
    device = torch.device("cuda" if GPU else "cpu")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", choices=["paper", "tiny"], default="paper")
    parser.add_argument("--data", type=Path, help="time fine-tuning on the STS-B in this folder, not pre-training")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="bf16" if has_bf16(device) else "fp32")
    parser.add_argument("--batch-size", type=int, help="the paper's; but 32 for pre-training on a CPU")
    parser.add_argument("--warm", type=int, default=100 if GPU else 4, help="steps left out; twice as many are timed")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS)[: 3 if GPU else None])
    args = parser.parse_args()
    batch = args.batch_size or (16 if args.data else 300 if GPU else 32)
    shared = ["--preset", args.preset, "--batch-size", batch, "--precision", args.precision]
    shared += ["--steps", 3 * args.warm, "--log-every", args.warm]

    with tempfile.TemporaryDirectory() as work:
        ours, stock = prepare(args, Path(work))
        # A run of the paper's length compiles by itself. This short one has to be told.
        compiled = ["--compile", "on"] if GPU and args.precision == "bf16" and not args.data else []
        sides = {"prelingual": [*ours, *shared, *compiled]}
        sides |= {PEERS[peer][0]: [*stock, *shared, *PEERS[peer][1]] for peer in args.peers}
        timings = {name: [] for name in sides}
        for turn in range(args.rounds):
            for index, (name, command) in enumerate(sides.items()):
                out = Path(work) / f"run-{turn}-{index}"
                run(*command, "--out", out)
                timings[name].append(steady(out, args.warm))
                print(f"{name}: {timings[name][-1][0]:,.0f} tokens/s", file=sys.stderr, flush=True)

    where = torch.cuda.get_device_name() if GPU else f"{torch.get_num_threads()} CPU threads"
    print(
        f"{'Fine-tuning' if args.data else 'Pre-training'} `{args.preset}`, batch {batch}, {args.precision}, {where}\n"
    )
    print(f"| | Tokens/s | Range | ms a step | First {args.warm} steps, s | Our speed-up |\n|---|--:|--:|--:|--:|--:|")
    best = median(rate for rate, *_ in timings["prelingual"])
    for name, rounds in timings.items():
        rates, steps, starts = zip(*rounds, strict=True)
        print(
            f"| {name} | {median(rates):,.0f} | {min(rates):,.0f} to {max(rates):,.0f} | {1000 * median(steps):,.1f} "
            f"| {starts[0]:.0f} | {best / median(rates):.2f}x |"
        )


if __name__ == "__main__":
    main()
