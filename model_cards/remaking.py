"""The command that gives a run's recipe again."""

import shlex
from typing import Any

from prelingual.runs import Json

SHAPE = ("vocab_size", "min_length", "max_length")


def language_name(corpus: Json) -> str:
    base = (
        "text:path/to/the/text"
        if "text" in corpus
        else _with_config(corpus["name"], corpus.get("made_as") or corpus["config"])
    )
    return base + "".join(f",{key}={corpus['parameters'][key]}" for key in SHAPE)


def task_name(task: Json) -> str:
    keys = "".join(f",{key}={task[key]}" for key in ("vocab_size", "seed") if task.get(key))
    return _with_config(task["name"], task.get("config", "default")) + keys


def build_command(config: Json, reference: str) -> str:
    if config["columns"]:
        name = task_name({"name": config["name"], **config["parameters"], "seed": 0})
        return _command(f"build {shlex.quote(name)}", seed=config["seed"], out="dataset")
    flags = {"tokens": config["tokens"], "seed": config.get("seed"), "reference": config["reference"] and reference}
    return _command(f"build {shlex.quote(language_name(config))}", **flags, out="dataset")


def pretrain_command(recipe: Json, dataset: str | None) -> str:
    corpus = recipe["corpus"]
    drawn = {"tokens": corpus["tokens"], "reference": corpus["reference"] and "path/to/the/reference"}
    source = {"language": dataset} if dataset else {"language": language_name(corpus), **drawn}
    return _command("pretrain", **source, **_training(recipe, recipe["training"]["dropout"]))


def finetune_command(recipe: Json, start: str, data: str | None, reference: str | None, selects: bool) -> str:
    training, rows = recipe["training"], {name: split["rows"] for name, split in recipe["task"]["splits"].items()}
    held = rows.get("holdout", 0)
    return _command(
        "finetune",
        model=start,
        task=task_name(recipe["task"]),
        data=data,
        reference=reference,
        **{name: recipe.get(name) for name in ("mode", "reinit", "readout", "max_length")},
        validate_every=recipe.get("validate_every", max(training["steps"], 1) if selects else None),
        train_rows=rows["train"] + held,
        holdout=round(held / (rows["train"] + held), 6) if held else None,
        **_training(recipe, training["dropout"] if training["dropout"] == training["head_dropout"] else None),
    )


def _training(recipe: Json, dropout: float | None) -> Json:
    flags = {name: recipe["training"][name] for name in ("steps", "batch_size", "lr", "seed")}
    return {"preset": recipe["preset"], **flags, "dropout": dropout}


def _with_config(name: str, config: str) -> str:
    return name if config == "default" else f"{name}:{config}"


def _command(start: str, **flags: Any) -> str:
    lines = [f"prelingual {start}"]
    for name, value in flags.items():
        if value is not None:
            flag = f"--{name.replace('_', '-')} {shlex.quote(str(value))}"
            lines[-1:] = [f"{lines[-1]} {flag}"] if len(lines[-1]) + len(flag) < 90 else [lines[-1], f"    {flag}"]
    return " \\\n".join(lines)
