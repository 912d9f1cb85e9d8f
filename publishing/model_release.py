"""Publishing a trained model: its weights, its earlier steps as branches, and an adapter's base model if needed."""

import re
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from prelingual.datasets_scripts.card_facts import rows_show_word_pairs
from prelingual.datasets_scripts.tasks import TASKS
from prelingual.datasets_scripts.tasks.symbols import Symbolic
from prelingual.datasets_scripts.tokenization.tokenizer import TOKENIZER_FILES
from prelingual.errors import require
from prelingual.model_cards.cards import CURVE, Comparison, base_card
from prelingual.model_cards.figures import draw, loss_panel
from prelingual.model_cards.markdown import shown
from prelingual.modeling.model_files import (
    ADAPTER,
    ADAPTER_CONFIG,
    ADAPTER_FILES,
    ADAPTER_LINK,
    BASE,
    MODEL_FILES,
    find_adapter_base,
    locate,
    model_digest,
    read_object,
)
from prelingual.names import HubModel
from prelingual.publishing.contents import (
    Files,
    Publisher,
    Release,
    RepositoryContents,
    as_json,
    public_run_json,
)
from prelingual.publishing.remote import Remote
from prelingual.runs import METRICS, RESULT, RUN, Json, kept_steps, loss_curve, read_result, read_run
from prelingual.training.model_card import card_context, model_card

STEP_BRANCH = re.compile(r"step-\d+")
WEIGHTS = ("model.safetensors", ADAPTER)
MANAGED_FILES = (*MODEL_FILES, *ADAPTER_FILES, METRICS, CURVE, RUN, RESULT)
"""The files that prelingual writes in a model's folder, and so may delete when another model replaces it."""

type Branches = dict[str, Files]
"""A model's files by branch: "main", and "step-N" for each step that its run kept."""


def model_release(publisher: Publisher) -> Release:
    """Prepare the release of a folder that `pretrain` or `finetune` wrote."""
    config = publisher.config
    card_facts: Json = {}
    run, result = read_run(config.folder) or {}, read_result(config.folder) or {}
    if config.base:
        location = locate(config.base)
        require(location.hub, f"--base {config.base} is a folder. It takes the published model, as ORG/NAME.")
        require(
            model_digest(location.folder) == run["recipe"].get("model"),
            f"{config.folder} was not fine-tuned from {config.base}.",
        )
        card_facts["start"] = str(location)
    if config.scratch:
        card_facts["comparison"] = _scratch_comparison(run, result, config.scratch)
    return Release(model_repositories(publisher, config.folder, config.repo, **card_facts))


def model_repositories(publisher: Publisher, folder: Path, repo: str, **card_facts: Any) -> list[RepositoryContents]:
    """Prepare a model's repository. For an adapter whose base is not published, the base's repository comes first.

    `card_facts` are extra fields for the card's `Context`.
    """
    run, result = read_run(folder) or {}, read_result(folder) or {}
    remote = publisher.remote(repo, "model")
    context = card_context(run["recipe"], run.get("inputs", {}))
    context = context._replace(repo=repo, licence=publisher.licence(remote), **card_facts)
    folders = folders_by_branch(folder)
    bases: list[RepositoryContents] = []
    if (folder / ADAPTER_LINK).is_file():
        bases, base = _adapter_base(publisher, folders, repo, context.start)
        has_own_base = (folder / BASE).is_dir()
        context = context._replace(base=base, start=context.start or (None if has_own_base else base))
        branches = {}
        for branch, path in folders.items():
            # A base that was trained along with the adapter differs at each step, so it has the same branches.
            step_base = f"{HubModel.parse(base).path}@{branch}" if has_own_base and branch != "main" else base
            branches[branch] = adapter_files(path, step_base)
    else:
        branches = {branch: model_files(path) for branch, path in folders.items()}

    branches["main"] |= loss_plot(folder)
    branches["main"] |= run_files(folder, list(branches["main"]))
    context = context._replace(revisions=list(branches)[1:], curve=CURVE in branches["main"])
    contents = model_contents(publisher, remote, model_card(run["recipe"], result, context), branches)
    return [*bases, replace(contents, text_revealed=text_revealed(run["recipe"]))]


def folders_by_branch(folder: Path) -> dict[str, Path]:
    return {"main": folder, **{path.name: path for path in kept_steps(folder).values()}}


def run_files(folder: Path, beside: list[str]) -> Files:
    """Return a run's metrics log, settings and result. `beside` names the files that are published with them."""
    files = _required_files(folder, METRICS)
    return files | {
        RUN: public_run_json(read_run(folder) or {}, [*beside, *files]),
        RESULT: as_json(read_result(folder)),
    }


def loss_plot(folder: Path) -> Files:
    """Draw a run's loss curve, if it has more than one point."""
    curve = loss_curve(folder)
    if len(curve.steps) < 2:
        return {}
    entropy = (read_result(folder) or {})["metrics"].get("validation", {}).get("unigram_entropy")
    title = "Validation loss" if curve.is_validation else "Training loss"
    return {CURVE: draw([loss_panel(title, [curve], entropy, "Loss")]).encode()}


def text_revealed(recipe: Json) -> list[str]:
    """List what a model reveals of natural text: its tokenizer lists words, and its weights can memorise passages."""
    if corpus := recipe.get("corpus"):
        trained = recipe["training"]["steps"] > 0
        revealed = {
            "vocabulary": corpus["reference"] or recipe.get("reads_text"),
            "weights trained on word pairs": trained and rows_show_word_pairs(corpus),
            "weights trained on the text": trained and "text" in corpus,
        }
        return [what for what, is_revealed in revealed.items() if is_revealed]
    return [] if issubclass(TASKS[recipe["task"]["name"]], Symbolic) else ["vocabulary", "weights trained on the text"]


def weights_tag(folder: Path) -> str:
    """Name the tag by which an adapter refers to its base's weights. A commit id is not known before the upload."""
    return f"weights-{model_digest(folder)}"


def _adapter_base(
    publisher: Publisher, folders: dict[str, Path], repo: str, start: str | None
) -> tuple[list[RepositoryContents], str]:
    """Return the repositories to publish for an adapter's base model, and the base's name on the Hub.

    The list is empty if the adapter was trained on an unchanged model that is already published.
    """
    folder = folders["main"]
    link = read_object(folder / ADAPTER_LINK)
    prepared = link.get("base") == BASE
    if not prepared and (published := start or link.get("hub")):
        return [], published
    base = find_adapter_base(str(folder), folder, link)
    name = f"{repo}-base"
    if read_run(base):
        [contents] = model_repositories(publisher, base, name)
    else:
        remote = publisher.remote(name, "model")
        steps = {branch: model_files(path / BASE) for branch, path in folders.items() if prepared}
        card = base_card(repo, prepared, publisher.licence(remote))
        contents = model_contents(publisher, remote, card, steps or {"main": model_files(base)})
    contents.tags.append(weights_tag(base))
    return [contents], f"{name}@{weights_tag(base)}"


def model_contents(publisher: Publisher, remote: Remote, card: str, branches: Branches) -> RepositoryContents:
    """Describe a repository of one or several models, and refuse to replace another model without `--overwrite`.

    The folders that `branches` does not write stay as they are.
    """
    files, revisions = branches["main"], {branch: each for branch, each in branches.items() if branch != "main"}
    folders = {PurePosixPath(path).parent for path in files}
    ours = [path for path in remote.files() if PurePosixPath(path).parent in folders]
    weights = [path for path in ours if PurePosixPath(path).name in WEIGHTS]
    same = {path for path in weights if path in files and remote.holds(path, files[path])}
    replaced = [path for path in weights if path not in same]
    where = f" in {PurePosixPath(replaced[0]).parent}" if replaced and "/" in replaced[0] else ""
    # An upload that was cut short may have sent the first few files of a model, and none of its weights.
    is_ours = same or all(path in files and remote.holds(path, files[path]) for path in remote.files())
    publisher.require_replaceable(remote, bool(is_ours and not replaced), f"another model{where}")
    removed = [path for path in ours if PurePosixPath(path).name in MANAGED_FILES and path not in files and replaced]
    stale = [branch for branch in remote.branches if STEP_BRANCH.fullmatch(branch) and branch not in revisions]
    return RepositoryContents(
        remote, card, files, removed, revisions=revisions, stale_branches=stale if replaced else ()
    )


def model_files(folder: Path) -> Files:
    """Return the files of a full model, with the local path removed from its `config.json`."""
    files = _required_files(folder, *MODEL_FILES)
    config = read_object(folder / "config.json")
    return {**files, "config.json": as_json({key: value for key, value in config.items() if key != "_name_or_path"})}


def adapter_files(folder: Path, base: str, base_is_inside: bool = False) -> Files:
    """Return the files of an adapter, rewritten to refer to its published base model.

    peft's config cannot name a subfolder. It gets the whole path, so that a loader fails and does not take the
    repository's root for the base.
    """
    files = _required_files(folder, *ADAPTER_FILES, *TOKENIZER_FILES)
    model, link = HubModel.parse(base), read_object(folder / ADAPTER_LINK)
    config = {**read_object(folder / ADAPTER_CONFIG), "base_model_name_or_path": model.path, "revision": model.revision}
    where = {"base": BASE} if base_is_inside else {"hub": base}
    return {
        **files,
        ADAPTER_CONFIG: as_json(config),
        ADAPTER_LINK: as_json({**where, "digest": link["digest"], "settings": link["settings"]}),
    }


def _required_files(folder: Path, *names: str) -> Files:
    for name in names:
        require((folder / name).is_file(), f"{folder / name} is missing, so the model cannot be published.")
    return {name: folder / name for name in names}


def _scratch_comparison(run: Json, result: Json, scratch: Path) -> Comparison:
    """Build the table that compares a fine-tuned model with the run that `--scratch` names."""
    scratch_run, scratch_result = read_run(scratch), read_result(scratch)
    require(
        scratch_run and scratch_result and scratch_run["recipe"].get("reinit") == "all",
        f"--scratch {scratch} is not a finished run with --reinit all.",
    )
    assert scratch_run and scratch_result
    require(
        scratch_run["recipe"]["task"] == run["recipe"]["task"],
        f"--scratch {scratch} was trained or scored on other rows.",
    )
    rows = [
        [split, metric, shown(value, metric), shown(scratch_result["metrics"][split][metric], metric)]
        for split, metrics in result["metrics"].items()
        for metric, value in metrics.items()
        if metric != "n"
    ]
    return Comparison(
        "One run of each, scored on the same rows. Scores are × 100, except for loss and perplexity.",
        ["Split", "Metric", "This model", "From scratch"],
        rows,
    )
