"""Did pre-training learn the rule, or only how often each token occurs?"""

from typing import Any

import numpy as np

from prelingual.datasets_scripts.corpus import Corpus
from prelingual.datasets_scripts.layout import MASK
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.seeds import stream
from prelingual.evaluation.predict import at_targets
from prelingual.modeling.processes import Processes
from prelingual.modeling.roberta import Roberta
from prelingual.modeling.runtime import Runtime
from prelingual.runs import Json
from prelingual.training.objectives import mask

SCORED_ROWS = 1000


def validate(model: Any, corpus: Corpus, processes: Processes, runtime: Runtime) -> Json:
    """Where a target is left visible, copying it beats the uni-gram entropy with no rule learned.

    So the figures to compare are `masked_loss` and `unigram_entropy`, both at the `<mask>` tokens alone.
    """
    rows = Rows.join(corpus.blocks("validation"))
    batch = mask(rows.slice(0, SCORED_ROWS), corpus.vocab_size, stream(0, "validation masks"))
    forward = Roberta(model.eval(), runtime.precision == "bf16")
    losses = at_targets(forward.losses, batch.split(runtime.micro_batch), processes)
    hidden = batch.rows.ids[batch.targets] == MASK
    shares = np.bincount(rows.ids) / len(rows.ids)
    return {
        "loss": float(losses.mean()),
        "masked_loss": float(losses[hidden].mean()),
        "unigram_entropy": float(-np.log(shares[batch.labels[hidden]]).mean()),
        "n": len(batch),
    }
