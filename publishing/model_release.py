"""A trained model as packages for the Hub: itself, its kept steps, and an adapter's base if that is not there yet."""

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
from prelingual.files import read_json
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
    base_of,
    locate,
    model_digest,
)
from prelingual.publishing.contents import Files, Publisher, Release, RepositoryContents, as_json, public_record
from prelingual.publishing.remote import Remote
from prelingual.publishing.upload import has_hash
from prelingual.runs import KEPT, METRICS, RESULT, RUN, Json, loss_curve, read_result, read_run
from prelingual.training.model_card import model_card, own_context

STEP = re.compile(r"step-\d+")


def model_release(desk: Publisher) -> Release:
    config, known = desk.config, Json()
    run, result = read_run(config.folder) or {}, read_result(config.folder) or {}
    if config.base:
        location = locate(config.base)
        require(location.repo, f"--base {config.base} is a folder. It takes the published model, as ORG/NAME.")
        require(
            model_digest(location.folder) == run["recipe"].get("model"),
            f"{config.folder} was not fine-tuned from {config.base}.",
        )
        known["start"] = str(location)
    if config.scratch:
        known["comparison"] = _against(run, result, config.scratch)
    return Release(model_packages(desk, config.folder, config.repo, **known))


def model_packages(desk: Publisher, folder: Path, repo: str, **known: Any) -> list[RepositoryContents]:
    """`known` is what the caller adds to the card's `Context`. The model's own package is the last."""
    run, result, remote = read_run(folder) or {}, read_result(folder) or {}, desk.look(repo, "model")
    context = own_context(run["recipe"], run.get("inputs", {}))
    context = context._replace(repo=repo, licence=desk.licence(remote), **known)
    kept = sorted(
        (path for path in folder.glob(f"{KEPT}/*") if STEP.fullmatch(path.name)), key=lambda path: int(path.name[5:])
    )
    folders, bases = {"main": folder, **{path.name: path for path in kept}}, list[RepositoryContents]()
    if (folder / ADAPTER_LINK).is_file():
        bases, base = _bases(desk, folders, repo, context.start)
        own_bases = (folder / BASE).is_dir()
        context = context._replace(base=base, start=context.start or (None if own_bases else base))
        branches = {
            branch: _adapter(path, f"{split_revision(base)[0]}@{branch}" if own_bases and branch != "main" else base)
            for branch, path in folders.items()
        }
    else:
        branches = {branch: _whole(path) for branch, path in folders.items()}

    files = branches.pop("main") | _present(folder, METRICS)
    steps, losses = loss_curve(folder)
    if len(steps) > 1:
        entropy = result["metrics"].get("validation", {}).get("unigram_entropy")
        files[CURVE] = draw([loss_panel("Training loss", [(steps, losses)], entropy, "Loss")]).encode()
    files |= {RUN: public_record(run, list(files)), RESULT: as_json(result)}
    card = model_card(run["recipe"], result, context._replace(revisions=list(branches), curve=CURVE in files))
    package = _package(desk, remote, card, files, branches)
    return [*bases, replace(package, text_revealed=_text_revealed(run["recipe"]))]


def _text_revealed(recipe: Json) -> list[str]:
    """A tokenizer lists a text's words, and weights can memorise what they were trained on."""
    if corpus := recipe.get("corpus"):
        trained = recipe["training"]["steps"] > 0
        shown = {
            "vocabulary": corpus["reference"] or recipe.get("reads_text"),
            "weights trained on word pairs": trained and rows_show_word_pairs(corpus),
            "weights trained on the text": trained and "text" in corpus,
        }
        return [what for what, is_shown in shown.items() if is_shown]
    return [] if issubclass(TASKS[recipe["task"]["name"]], Symbolic) else ["vocabulary", "weights trained on the text"]


def weights_tag(folder: Path) -> str:
    """What an adapter points to. A commit would do, but is not known before the upload."""
    return f"weights-{model_digest(folder)}"


def _bases(
    desk: Publisher, folders: dict[str, Path], repo: str, start: str | None
) -> tuple[list[RepositoryContents], str]:
    folder = folders["main"]
    link = read_json(folder / ADAPTER_LINK)
    prepared = link.get("base") == BASE
    if not prepared and (published := start or link.get("hub")):
        return [], published
    base, name = base_of(str(folder), folder, link), f"{repo}-base"
    if read_run(base):
        [package] = model_packages(desk, base, name)
    else:
        remote = desk.look(name, "model")
        steps = {branch: _whole(path / BASE) for branch, path in folders.items() if prepared and branch != "main"}
        package = _package(desk, remote, base_card(repo, prepared, desk.licence(remote)), _whole(base), steps)
    package.tags.append(weights_tag(base))
    return [package], f"{name}@{weights_tag(base)}"


def _package(
    desk: Publisher, remote: Remote, card: str, files: Files, revisions: dict[str, Files]
) -> RepositoryContents:
    weights = ADAPTER if ADAPTER in files else "model.safetensors"
    desk.require_replaceable(remote, has_hash(files[weights], remote.files().get(weights)), "another model")
    ours = (*MODEL_FILES, *ADAPTER_FILES, METRICS, CURVE, RUN, RESULT)
    stale = [branch for branch in remote.branches if STEP.fullmatch(branch) and branch not in revisions]
    removed = [name for name in remote.files() if name in ours and name not in files]
    return RepositoryContents(
        remote, card, files, removed, revisions=revisions, dropped=stale if desk.config.overwrite else ()
    )


def _whole(folder: Path) -> Files:
    files = _present(folder, *MODEL_FILES)
    config = read_json(folder / "config.json")
    return {**files, "config.json": as_json({key: value for key, value in config.items() if key != "_name_or_path"})}


def _adapter(folder: Path, base: str) -> Files:
    files, (repo, revision) = _present(folder, *ADAPTER_FILES, *TOKENIZER_FILES), split_revision(base)
    link = read_json(folder / ADAPTER_LINK)
    config = {**read_json(folder / ADAPTER_CONFIG), "base_model_name_or_path": repo, "revision": revision}
    return {
        **files,
        ADAPTER_CONFIG: as_json(config),
        ADAPTER_LINK: as_json({"hub": base, "digest": link["digest"], "settings": link["settings"]}),
    }


def _present(folder: Path, *names: str) -> Files:
    for name in names:
        require((folder / name).is_file(), f"{folder / name} is missing, so the model cannot be published whole.")
    return {name: folder / name for name in names}


def _against(run: Json, result: Json, scratch: Path) -> Comparison:
    other, scores = read_run(scratch), read_result(scratch)
    require(
        other and scores and other["recipe"].get("reinit") == "all",
        f"--scratch {scratch} is no finished run with --reinit all.",
    )
    assert other and scores
    require(
        other["recipe"]["task"] == run["recipe"]["task"], f"--scratch {scratch} was trained or scored on other rows."
    )
    rows = [
        [split, metric, shown(value, metric), shown(scores["metrics"][split][metric], metric)]
        for split, metrics in result["metrics"].items()
        for metric, value in metrics.items()
        if metric != "n"
    ]
    return Comparison(
        "Scores (× 100, but for a loss or perplexity) on the same rows, of one run each.",
        ["Split", "Metric", "This model", "From scratch"],
        rows,
    )
