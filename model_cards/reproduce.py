"""The command that gives a run's recipe again."""

import shlex
from collections.abc import Sequence
from typing import Any

from prelingual.runs import Json
from prelingual.seeds import part_seed

KEYS = ("digest", "vocab_size", "min_length", "max_length")


SPELLED_OUT = (
    *("model", "tokenizer", "reads_text", "architecture", "objective", "corpus", "task", "training", "validate_every"),
)
"""The keys of a recipe that the functions below turn into flags. Every other key is a flag as it stands."""
UNNAMED_ARCHITECTURE = "roberta"
"""That of a stored recipe which names none."""


def architecture_in(recipe: Json) -> str:
    return recipe["architecture"].get("type", UNNAMED_ARCHITECTURE)


def title_of(corpus: Json) -> str:
    if "parts" in corpus:
        return "+".join(map(title_of, corpus["parts"])) + _control(corpus)
    return _with_config(corpus["name"], corpus["config"]) + _control(corpus)


def config_name(corpus: Json) -> str:
    """Of its folder in a dataset."""
    control = f"-control-{corpus['control']}" if "control" in corpus else ""
    return (corpus["config"] + control).removeprefix("default-")


def follows_from_its_name(corpus: Json) -> bool:
    """Not so a mixture with a built part, which has a seed of its own, or a control of a whole built mixture."""
    return "parts" not in corpus or (
        "control" not in corpus and all(_is_drawn_with(corpus, number) for number in range(len(corpus["parts"])))
    )


def language_name(corpus: Json, files: Sequence[str] = ()) -> str:
    """`files` say, part by part, where the user's own languages lie."""
    if "parts" in corpus:
        return _mixed(corpus, [language_name(part, files[number:]) for number, part in enumerate(corpus["parts"])])
    base = (
        "text:path/to/the/text"
        if "text" in corpus
        else _with_config(next(iter(files), "") or corpus["name"], corpus.get("made_as") or corpus["config"])
    )
    keys = "".join(f",{key}={corpus['parameters'][key]}" for key in KEYS if key in corpus["parameters"])
    return base + keys + _control(corpus)


def task_name(task: Json) -> str:
    keys = "".join(f",{key}={task[key]}" for key in ("vocab_size", "train", "words", "seed") if task.get(key))
    return _with_config(task["name"], task.get("config", "default")) + keys


def build_command(config: Json, reference: str) -> str:
    if config["columns"]:
        name = task_name({"name": config["name"], **config["parameters"], "seed": 0})
        return _command(f"build {shlex.quote(name)}", seed=config["seed"], out="dataset")
    return _build(config, reference, "dataset")


def pretrain_command(recipe: Json, dataset: str | None, start: str | None) -> str:
    first, language, drawn = ("", dataset, {}) if dataset else _named(recipe["corpus"], "path/to/the/reference")
    source = {"language": language, **drawn}
    if "model" in recipe:
        source["from"] = start or "path/to/the/earlier/model"
    source |= {"objective": recipe["objective"]["name"], "architecture": architecture_in(recipe)}
    return first + _command("pretrain", **source, **_training(recipe, recipe["training"]["dropout"]))


def finetune_command(recipe: Json, start: str, data: str | None, reference: str | None, selects: bool) -> str:
    training, rows = recipe["training"], {name: split["rows"] for name, split in recipe["task"]["splits"].items()}
    held = rows.get("holdout", 0)
    return _command(
        "finetune",
        model=start,
        task=task_name(recipe["task"]),
        data=data,
        reference=reference,
        validate_every=recipe.get("validate_every", max(training["steps"], 1) if selects else None),
        train_rows=None if "objective" in recipe else rows["train"] + held,
        holdout=round(held / (rows["train"] + held), 6) if held else None,
        **_training(recipe, training["dropout"] if training["dropout"] == training["head_dropout"] else None),
    )


def _build(corpus: Json, reference: str, out: str) -> str:
    first, language, drawn = _named(corpus, reference, out)
    return first + _command(f"build {shlex.quote(language)}", **drawn, seed=corpus.get("seed"), out=out)


def _named(corpus: Json, reference: str, folder: str = "dataset") -> tuple[str, str, Json]:
    """The commands that build what was built before it, then its name, and the flags that go with the name."""

    def built(corpus: Json, out: str) -> tuple[str, str]:
        plain = {key: value for key, value in corpus.items() if key != "control"}
        return _build(plain, reference, out) + "\n", out + _control(corpus)

    drawn = {"tokens": corpus["tokens"], "reference": corpus["reference"] and reference}
    if follows_from_its_name(corpus):
        return "", language_name(corpus), drawn
    if "control" in corpus:  # which a whole mixture takes only once it is built
        return *built(corpus, f"{folder}-mixture"), {}
    parts = [
        ("", language_name(part)) if _is_drawn_with(corpus, number) else built(part, f"{folder}-part{number + 1}")
        for number, part in enumerate(corpus["parts"])
    ]
    return "".join(first for first, _ in parts), _mixed(corpus, [name for _, name in parts]), drawn


def _is_drawn_with(mixture: Json, number: int) -> bool:
    """Whether this part needs no building before the mixture."""
    part = mixture["parts"][number]
    return "parts" not in part and ("text" in part or part["seed"] == part_seed(mixture["seed"], number))


def _mixed(corpus: Json, names: Sequence[str]) -> str:
    weights = (f"{part['weight']:f}".rstrip("0").rstrip(".") for part in corpus["parts"])
    return "+".join(f"{name},weight={weight}" for name, weight in zip(names, weights, strict=True))


def _training(recipe: Json, dropout: float | None) -> Json:
    flags = {name: recipe["training"][name] for name in ("steps", "batch_size", "lr", "seed")}
    others = {name: value for name, value in recipe.items() if name not in SPELLED_OUT}
    return {**others, **flags, "dropout": dropout}


def _control(corpus: Json) -> str:
    return f",control={corpus['control']}" if "control" in corpus else ""


def _with_config(name: str, config: str) -> str:
    return name if config == "default" else f"{name}:{config}"


def _command(start: str, **flags: Any) -> str:
    lines = [f"prelingual {start}"]
    for name, value in flags.items():
        if value is not None:
            flag = f"--{name.replace('_', '-')}" + f" {shlex.quote(str(value))}" * (value is not True)
            lines[-1:] = [f"{lines[-1]} {flag}"] if len(lines[-1]) + len(flag) < 90 else [lines[-1], f"    {flag}"]
    return " \\\n".join(lines)
