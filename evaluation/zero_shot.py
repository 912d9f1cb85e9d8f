"""`evaluate` on a diagnostic: score a language model's grammar or retrieval, with no fine-tuning."""

from pathlib import Path
from statistics import fmean

import numpy as np

from prelingual.console import print_table
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tasks.diagnostics import Diagnostic, MinimalPairs, Pair
from prelingual.datasets_scripts.tasks.examples import Examples
from prelingual.datasets_scripts.tokenization.tokenizer import encode_texts, reads_text, tokenizer_digest
from prelingual.errors import Diverged, require
from prelingual.evaluation.config import EvaluateConfig
from prelingual.evaluation.metrics import measure
from prelingual.evaluation.predictions import describe_task, predictions_file, write_predictions
from prelingual.evaluation.sentence_scores import causal_scores, masked_scores
from prelingual.files import write_csv
from prelingual.model_cards.markdown import points
from prelingual.modeling.loading import StoredModel
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import choose_runtime, onednn_inference
from prelingual.runs import Json, Outcome, Run

PAIRS_FILE = "pairs.csv"


def diagnose(config: EvaluateConfig, task: Diagnostic, stored: StoredModel) -> Outcome:
    """Score a language model on a diagnostic, and save the scores as a run."""
    _check(config, task, stored)
    examples = task.load(config.split or "test")
    # Each text is encoded by itself, so that a passage's lists are spans of whole tokens.
    texts = encode_texts(stored.tokenizer, list(examples.all_texts()))
    parts_per_row = len(examples.texts[0])
    sentences = texts if isinstance(task, MinimalPairs) else Rows(texts.ids, texts.offsets[::parts_per_row])
    longest = int(sentences.lengths.max()) + 2
    require(longest <= stored.max_length, f"{task.name} has a row of {longest:,} tokens, too long for {stored.name}.")

    model, processes = stored.load_for_scoring(language=True).eval(), Processes()
    runtime = choose_runtime(model, processes, longest, "fp32")
    recipe = {
        "model": stored.digest,
        "tokenizer": tokenizer_digest(stored.tokenizer),
        "task": describe_task(task, {"test": examples}),
    }
    inputs = {**stored.describe(), "data": str(config.data) if config.data else None}
    files = [predictions_file("test"), *([PAIRS_FILE] if isinstance(task, MinimalPairs) else [])]
    run = Run(config.out, "evaluate", recipe, files, details={"inputs": inputs, "runtime": runtime.describe()})

    def score() -> Json:
        tokens = list(map(tuple, sentences.to_lists()))
        first, last, mask = (stored.special_id(role) for role in ("start", "end", "mask"))
        with onednn_inference(processes.device):
            if stored.description.objective.causal:
                by_sentence = causal_scores(model, tokens, *(first or last))
            else:
                by_sentence = masked_scores(model, tokens, first, last, *mask)
        totals = np.diff(np.append(0, np.concatenate(by_sentence).cumsum())[texts.offsets]).reshape(-1, parts_per_row)
        if not np.isfinite(totals).all():
            raise Diverged("The model's outputs are not finite, so no result was saved.")
        if isinstance(task, MinimalPairs):  # summed one by one, so that equal sentences tie exactly
            good, bad = np.reshape([scores.sum() for scores in by_sentence], (-1, 2)).T
            predictions, details = examples.labels * (good > bad), _by_paradigm(run.folder, task.pairs, good, bad)
        else:
            predictions, details = 1 - totals[:, 3] / totals[:, 1], {}
        return run.finish(_result(run.folder, task, examples, predictions, _unknown_share(stored, texts)) | details)

    with processes.claim(run, config.overwrite) as result:
        result = result or processes.on_main(score)
    if processes.is_main:
        _print(run.folder, task, result)
    return Outcome.of(run, result)


def _check(config: EvaluateConfig, task: Diagnostic, stored: StoredModel) -> None:
    model = stored.description
    require(not (config.max_length or config.micro_batch), f"{task.name} takes neither --max-length nor --micro-batch.")
    require(
        model.can_pretrain and not stored.has_head,
        f"{task.name} scores a causal or masked language model, and {stored.name} is not one.",
    )
    require(
        reads_text(stored.tokenizer) and not stored.symbols,
        f"{stored.name} reads only integers or symbols, and {task.name} is English. Fine-tune it on lm first.",
    )
    require(
        model.objective.causal or isinstance(task, MinimalPairs),
        f"{task.name} needs a causal model. A masked one sees both lists at once.",
    )
    needed = (
        stored.special_id("start") or stored.special_id("end") if model.objective.causal else stored.special_id("mask")
    )
    require(needed, f"The tokenizer of {stored.name} has no {'start' if model.objective.causal else 'mask'} token.")


def _by_paradigm(folder: Path, pairs: list[Pair], good: np.ndarray, bad: np.ndarray) -> Json:
    """Write each pair's two scores, and return the accuracy of each paradigm and of each phenomenon."""
    lines = ((pair.phenomenon, pair.paradigm, *scores) for pair, *scores in zip(pairs, good, bad, strict=True))
    write_csv(folder / PAIRS_FILE, ("phenomenon", "paradigm", "good", "bad"), lines)

    def means(groups: list[str], values: list[float]) -> dict[str, float]:
        grouped: dict[str, list[float]] = {}
        for group, value in zip(groups, values, strict=True):
            grouped.setdefault(group, []).append(value)
        return {group: fmean(grouped[group]) for group in sorted(grouped)}

    paradigms = means([pair.paradigm for pair in pairs], (good > bad).tolist())
    phenomenon_of = {pair.paradigm: pair.phenomenon for pair in pairs}
    return {
        "paradigms": paradigms,
        "phenomena": means([phenomenon_of[name] for name in paradigms], [*paradigms.values()]),
    }


def _unknown_share(stored: StoredModel, texts: Rows) -> float:
    return float(np.isin(texts.ids, stored.special_id("unknown")).mean())


def _result(folder: Path, task: Diagnostic, examples: Examples, predictions: np.ndarray, unknown: float) -> Json:
    write_predictions(folder / predictions_file("test"), task, examples, predictions)
    scores = {name: measure(task.scorers[name], examples.labels, predictions) for name in task.metrics}
    return {
        "metrics": {"test": {**scores, "n": len(examples)}},
        "encoding": {"test": {"rows": len(examples), "cut_rows": 0.0, "unknown_tokens": unknown}},
    }


def _print(folder: Path, task: Diagnostic, result: Json) -> None:
    if "phenomena" in result:
        print_table(["Phenomenon", "Accuracy"], [[name, points(score)] for name, score in result["phenomena"].items()])
    scores, unknown = result["metrics"]["test"], result["encoding"]["test"]["unknown_tokens"]
    part = f" of its {task.rows['test']:,}" if scores["n"] < task.rows["test"] else ""
    print(
        f"{folder}: {task.metrics[0]} {points(scores[task.metrics[0]])} on {task.name}, from {scores['n']:,}{part} "
        f"rows ({unknown:.1%} of tokens unknown)."
    )
