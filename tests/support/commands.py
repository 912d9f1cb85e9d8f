"""Running prelingual as a user does, and reading what it wrote."""

import contextlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from prelingual.cli import main

ROOT = Path(__file__).parents[2]
SMALL = "--language nesting-parentheses,vocab_size=200,min_length=8,max_length=16 --tokens 20000 --batch-size 8"
PRELINGUAL = [sys.executable, "-m", "prelingual"]
ACCELERATE = [sys.executable, "-m", "accelerate.commands.launch"]


def words(*parts):
    """Strings are split at spaces. Paths and numbers stay whole."""
    return [word for part in parts for word in (part.split() if isinstance(part, str) else [str(part)])]


def run(*parts):
    """Run a command in this process, and return its standard output."""
    with contextlib.redirect_stdout(io.StringIO()) as out:
        main(words(*parts))
    return out.getvalue()


def fails(*parts, status=2):
    """Run a command that must exit with this status, and return its standard error."""
    with contextlib.redirect_stderr(io.StringIO()) as error, pytest.raises(SystemExit) as stopped:
        run(*parts)
    assert stopped.value.code == status, error.getvalue()
    return error.getvalue()


def spawn(command, *parts, status=0, **environment):
    done = subprocess.run(
        [*command, *words(*parts)], capture_output=True, text=True, env=os.environ | environment, timeout=900
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def without_prelingual(code, **environment):
    """Run Python in which importing prelingual fails, and return the JSON that it prints last."""
    blocked = "import sys; sys.modules['prelingual'] = None\n"
    return json.loads(spawn([sys.executable, "-c", blocked + code], **environment).stdout.splitlines()[-1])


def read(folder, name="result.json"):
    return json.loads(Path(folder, name).read_text())


def logged(folder):
    return [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def curve(folder):
    return [(line["step"], line["loss"], line["lr"], line["tokens"]) for line in logged(folder)]


def predicted(folder):
    return np.loadtxt(Path(folder, "predictions-validation.csv"), delimiter=",", skiprows=1)


def weights(folder):
    return load_file(Path(folder, "model.safetensors"))


def same_weights(first, second):
    return Path(first, "model.safetensors").read_bytes() == Path(second, "model.safetensors").read_bytes()


def snapshot(folder):
    """Every file's bytes, less the locks."""
    files = [path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
