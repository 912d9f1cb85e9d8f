"""Build the command line that reproduces a run, and the names of its corpus and task, from its recipe."""

import shlex
from collections.abc import Sequence
from typing import Any

from prelingual.names import format_name, format_weight
from prelingual.runs import Json
from prelingual.seeds import part_seed

LANGUAGE_KEYS = ("digest", "vocab_size", "min_length", "max_length")
"""The parameters of a corpus that are written as `,key=value` in a language's name."""
STRUCTURED_KEYS = (
    *("model", "tokenizer", "reads_text", "architecture", "objective", "corpus", "task", "training", "validate_every"),
    *("short_rows", "transfer"),
)
"""The keys of a recipe that need translating into flags. Any other key is already the name of a flag."""
UNNAMED_ARCHITECTURE = "roberta"
"""The architecture of a stored recipe that does not name one."""
LINE_WIDTH = 90


def build_command(config: Json, reference: str) -> str:
    """Return the commands that build a dataset's config again. `reference` is the value to give `--reference`."""
    if config["columns"]:
        name = task_name({"name": config["name"], **config["parameters"], "seed": 0})
        return _command(f"build {shlex.quote(name)}", seed=config["seed"], out="dataset")
    return _build_corpus(config, reference, "dataset")


def pretrain_command(recipe: Json, dataset: str | None, start: str | None) -> str:
    """Return the commands that reproduce a pre-training run.

    `dataset` and `start` are the published names of its corpus and of the model that it continued, if it has them.
    """
    flags: Json
    if dataset and recipe.get("short_rows") != "drawn":  # a built dataset's rows would be cut instead
        earlier_commands, language, flags = "", dataset, {}
    else:
        earlier_commands, language, flags = _corpus_arguments(recipe["corpus"], "path/to/the/reference")
    source = {"language": language, **flags}
    if "model" in recipe:
        source["from"] = start or "path/to/the/earlier/model"
    source |= {"objective": recipe["objective"]["name"], "architecture": architecture_in(recipe)}
    if "config" in recipe["architecture"]:
        source["model_config"] = "path/to/this/model"
    source |= {"grow_rows": recipe["training"].get("grow_rows", 0), "mask_rate": recipe["objective"].get("chosen")}
    return earlier_commands + _command("pretrain", **source, **_training_flags(recipe, recipe["training"]["dropout"]))


def finetune_command(
    recipe: Json, start: str, data: str | None, reference: str | None, selects_best_step: bool, donors: Json
) -> str:
    """Return the command that reproduces a fine-tuning run from the model `start`.

    `selects_best_step` says whether the task, by default, keeps the step with the best validation score. `donors`
    has the published names of the other models that `--transfer` took parts from, by part.
    """
    training = recipe["training"]
    rows = {name: split["rows"] for name, split in recipe["task"]["splits"].items()}
    held_out = rows.get("holdout", 0)
    # A run with no `validate_every` kept its last step. Where the default is the best step, validate only at the end.
    only_at_end = max(training["steps"], 1) if selects_best_step else None
    transfer = [
        part if model == recipe["model"] else f"{part}={donors.get(part, f'path/to/the/model/for/{part}')}"
        for part, model in recipe.get("transfer", {}).items()
    ]
    return _command(
        "finetune",
        model=start,
        transfer=transfer or None,
        task=task_name(recipe["task"]),
        data=data,
        reference=reference,
        validate_every=recipe.get("validate_every", only_at_end),
        train_rows=None if "objective" in recipe else rows["train"] + held_out,
        holdout=round(held_out / (rows["train"] + held_out), 6) if held_out else None,
        **_training_flags(recipe, training["dropout"] if training["dropout"] == training["head_dropout"] else None),
    )


def architecture_in(recipe: Json) -> str:
    """Return the name of the architecture in a pre-training recipe."""
    return recipe["architecture"].get("type", UNNAMED_ARCHITECTURE)


def corpus_title(corpus: Json) -> str:
    """Return a short name for a corpus, to show to a reader. It leaves out sizes and weights."""
    if "parts" in corpus:
        return "+".join(map(corpus_title, corpus["parts"])) + _control_suffix(corpus)
    return _with_arguments(corpus["name"], corpus["config"], corpus) + _control_suffix(corpus)


def config_name(corpus: Json) -> str:
    """Return the name of a corpus's folder in a dataset, which is also its config name on the Hub."""
    control = f"-control-{corpus['control']}" if "control" in corpus else ""
    return (corpus["config"] + control).removeprefix("default-")


def is_reproducible_by_name(corpus: Json) -> bool:
    """Return whether `language_name` alone gives the same corpus again, with no `build` command before it.

    It does not for a mixture with a part that was built with its own seed, or for a control of a whole built mixture.
    """
    if "parts" not in corpus:
        return True
    if "control" in corpus:
        return False
    return all(_is_drawn_with_mixture(corpus, number) for number in range(len(corpus["parts"])))


def language_name(corpus: Json, files: Sequence[str] = ()) -> str:
    """Return the value of `--language` for a corpus.

    `files` has an entry for each part: the path of its Python file if it is the user's own language, or else an empty
    string.
    """
    if "parts" in corpus:
        return _mixture_name(
            corpus, [language_name(part, files[number:]) for number, part in enumerate(corpus["parts"])]
        )
    if "text" in corpus:
        base = "text:path/to/the/text"
    else:
        file = files[0] if files else ""
        base = _with_arguments(file or corpus["name"], corpus.get("made_as") or corpus["config"], corpus)
    keys = "".join(f",{key}={corpus['parameters'][key]}" for key in LANGUAGE_KEYS if key in corpus["parameters"])
    return base + keys + _control_suffix(corpus)


def task_name(task: Json) -> str:
    """Return the value of `--task` for a task's recipe."""
    keys = "".join(f",{key}={task[key]}" for key in ("vocab_size", "train", "words", "seed") if task.get(key))
    return _with_config(task["name"], task.get("config", "default")) + keys


def _build_corpus(corpus: Json, reference: str, out: str) -> str:
    earlier_commands, language, flags = _corpus_arguments(corpus, reference, out)
    return earlier_commands + _command(f"build {shlex.quote(language)}", **flags, seed=corpus.get("seed"), out=out)


def _corpus_arguments(corpus: Json, reference: str, folder: str = "dataset") -> tuple[str, str, Json]:
    """Return the `build` commands to run first, the corpus's name after them, and the flags that go with that name."""

    def build_first(corpus: Json, out: str) -> tuple[str, str]:
        plain = {key: value for key, value in corpus.items() if key != "control"}
        return _build_corpus(plain, reference, out) + "\n", out + _control_suffix(corpus)

    flags = {"tokens": corpus["tokens"], "reference": reference if corpus["reference"] else None}
    if is_reproducible_by_name(corpus):
        return "", language_name(corpus), flags
    if "control" in corpus:  # a control of a whole mixture can only be made from a built one
        return *build_first(corpus, f"{folder}-mixture"), {}
    earlier_commands, names = "", []
    for number, part in enumerate(corpus["parts"]):
        if _is_drawn_with_mixture(corpus, number):
            name = language_name(part)
        else:
            commands, name = build_first(part, f"{folder}-part{number + 1}")
            earlier_commands += commands
        names.append(name)
    return earlier_commands, _mixture_name(corpus, names), flags


def _is_drawn_with_mixture(mixture: Json, number: int) -> bool:
    """Return whether a part was drawn together with its mixture, so that it needs no `build` command of its own."""
    part = mixture["parts"][number]
    return "parts" not in part and ("text" in part or part["seed"] == part_seed(mixture["seed"], number))


def _mixture_name(corpus: Json, names: Sequence[str]) -> str:
    weights = (format_weight(part["weight"]) for part in corpus["parts"])
    return "+".join(f"{name},weight={weight}" for name, weight in zip(names, weights, strict=True))


def _training_flags(recipe: Json, dropout: float | None) -> Json:
    """Return the flags that pre-training and fine-tuning take from a recipe in the same way."""
    flags = {name: recipe["training"][name] for name in ("steps", "batch_size", "lr", "seed")}
    flags["optimizer"] = recipe["training"].get("optimizer", "adamw")
    others = {name: value for name, value in recipe.items() if name not in STRUCTURED_KEYS}
    return {**others, **flags, "dropout": dropout}


def _control_suffix(corpus: Json) -> str:
    return f",control={corpus['control']}" if "control" in corpus else ""


def _with_arguments(name: str, config: str, corpus: Json) -> str:
    """A user's language is named by the arguments of its function, and any other by its config."""
    arguments = corpus["parameters"].get("arguments")
    return format_name(name, None, arguments) if arguments else _with_config(name, config)


def _with_config(name: str, config: str) -> str:
    return name if config == "default" else f"{name}:{config}"


def _command(start: str, **flags: Any) -> str:
    """Format a shell command, wrapped into lines. Flags that are None are left out, and True is a bare flag."""
    lines = [f"prelingual {start}"]
    for name, value in flags.items():
        if value is None:
            continue
        flag = f"--{name.replace('_', '-')}"
        if value is not True:
            flag += f" {shlex.join(value if isinstance(value, list) else [str(value)])}"
        if len(lines[-1]) + len(flag) < LINE_WIDTH:
            lines[-1] += f" {flag}"
        else:
            lines.append(f"    {flag}")
    return " \\\n".join(lines)
