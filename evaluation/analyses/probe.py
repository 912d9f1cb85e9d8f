"""The probe of Chiang and Lee's section 8: whose prediction leans most on a passage's central token?"""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from prelingual.console import note, progress
from prelingual.datasets_scripts.corpora.opening import open_reference
from prelingual.datasets_scripts.readers.texts import read_passages
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tasks.encoding import choose_text_tokenizer
from prelingual.datasets_scripts.tokenization.special_tokens import POSITIONS
from prelingual.datasets_scripts.tokenization.tokenizer import encode_texts
from prelingual.errors import require, require_range
from prelingual.evaluation.config import ProbeConfig
from prelingual.evaluation.inference import at_targets
from prelingual.files import write_csv, write_text
from prelingual.model_cards.figures import draw, probe_panel
from prelingual.modeling.batches import Batch, Packed
from prelingual.modeling.loading import open_model
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import Runtime, choose_runtime
from prelingual.runs import Json, Outcome, Run

OFFSETS, HISTOGRAM = "offsets.csv", "histogram.svg"
NEAR = 3
PASSAGES_FOR_A_TOKENIZER = 100_000


def probe(config: ProbeConfig) -> Outcome:
    stored = open_model(config.model)
    model = stored.for_masked_tokens()
    trained = stored.trained_length
    longest = config.max_length or trained or min(POSITIONS, stored.max_length) - 2
    require_range("--max-length", longest, 2, stored.max_length - 2)
    if trained and longest > trained:
        note(
            f"Warning: {stored.name} was pre-trained on rows of up to {trained} tokens. With --max-length {longest} "
            "the probe reads positions past those, and what it finds there is noise."
        )
    reference = open_reference(config.reference)
    texts = islice(read_passages(config.data, config.column), PASSAGES_FOR_A_TOKENIZER)
    tokenizer = choose_text_tokenizer(stored.tokenizer, stored.config.vocab_size, reference, texts)
    shortest = min(config.min_length, longest)
    passages = list(islice(_long_enough(config, tokenizer, shortest), config.passages))
    require(passages, f"No passage has {shortest} tokens. Lower --min-length.")
    rows = Rows.from_lists([ids[:longest] for ids in passages])
    first, last, mask, unknown = (tokenizer.get_vocab()[token] for token in ("<s>", "</s>", "<mask>", "<unk>"))

    processes = Processes()
    runtime = choose_runtime(model, processes, longest + 2, "fp32", config.micro_batch)
    recipe = {"model": stored.digest, "passages": {"rows": len(rows), "digest": rows.digest}, "window": config.window}
    inputs = {**stored.describe(), "data": config.data and str(config.data)}
    run = Run(
        config.out, "probe", recipe, [OFFSETS, HISTOGRAM], details={"inputs": inputs, "runtime": runtime.describe()}
    )

    def finish(offsets: list[int]) -> Json:
        counts, reach = Counter(offsets), min(config.window, int(rows.lengths.max()) // 2)
        result: Json = {
            "n": len(rows),
            "near": float(np.mean(np.abs(offsets) <= NEAR)),
            "histogram": {str(offset): counts[offset] for offset in range(-reach, reach + 1)},
            "cut_rows": float(np.mean([len(ids) > longest for ids in passages])),
            "unknown_tokens": float(np.mean(rows.ids == unknown)),
        }
        write_csv(
            run.folder / OFFSETS,
            ("index", "tokens", "offset"),
            zip(range(len(rows)), rows.lengths, offsets, strict=True),
        )
        write_text(run.folder / HISTOGRAM, draw([probe_panel(f"{len(rows):,} passages", result["histogram"])]))
        return run.finish(result)

    with processes.claim(run, config.overwrite) as result:
        if result is None:
            offsets = []
            with progress("passage", len(rows), show=processes.is_main) as show:
                for ids in rows.wrap(first, last).to_lists():
                    rises = entropy_rises(model, ids, mask, config.window, processes, runtime)
                    offsets.append(max(rises, key=rises.__getitem__))
                    show(len(offsets), "")
            result = processes.on_main(lambda: finish(offsets))
    if processes.is_main:
        print(
            f"{run.folder}: in {result['near']:.1%} of {result['n']:,} passages, the token that leans most on the "
            f"centre lies within {NEAR} of it. The histogram is {run.folder / HISTOGRAM}."
        )
    return Outcome.of(run, result)


def entropy_rises(
    model: Any, ids: list[int], mask: int, window: int, processes: Processes, runtime: Runtime
) -> dict[int, float]:
    """Equation 1, by offset from the centre: how much the entropy at a masked token rises if the centre is masked too.

    `ids` has its two special tokens. All its masked copies are one batch, with the head on one place in each.
    """
    centre = 1 + (len(ids) - 2) // 2
    places = np.arange(max(1, centre - window), min(len(ids) - 1, centre + window + 1))
    places = places[places != centre]
    copies = np.tile(ids, (2, len(places), 1))
    copies[:, np.arange(len(places)), places] = mask
    copies[1, :, centre] = mask
    rows = Rows.of(copies.ravel(), np.full(2 * len(places), len(ids)))
    batch = Batch(rows, rows.offsets[:-1] + np.tile(places, 2), np.zeros(len(rows), int))
    forward = runtime.wrap(model.eval())

    def entropy(packed: Packed) -> Tensor:
        return torch.special.entr(forward.outputs(packed).softmax(-1)).sum(-1)

    alone, with_centre = at_targets(entropy, batch.split(runtime.micro_batch), processes).reshape(2, -1)
    return dict(zip((places - centre).tolist(), (with_centre - alone).tolist(), strict=True))


def _long_enough(config: ProbeConfig, tokenizer: Tokenizer, shortest: int) -> Iterator[list[int]]:
    passages = read_passages(config.data, config.column)
    while batch := list(islice(passages, 1000)):
        yield from (ids for ids in encode_texts(tokenizer, batch).to_lists() if len(ids) >= shortest)
