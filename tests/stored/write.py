"""Write the archive of what a release stored. Run it with that release's own Python: `python write.py OUT.tar.xz`.

Every model continues one of width 16, which keeps the archive small.
"""

import os
import random
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from transformers import AutoConfig, RobertaForMaskedLM

SHARED = """
reference = "reference"
pretrain = { steps = 2, batch_size = 4, tokens = 4000, precision = "fp32" }
finetune = { steps = 2, batch_size = 4, precision = "fp32", lr = [1e-6, 1e-2] }
"""
STUDIES = {
    # Nothing in this one leaked or was wrongly shared.
    "right": """tasks = ["overlap,vocab_size=120,train=40", { task = "lm", data = "first.txt" }]"""
    + SHARED
    + """
arms.scratch = { model = "start", finetune = { reinit = "all" } }
arms.text = { model = "start", stages = [{ language = "text:second.txt" }] }
[arms.staged]
model = "start"
tasks = ["overlap,vocab_size=120,train=40"]
stages = [{ language = "echo" }, { task = "overlap,vocab_size=120,train=40,seed=1", steps = 1 }]
""",
    "text": """tasks = [{ task = "lm,words=6000", data = "first.txt", finetune = { lr = 1e-3 } }]"""
    + SHARED.replace("4000", "90000")
    + """
arms.echo = { model = "start", stages = [{ language = "echo" }] }
arms.text = { model = "start", stages = [{ language = "text:first.txt" }] }
""",
    "precision": """tasks = ["overlap,vocab_size=120,train=40"]
finetune = { steps = 2, batch_size = 4 }
arms.auto = { model = "start" }
arms.bf16 = { model = "start", finetune = { precision = "bf16" } }
arms.fp32 = { model = "start", finetune = { precision = "fp32" } }
""",
    "trials": """tasks = [{ task = "custom", data = "mirrored" }]""" + SHARED + 'arms.given = { model = "start" }',
    "split": """tasks = [{ task = "custom", data = "mirrored/train.csv", finetune = { lr = 1e-3 } }]"""
    + SHARED
    + """arms.echo = { model = "start", stages = [{ language = "echo" }] }""",
}
PRETRAIN = "pretrain --from start --language dataset --batch-size 4"


def command(text):
    return [sys.executable, "-m", "prelingual", *text.split()]


def run(text):
    subprocess.run(command(text), check=True)


def write_inputs():
    rng = random.Random(0)
    words = ["".join(rng.choices("abdeiklmnorstu", k=3)) for _ in range(60)]

    def sentence():
        return " ".join(rng.choices(words, k=6))

    for name in ("first.txt", "second.txt"):
        Path(name).write_text("\n".join(sentence() for _ in range(1500)))
    Path("mirrored").mkdir()
    for name, count in {"train": 40, "dev": 10}.items():
        pairs = [(sentence(), sentence(), rng.choice(["yes", "yes", "no"])) for _ in range(count)]
        rows = [f"{a},{b},{label}\n{b},{a},{label}\n" for a, b, label in pairs]
        Path(f"mirrored/{name}.csv").write_text("text1,text2,label\n" + "".join(rows))


def write_runs():
    run("reference --corpus second.txt --vocab-size 120 --out reference")
    run("build nesting-parentheses,min_length=8,max_length=10 --tokens 900 --reference reference --out dataset")
    run("pretrain --steps 0 --language dataset --out start")
    config = AutoConfig.from_pretrained("start", hidden_size=16, intermediate_size=16, num_hidden_layers=1)
    RobertaForMaskedLM(config).save_pretrained("start")
    for name in ("run.json", "result.json", "metrics.jsonl", "README.md"):
        Path("start", name).unlink()
    run(f"{PRETRAIN} --steps 4 --precision fp32")
    run(f"{PRETRAIN} --steps 4 --keep-every 2 --out finished")
    run("finetune --model finished --task custom --data mirrored --mode layernorm --steps 2 --out adapter")
    stopped = subprocess.Popen(command(f"{PRETRAIN} --steps 600 --precision fp32 --save-every 5 --out stopped"))
    while not list(Path("stopped/checkpoints").glob("step-*")):
        time.sleep(0.01)
    stopped.send_signal(signal.SIGTERM)
    assert stopped.wait() == 1


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_inputs()
        write_runs()
        for name, text in STUDIES.items():
            Path(f"{name}.toml").write_text(text)
            run(f"study {name}.toml --out {name}")
        with tarfile.open(archive, "w:xz") as file:
            file.add(".", filter=lambda member: None if member.name.endswith((".lock", ".log")) else member)
