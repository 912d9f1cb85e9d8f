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
from cases import BENCHMARKS, GPU, SharedInputs

from prelingual.datasets_scripts.config import PAPER_TOKENS


def measure(command, environment, out):
    """Run a command, and return the time and peak memory of its whole process.

    For training and building, the result also has tokens per second, which excludes start-up on both sides.
    """
    arguments = [str(out if part == "OUT" else part) for part in command]
    with tempfile.TemporaryFile("w+") as log:
        started = time.monotonic()
        process = subprocess.Popen(arguments, stdout=log, stderr=log, env=os.environ | environment)
        _, status, usage = os.wait4(process.pid, 0)
        measured = {"s": time.monotonic() - started, "MB": usage.ru_maxrss / 1024}
        measured["processor s"] = usage.ru_utime + usage.ru_stime
        if os.waitstatus_to_exitcode(status) != (2 if "--stpes" in arguments else 0):
            log.seek(0)
            sys.exit(f"{' '.join(arguments)}\n{log.read()}")
    if "--log-every" in arguments:
        first, *_, last = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
        measured["tokens/s"] = (last["tokens"] - first["tokens"]) / (last["seconds"] - first["seconds"])
    elif (out / "timed.json").exists():
        measured |= json.loads((out / "timed.json").read_text())
    shutil.rmtree(out, ignore_errors=True)
    if "build" in arguments and "--tokens" not in arguments:
        measured["start-up"] = measure([*command, "--tokens", 1], environment, out)["s"]
        measured["tokens/s"] = PAPER_TOKENS / (measured["s"] - measured["start-up"])
    return measured


def table_rows(benchmark, rounds, out):
    """Run a benchmark, and yield a row of the table for each unit and peer. Figures are medians over the rounds."""
    sides = {"prelingual": benchmark.ours, **benchmark.peers}
    measured = {name: [] for name in sides}
    for _ in range(rounds):
        for name, command in sides.items():
            measured[name].append(measure(command, benchmark.environment, out))
            print(f"{benchmark.title}, {name}: {measured[name][-1]}", file=sys.stderr, flush=True)
    for unit in benchmark.units:
        figures = {name: [each[unit] for each in results] for name, results in measured.items()}
        ours = median(figures["prelingual"])
        for name in benchmark.peers:
            theirs = median(figures[name])
            spread = max(max(figures[side]) / min(figures[side]) - 1 for side in ("prelingual", name))
            gain = ours / theirs if unit == "tokens/s" else theirs / ours
            yield [
                benchmark.title,
                name,
                unit,
                format_figure(ours),
                format_figure(theirs),
                f"{gain:.2f}x",
                f"{spread:.0%}",
            ]


def format_figure(value):
    if value > 1e6:
        return f"{value / 1e6:.1f}M"
    return f"{value:,.2f}" if value < 100 else f"{value:,.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of local data, as for `study --data` (default: the Hub)")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS), help="run only these")
    parser.add_argument("--rounds", type=int, default=3, help="how many times to run each side")
    args = parser.parse_args()
    print(torch.cuda.get_device_name() if GPU else f"{torch.get_num_threads()} CPU threads", end="\n\n")
    print("| Work | Peer | Unit | prelingual | Peer | Gain | Spread |\n|---|---|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as work:
        inputs = SharedInputs(Path(work), args.data)
        for benchmark in (benchmark for name in args.only for benchmark in BENCHMARKS[name](inputs)):
            for row in table_rows(benchmark, args.rounds, Path(work, "out")):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
