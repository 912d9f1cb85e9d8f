"""Publishing a trained model: its weights, its earlier steps as branches, and an adapter's base model if needed."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from prelingual.datasets_scripts.card_facts import rows_show_word_pairs
from prelingual.datasets_scripts.readers.hub import split_revision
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
from prelingual.publishing.contents import (
    Files,
    Publisher,
    Release,
    RepositoryContents,
    as_json,
    has_hash,
    public_run_json,
)
from prelingual.publishing.remote import Remote
from prelingual.runs import KEPT, METRICS, RESULT, RUN, Json, loss_curve, read_result, read_run
from prelingual.training.model_card import card_context, model_card

STEP_BRANCH = re.compile(r"step-\d+")


def model_release(publisher: Publisher) -> Release:
    """Prepare the release of a folder that `pretrain` or `finetune` wrote."""
    config = publisher.config
    card_facts: Json = {}
    run, result = read_run(config.folder) or {}, read_result(config.folder) or {}
    if config.base:
        location = locate(config.base)
        require(location.repo, f"--base {config.base} is a folder. It takes the published model, as ORG/NAME.")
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
    kept = sorted(
        (path for path in folder.glob(f"{KEPT}/*") if STEP_BRANCH.fullmatch(path.name)),
        key=lambda path: int(path.name.removeprefix("step-")),
    )
    folders = {"main": folder, **{path.name: path for path in kept}}
    bases: list[RepositoryContents] = []
    if (folder / ADAPTER_LINK).is_file():
        bases, base = _adapter_base(publisher, folders, repo, context.start)
        has_own_base = (folder / BASE).is_dir()
        context = context._replace(base=base, start=context.start or (None if has_own_base else base))
        branches = {}
        for branch, path in folders.items():
            # A base that was trained along with the adapter differs at each step, so it has the same branches.
            step_base = f"{split_revision(base)[0]}@{branch}" if has_own_base and branch != "main" else base
            branches[branch] = _adapter_files(path, step_base)
    else:
        branches = {branch: _model_files(path) for branch, path in folders.items()}

    files = branches.pop("main") | _required_files(folder, METRICS)
    curve = loss_curve(folder)
    if len(curve.steps) > 1:
        entropy = result["metrics"].get("validation", {}).get("unigram_entropy")
        title = "Validation loss" if curve.is_validation else "Training loss"
        files[CURVE] = draw([loss_panel(title, [curve], entropy, "Loss")]).encode()
    files |= {RUN: public_run_json(run, list(files)), RESULT: as_json(result)}
    card = model_card(run["recipe"], result, context._replace(revisions=list(branches), curve=CURVE in files))
    contents = _model_contents(publisher, remote, card, files, branches)
    return [*bases, replace(contents, text_revealed=_text_revealed(run["recipe"]))]


def _text_revealed(recipe: Json) -> list[str]:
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
        steps = {branch: _model_files(path / BASE) for branch, path in folders.items() if prepared and branch != "main"}
        contents = _model_contents(
            publisher, remote, base_card(repo, prepared, publisher.licence(remote)), _model_files(base), steps
        )
    contents.tags.append(weights_tag(base))
    return [contents], f"{name}@{weights_tag(base)}"


def _model_contents(
    publisher: Publisher, remote: Remote, card: str, files: Files, revisions: dict[str, Files]
) -> RepositoryContents:
    weights = ADAPTER if ADAPTER in files else "model.safetensors"
    publisher.require_replaceable(remote, has_hash(files[weights], remote.files().get(weights)), "another model")
    managed = (*MODEL_FILES, *ADAPTER_FILES, METRICS, CURVE, RUN, RESULT)
    stale = [branch for branch in remote.branches if STEP_BRANCH.fullmatch(branch) and branch not in revisions]
    removed = [name for name in remote.files() if name in managed and name not in files]
    return RepositoryContents(
        remote, card, files, removed, revisions=revisions, stale_branches=stale if publisher.config.overwrite else ()
    )


def _model_files(folder: Path) -> Files:
    """Return the files of a full model, with the local path removed from its `config.json`."""
    files = _required_files(folder, *MODEL_FILES)
    config = read_object(folder / "config.json")
    return {**files, "config.json": as_json({key: value for key, value in config.items() if key != "_name_or_path"})}


def _adapter_files(folder: Path, base: str) -> Files:
    """Return the files of an adapter, rewritten to refer to its published base model."""
    files = _required_files(folder, *ADAPTER_FILES, *TOKENIZER_FILES)
    repo, revision = split_revision(base)
    link = read_object(folder / ADAPTER_LINK)
    config = {**read_object(folder / ADAPTER_CONFIG), "base_model_name_or_path": repo, "revision": revision}
    return {
        **files,
        ADAPTER_CONFIG: as_json(config),
        ADAPTER_LINK: as_json({"hub": base, "digest": link["digest"], "settings": link["settings"]}),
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
