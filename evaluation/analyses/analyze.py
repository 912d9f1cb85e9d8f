"""The `analyze` command: which attention heads a model has, when they appeared, and how it resembles another model."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from prelingual.console import progress
from prelingual.datasets_scripts.corpora.opening import open_reference
from prelingual.datasets_scripts.readers.texts import read_passages
from prelingual.datasets_scripts.tasks.encoding import choose_text_tokenizer
from prelingual.datasets_scripts.tokenization.special_tokens import POSITIONS
from prelingual.datasets_scripts.tokenization.tokenizer import has_ranked_ids, tokenizer_digest
from prelingual.digests import digest
from prelingual.errors import require
from prelingual.evaluation.analyses.head_scores import SCORED_BATCHES, repeated_rows, score_heads
from prelingual.evaluation.analyses.probe import PASSAGES_FOR_A_TOKENIZER
from prelingual.evaluation.analyses.similarity import Reading, aligned_passages, compare_layers
from prelingual.evaluation.config import AnalyzeConfig
from prelingual.files import write_csv, write_text
from prelingual.model_cards.analysis_plots import (
    HEAD_KINDS,
    cka_panel,
    head_panels,
    heads_over_time_panel,
    strongest_head,
)
from prelingual.model_cards.figures import draw, loss_panel
from prelingual.modeling.loading import StoredModel, open_model
from prelingual.modeling.processes import Processes
from prelingual.runs import Json, Outcome, Run, kept_steps, loss_curve, read_result


def analyze(config: AnalyzeConfig) -> Outcome:
    """Score a model's heads, at each kept step too, compare it with `--against`, and save tables and pictures."""
    processes = Processes()
    return processes.on_main(lambda: _analyze(config, processes.device))  # it is too little work to share out


def _analyze(config: AnalyzeConfig, device: torch.device) -> Outcome:
    stored = open_model(config.model)
    other = open_model(config.against) if config.against else None
    kept = {step: open_model(str(folder)) for step, folder in kept_steps(stored.folder).items()}
    rows = list(islice(repeated_rows([stored], config.seed), SCORED_BATCHES))

    recipe: Json = {"model": stored.digest, "seed": config.seed, "kept": [model.digest for model in kept.values()]}
    names = ["heads", *(["steps"] if kept else [])]
    if other:
        batches, read = _compared_batches(config, [stored, other])
        recipe |= {"against": other.digest, "tokens": config.tokens, "read": read}
        names.append("cka")
    inputs = {**stored.describe(), "against": config.against, "data": str(config.data) if config.data else None}
    files = [f"{name}.{kind}" for name in names for kind in ("csv", "svg")]
    run = Run(config.out, "analyze", recipe, files, details={"inputs": inputs})
    run.check(config.overwrite)

    def load(model: StoredModel) -> Any:
        return model.load_encoder().to(device)

    # Measure before claiming the folder, so that a model which cannot be scored leaves nothing behind.
    result = None if config.overwrite else read_result(run.folder)
    if result is None:
        encoder = load(stored)
        result = {"heads": score_heads(encoder, stored.name, rows)}
        if other:
            cka = compare_layers([encoder, load(other)], batches, config.tokens)
            require(cka.tokens > 1, "The passages have no tokens on which to compare the models.")
            result |= {"cka": cka.result(), "compared_tokens": cka.tokens}
        by_step = {}
        with progress("kept step", len(kept), show=bool(kept)) as show:
            for step, model in kept.items():
                by_step[step] = score_heads(load(model), model.name, rows)
                show(len(by_step), "")
        if by_step:
            highest = {kind: [float(np.max(heads[kind])) for heads in by_step.values()] for kind in HEAD_KINDS}
            result["steps"] = {"step": list(by_step), **highest}
        with run.claim(config.overwrite):
            _write_files(run.folder, result, by_step, stored.folder)
            run.finish(result)
    print(_summary(run.folder, result, names))
    return Outcome.of(run, result)


def _compared_batches(config: AnalyzeConfig, models: list[StoredModel]) -> tuple[Iterator[list[Reading]], Json]:
    """Return the batches on which two models are compared, and what identifies them in the recipe."""
    ranked = [has_ranked_ids(model.tokenizer) for model in models]
    share_ids = all(ranked) or tokenizer_digest(models[0].tokenizer) == tokenizer_digest(models[1].tokenizer)
    if share_ids and not (config.data or config.column or config.reference):
        readings = (
            Reading(list(ids), [torch.arange(start, start + 2 * span)] * len(ids))
            for ids, start, span in repeated_rows(models, config.seed)
        )
        return ([reading, reading] for reading in readings), {}

    reference = open_reference(config.reference)
    require(any(ranked) or not reference, "Both models have their own tokenizers. Leave --reference out.")
    passages = list(islice(read_passages(config.data, config.column), PASSAGES_FOR_A_TOKENIZER))
    require(passages, f"{config.data} holds no text.")
    tokenizers = []
    for model, is_ranked in zip(models, ranked, strict=True):
        require(not model.symbols, f"{model.name} reads only the symbols of {model.symbols}, and no text.")
        vocab_size = model.config.vocab_size
        tokenizers.append(
            choose_text_tokenizer(model.tokenizer, vocab_size, reference if is_ranked else None, passages)
        )
    lengths = [min((model.trained_length or POSITIONS) + 2, model.max_length) for model in models]
    identity = {"text": digest(passages), "tokenizers": list(map(tokenizer_digest, tokenizers))}
    return aligned_passages(passages, tokenizers, lengths), identity


def _write_files(folder: Path, result: Json, by_step: dict[int, Json], model_folder: Path) -> None:
    columns = ("layer", "head", *HEAD_KINDS)
    write_csv(folder / "heads.csv", columns, _head_lines(result["heads"]))
    write_text(folder / "heads.svg", draw(head_panels(result["heads"])))
    if by_step:
        lines = ([step, *line] for step, heads in by_step.items() for line in _head_lines(heads))
        write_csv(folder / "steps.csv", ("step", *columns), lines)
        loss = loss_panel("Loss", [loss_curve(model_folder)], None)
        write_text(folder / "steps.svg", draw([heads_over_time_panel("The strongest heads", [result["steps"]]), loss]))
    if "cka" in result:
        cells = ([layer, other, cka] for layer, row in enumerate(result["cka"]) for other, cka in enumerate(row))
        write_csv(folder / "cka.csv", ("layer", "other_layer", "cka"), cells)
        write_text(folder / "cka.svg", draw([cka_panel("Linear CKA", result["cka"], "--against")], inches=(4.4, 3.6)))


def _head_lines(heads: Json) -> Iterator[list[float]]:
    for layer, head in np.ndindex(np.shape(heads["induction"])):
        yield [layer, head, *(heads[kind][layer][head] for kind in HEAD_KINDS)]


def _summary(folder: Path, result: Json, names: list[str]) -> str:
    strongest = [
        "{} {} ({:.2f})".format(title.lower(), *strongest_head(result["heads"][kind]))
        for kind, title in HEAD_KINDS.items()
    ]
    lines = [f"{folder}: the strongest heads, as LAYER.HEAD, are {', '.join(strongest)}."]
    if "cka" in result:
        cka = result["cka"]
        lines.append(
            f"On {result['compared_tokens']:,} tokens, the CKA is {cka[0][0]:.2f} between the embeddings and "
            f"{cka[-1][-1]:.2f} between the last layers."
        )
    return "\n".join([*lines, f"See {', '.join(f'{name}.csv' for name in names)}, and the .svg beside each."])
