"""What speed.py times: for each piece of work, our command and its peers'. OUT stands for a new folder."""

import subprocess
import sys
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import torch
from long_rows import MODELS

from prelingual.datasets_scripts.languages import LANGUAGES
from prelingual.datasets_scripts.languages.base import CHIANG_LEE
from prelingual.modeling.runtime import has_bf16
from prelingual.training.recipes.presets import PRESETS

GPU = torch.cuda.is_available()
BF16 = has_bf16(torch.device("cuda" if GPU else "cpu"))
OURS = [sys.executable, "-m", "prelingual"]
OUT = ["--out", "OUT"]
AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
TRAINERS = {
    "`Trainer`, tuned": [],
    "`Trainer`, tuned, with our allocator settings": ["--tune-allocator"],
    "`Trainer`, tuned and compiled": ["--compile", "--pad-to", 8],  # few shapes, as the compiler wants
    "`Trainer` at its defaults": ["--precision", "fp32"],
    "`run_glue.py`'s defaults": ["--precision", "fp32", "--pad-to", 128],
}
TUNED, ALLOCATOR, COMPILED, DEFAULTS, RUN_GLUE = TRAINERS


@dataclass
class Contest:
    title: str
    ours: list
    peers: dict
    units: tuple = ("s",)
    environment: dict = field(default_factory=dict)


def script(name):
    return [sys.executable, Path(__file__).with_name(name)]


class Workshop:
    """The inputs that both sides share, made when first asked for."""

    def __init__(self, folder, data):
        self.folder, self.data = folder, ["--data", data] * bool(data)
        self.make = cache(self._make)

    def _make(self, name, *flags):
        subprocess.run([*OURS, *map(str, flags), "--out", self.folder / name], check=True, capture_output=True)
        return self.folder / name

    def corpus(self, preset):
        shape = "".join(f",{key}={value}" for key, value in PRESETS[preset].language.items())
        return self.make(
            f"rows-{preset}", "build", f"flat-parentheses:L128{shape}", "--tokens", 10 ** (7 if GPU else 6)
        )

    def untrained(self, preset, architecture="roberta"):
        flags = ["--language", self.corpus(preset), "--preset", preset, "--architecture", architecture]
        return self.make(f"{preset}-{architecture}", "pretrain", *flags, "--steps", 0)

    @cached_property
    def reference(self):
        return self.make("reference", "reference", "--task", "qnli", *self.data)

    @cached_property
    def reader(self):
        """The `paper` model with a text tokenizer, which fills only a part of its vocabulary."""
        for file in self.reference.glob("tokenizer*.json"):
            (self.untrained("paper") / file.name).write_bytes(file.read_bytes())
        return self.untrained("paper")


def training(title, ours, stock, peers, batch, warm, timed, precision=None, **rest):
    """Both sides have the same weights, rows, batch, optimiser and dropout."""
    warm, timed = (100, 200) if GPU else (warm, timed)
    shared = ["--batch-size", batch, "--precision", precision or ("bf16" if BF16 else "fp32"), *OUT]

    def steps(peer=None):
        share = 1 if GPU else {DEFAULTS: 4, RUN_GLUE: 8}.get(peer, 1)  # these take minutes over the others' steps
        return ["--steps", (warm + timed) // share, "--log-every", warm // share]

    peers = [peer for peer in peers if not (GPU and peer == ALLOCATOR)]
    sides = {peer: [*script("stock_training.py"), *stock, *shared, *steps(peer), *TRAINERS[peer]] for peer in peers}
    return Contest(title, [*OURS, *ours, *shared, *steps()], sides, **{"units": ("tokens/s",), **rest})


def pretraining(shop, title, preset, peers, batch, warm, timed, architecture="roberta", **rest):
    # A run of the paper's length compiles by itself. This short one has to be told.
    ours = ["pretrain", "--language", shop.corpus(preset), "--preset", preset, *["--compile", "on"] * (GPU and BF16)]
    ours += ["--architecture", architecture]
    stock = ["--model", shop.untrained(preset, architecture), "--corpus", shop.corpus(preset), "--preset", preset]
    return training(title, ours, stock, peers, batch, warm, timed, **rest)


def paper(shop):
    peers, batch = [TUNED, COMPILED, ALLOCATOR, DEFAULTS], 300 if GPU else 32
    yield pretraining(shop, "Pre-training `paper`", "paper", peers, batch, 4, 8, units=("tokens/s", "MB")[: 2 - GPU])


def without_bf16(shop):
    if not GPU:
        title, peers = "Pre-training `paper`, AVX2", [TUNED, ALLOCATOR]
        yield pretraining(shop, title, "paper", peers, 32, 2, 4, precision="fp32", environment=AVX2)


def tiny(shop):
    yield pretraining(shop, "Pre-training `tiny`", "tiny", [TUNED, ALLOCATOR], 40, 40, 80)


def causal(shop):
    for architecture in ("gpt2", "gpt-neox"):
        title, peers = f"Pre-training `tiny`, `{architecture}`", [TUNED, COMPILED, ALLOCATOR]
        yield pretraining(shop, title, "tiny", peers, 40, 40, 80, architecture)


def finetuning(shop, title, model, task, mode, peers, batch, warm, timed):
    flags = ["--model", model, "--task", task, "--mode", mode, "--preset", "paper", *shop.data]
    # Scoring is timed apart, so here it gets few rows.
    return training(title, ["finetune", *flags, "--holdout", 0.002], flags, peers, batch, warm, timed)


def glue(shop):
    for task, batch in {"stsb": 16, "sst2": 32, "qnli": 32}.items():
        title, peers = f"Fine-tuning `paper` on `{task}`", [TUNED, ALLOCATOR, RUN_GLUE]
        yield finetuning(shop, title, shop.reader, task, "full", peers, batch, 8, 16)


def architectures(shop):
    for model in (model for model in MODELS if "t5-base" not in model):
        for mode in ("full", "layernorm"):
            title = f"`{model.split('/')[1]}` on `stsb`, `{mode}`"
            yield finetuning(shop, title, model, "stsb", mode, [TUNED, ALLOCATOR], 16, 3, 6)


def build(shop):
    for name, kind in LANGUAGES.items():
        reference = ["--reference", shop.reference] if kind.needs_reference else []
        built = shop.make(name, "build", name, *reference)
        plain = [*script("plain_languages.py"), *reference, *OUT]
        peers = {"A row at a time": [*plain, "--draw", name]} if kind.origin == CHIANG_LEE else {}
        peers["Writing rows that are ready"] = [*plain, "--write", built]
        yield Contest(f"`build {name}`", [*OURS, "build", name, *reference, *OUT], peers, ("tokens/s",))


def scoring(shop):
    tuned = shop.make("tuned", "finetune", "--model", shop.reader, "--task", "stsb", "--steps", 0, *shop.data)
    for command, flags in {
        "evaluate": ["--model", tuned, "--task", "stsb", *shop.data],
        "probe": ["--model", shop.reader, "--passages", 200 if GPU else 2, *shop.data],
    }.items():
        peers = {"Batched stock forward passes": [*script("stock_scoring.py"), command, *flags]}
        yield Contest(f"`{command}`", [*OURS, command, *flags, *OUT], peers)


def starting(shop):
    for arguments in ("--help", "languages", "pretrain --stpes 3"):
        yield Contest(
            f"`{arguments}`", [*OURS, *arguments.split()], {"`import torch`": [sys.executable, "-c", "import torch"]}
        )


CONTESTS = {
    each.__name__: each for each in (paper, without_bf16, tiny, causal, glue, architectures, build, scoring, starting)
}
