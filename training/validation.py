"""Did pre-training learn the rule, or only how often each token occurs?"""

from typing import Any

import numpy as np

from prelingual.datasets_scripts.corpus import Corpus
from prelingual.datasets_scripts.rows import Rows
from prelingual.evaluation.language import token_losses
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import Runtime
from prelingual.runs import Json

SCORED_ROWS = 1000


def validate(model: Any, corpus: Corpus, processes: Processes, runtime: Runtime) -> Json:
    """Where a target is left visible, copying it beats the uni-gram entropy with no rule learned.

    So the figures to compare are `masked_loss` and `unigram_entropy`, both at the hidden tokens alone.
    """
    rows = Rows.join(corpus.blocks("validation"))
    batch, losses, hidden = token_losses(model, rows.slice(0, SCORED_ROWS), corpus.vocab_size, processes, runtime)
    shares = np.bincount(rows.ids) / len(rows.ids)
    return {
        "loss": float(losses.mean()),
        "masked_loss": float(losses[hidden].mean()),
        "unigram_entropy": float(-np.log(shares[batch.labels[hidden]]).mean()),
        "n": len(batch),
    }
