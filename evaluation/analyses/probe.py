"""The `probe` command, from section 8 of Chiang and Lee (2022).

In each passage, it finds the token whose prediction depends most on the central token. The histogram of those tokens'
offsets from the centre shows over what distances the model uses context.
"""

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
from prelingual.evaluation.config import NEAR, ProbeConfig
from prelingual.evaluation.inference import at_targets
from prelingual.files import write_csv, write_text
from prelingual.model_cards.figures import draw, probe_panel
from prelingual.modeling.batches import Batch, Packed
from prelingual.modeling.loading import open_model
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import Runtime, choose_runtime
from prelingual.runs import Json, Outcome, Run

OFFSETS_FILE, HISTOGRAM_FILE = "offsets.csv", "histogram.svg"
PASSAGES_FOR_A_TOKENIZER = 100_000


def probe(config: ProbeConfig) -> Outcome:
    """Run the probe on a masked language model, and save each passage's offset and their histogram as a run."""
    stored = open_model(config.model)
    model = stored.load_masked_lm()
    trained_length = stored.trained_length
    longest = config.max_length or trained_length or min(POSITIONS, stored.max_length) - 2
    require_range("--max-length", longest, 2, stored.max_length - 2)
    if trained_length and longest > trained_length:
        note(
            f"Warning: {stored.name} was pre-trained on rows of up to {trained_length} tokens. "
            f"With --max-length {longest} the probe uses later positions, and its results there are noise."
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
    inputs = {**stored.describe(), "data": str(config.data) if config.data else None}
    run = Run(
        config.out,
        "probe",
        recipe,
        [OFFSETS_FILE, HISTOGRAM_FILE],
        details={"inputs": inputs, "runtime": runtime.describe()},
    )

    def finish(offsets: list[int]) -> Json:
        counts = Counter(offsets)
        reach = min(config.window, int(rows.lengths.max()) // 2)
        result: Json = {
            "n": len(rows),
            "near": float(np.mean(np.abs(offsets) <= NEAR)),
            "histogram": {str(offset): counts[offset] for offset in range(-reach, reach + 1)},
            "cut_rows": float(np.mean([len(ids) > longest for ids in passages])),
            "unknown_tokens": float(np.mean(rows.ids == unknown)),
        }
        write_csv(
            run.folder / OFFSETS_FILE,
            ("index", "tokens", "offset"),
            zip(range(len(rows)), rows.lengths, offsets, strict=True),
        )
        write_text(run.folder / HISTOGRAM_FILE, draw([probe_panel(f"{len(rows):,} passages", result["histogram"])]))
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
            f"{run.folder}: in {result['near']:.1%} of {result['n']:,} passages, the token that depends most on "
            f"the centre lies within {NEAR} of it. The histogram is {run.folder / HISTOGRAM_FILE}."
        )
    return Outcome.of(run, result)


def entropy_rises(
    model: Any, ids: list[int], mask: int, window: int, processes: Processes, runtime: Runtime
) -> dict[int, float]:
    """Measure how much the entropy at each masked token rises when the central token is masked too.

    This is the paper's equation 1, and the result is keyed by offset from the centre. `ids` includes the two special
    tokens. All the masked copies of the passage form one batch, with one target position in each copy.
    """
    centre = 1 + (len(ids) - 2) // 2
    positions = np.arange(max(1, centre - window), min(len(ids) - 1, centre + window + 1))
    positions = positions[positions != centre]
    copies = np.tile(ids, (2, len(positions), 1))
    copies[:, np.arange(len(positions)), positions] = mask
    copies[1, :, centre] = mask
    rows = Rows.of(copies.ravel(), np.full(2 * len(positions), len(ids)))
    batch = Batch(rows, rows.offsets[:-1] + np.tile(positions, 2), np.zeros(len(rows), int))
    forward = runtime.wrap(model.eval())

    def entropy(packed: Packed) -> Tensor:
        return torch.special.entr(forward.outputs(packed).softmax(-1)).sum(-1)

    alone, with_centre = at_targets(entropy, batch.split(runtime.micro_batch), processes).reshape(2, -1)
    return dict(zip((positions - centre).tolist(), (with_centre - alone).tolist(), strict=True))


def _long_enough(config: ProbeConfig, tokenizer: Tokenizer, shortest: int) -> Iterator[list[int]]:
    """Yield the token ids of each passage that has at least `shortest` tokens."""
    passages = read_passages(config.data, config.column)
    while batch := list(islice(passages, 1000)):
        yield from (ids for ids in encode_texts(tokenizer, batch).to_lists() if len(ids) >= shortest)
