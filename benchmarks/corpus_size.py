"""Do `build` and `pretrain` need more memory, or start later, on ten times the tokens?

This writes 2 GB to a temporary folder.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LANGUAGE = "nesting-parentheses,vocab_size=2000"


def measure(*arguments, first_step=None):
    """Peak memory in MB, and the seconds until the end, or until `first_step` has a line."""
    started = time.monotonic()
    command = [sys.executable, "-m", "prelingual", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    while first_step and not (first_step.exists() and first_step.stat().st_size) and process.poll() is None:
        time.sleep(0.01)
    stepped = time.monotonic()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return f"{usage.ru_maxrss // 1024:,} MB, {(stepped if first_step else time.monotonic()) - started:.1f} s"


def main():
    print("| Tokens | `build` | `pretrain` on that folder | `pretrain` by name |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as work:
        for tokens in (10**8, 10**9):
            corpus = Path(work, f"corpus-{tokens}")
            cells = [measure("build", LANGUAGE, "--tokens", tokens, "--out", corpus)]
            for index, language in enumerate([[corpus], [LANGUAGE, "--tokens", tokens]]):
                out = Path(work, f"model-{tokens}-{index}")
                flags = ["--batch-size", 16, "--steps", 100, "--log-every", 1, "--out", out]
                cells.append(measure("pretrain", "--language", *language, *flags, first_step=out / "metrics.jsonl"))
            print(f"| {tokens:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
