"""The challenge sets of Chiang and Lee's Table 2. They test another task's models, with no further training."""

import ast
import re
from typing import Any

import numpy as np

from prelingual.datasets_scripts.tasks.base import ChallengeSet
from prelingual.datasets_scripts.tasks.examples import Examples
from prelingual.datasets_scripts.tasks.glue import Qnli, Qqp
from prelingual.errors import InputError

BYTES_LITERAL = re.compile(r"""b(['"]).*\1""")


class PawsQqp(ChallengeSet):
    name = folder = "paws-qqp"
    summary = (
        "Questions with nearly the same words, which are often no duplicates, by Google's raters (Zhang et al. 2019)."
    )
    trained_on, classes, metrics = Qqp.name, Qqp.classes, Qqp.metrics
    rows = {"validation": 677}
    typical_tokens = 65

    def file_stems(self, split: str) -> list[str]:
        return ["dev_and_test"]

    def parse_text(self, location: str, column: str, cell: Any) -> str:
        """Decode the Python bytes literals (b'...') in which the official script writes each sentence."""
        text = super().parse_text(location, column, cell)
        try:
            return ast.literal_eval(text).decode() if BYTES_LITERAL.fullmatch(text) else text
        except SyntaxError, ValueError, AttributeError:
            raise InputError(
                f"{location}: {column} looks like a Python b'...' literal, but is not a valid one."
            ) from None


class QnliAdv(Qnli, ChallengeSet):
    name = "qnli-adv"
    summary = "Each of QNLI's dev questions paired with itself, which never answers it (Chiang and Lee 2022)."
    trained_on = Qnli.name
    rows = {"validation": Qnli.rows["validation"]}
    typical_tokens = 38

    def read(self, split: str) -> Examples:
        pairs = super().read(split)
        texts: list[tuple[str, ...]] = [(question, question) for question, _ in pairs.texts]
        return Examples(texts, np.full(len(texts), float(self.classes.index("not_entailment"))), pairs.indices)
