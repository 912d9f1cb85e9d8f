"""Time prelingual's commands beside their peers, and print the table of docs/speed.md.

Each side runs in a fresh process, in turn. Use a quiet machine.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import torch
from contests import CONTESTS, GPU, Workshop

from prelingual.datasets_scripts.config import PAPER_TOKENS


def measure(command, environment, out):
    """The seconds and peak memory of the whole process. Rates leave start-up out, on both sides."""
    arguments = [str(out if part == "OUT" else part) for part in command]
    with tempfile.TemporaryFile("w+") as log:
        started = time.monotonic()
        process = subprocess.Popen(arguments, stdout=log, stderr=log, env=os.environ | environment)
        _, status, usage = os.wait4(process.pid, 0)
        found = {"s": time.monotonic() - started, "MB": usage.ru_maxrss / 1024}
        if os.waitstatus_to_exitcode(status) != (2 if "--stpes" in arguments else 0):
            log.seek(0)
            sys.exit(f"{' '.join(arguments)}\n{log.read()}")
    if "--log-every" in arguments:
        first, *_, last = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
        found["tokens/s"] = (last["tokens"] - first["tokens"]) / (last["seconds"] - first["seconds"])
    elif (out / "timed.json").exists():
        found |= json.loads((out / "timed.json").read_text())
    shutil.rmtree(out, ignore_errors=True)
    if "build" in arguments and "--tokens" not in arguments:
        found["start-up"] = measure([*command, "--tokens", 1], environment, out)["s"]
        found["tokens/s"] = PAPER_TOKENS / (found["s"] - found["start-up"])
    return found


def rows_of(contest, rounds, out):
    sides = {"prelingual": contest.ours, **contest.peers}
    found = {name: [] for name in sides}
    for _ in range(rounds):
        for name, command in sides.items():
            found[name].append(measure(command, contest.environment, out))
            print(f"{contest.title}, {name}: {found[name][-1]}", file=sys.stderr, flush=True)
    for unit in contest.units:
        figures = {name: [each[unit] for each in measured] for name, measured in found.items()}
        ours = median(figures["prelingual"])
        for name in contest.peers:
            theirs = median(figures[name])
            spread = max(max(figures[side]) / min(figures[side]) - 1 for side in ("prelingual", name))
            gain = ours / theirs if unit == "tokens/s" else theirs / ours
            shown = [
                f"{value / 1e6:.1f}M" if value > 1e6 else f"{value:,.{2 * (value < 100)}f}" for value in (ours, theirs)
            ]
            yield [contest.title, name, unit, *shown, f"{gain:.2f}x", f"{spread:.0%}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder as `study --data` takes it; else the Hub")
    parser.add_argument("--only", nargs="+", choices=CONTESTS, default=list(CONTESTS))
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print(torch.cuda.get_device_name() if GPU else f"{torch.get_num_threads()} CPU threads", end="\n\n")
    print("| Work | Peer | Unit | prelingual | Peer | Gain | Spread |\n|---|---|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as work:
        shop = Workshop(Path(work), args.data)
        for contest in (contest for name in args.only for contest in CONTESTS[name](shop)):
            for row in rows_of(contest, args.rounds, Path(work, "out")):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
