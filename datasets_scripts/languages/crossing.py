import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from prelingual.datasets_scripts.languages.base import MAX_LENGTH, compiled
from prelingual.datasets_scripts.languages.brackets import PAIRED, PAIRED_RULE, Parentheses, matched, nest
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.errors import require_range, unknown

PUSH = 0.49


@dataclass(frozen=True, kw_only=True)
class Crossing(Parentheses):
    name = "crossing"
    version = "1.0.0"
    rule = (
        f"Twin tokens, of which P% may cross and the rest nest, opening with probability {PUSH}. A crossing pair has a "
        f"distance drawn from those of the nesting ones, or closes in the nearest free place. {PAIRED_RULE}"
    )
    origin = "Papadimitriou and Jurafsky (2023)"
    configs = ("P100", "P0", "P1", "P10", f"P100-{PAIRED}")

    percent: int = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("P", self.percent, 0, 100)

    @classmethod
    def parse_config(cls, config: str) -> dict[str, Any]:
        if match := re.fullmatch(rf"P(\d{{1,9}})(-{PAIRED})?", config):
            return {"percent": int(match[1]), PAIRED: bool(match[2])}
        raise unknown(f"config of {cls.name}", config, cls.configs)

    @property
    def config(self) -> str:
        return f"P{self.percent}{self.suffix}"

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        return matched(row, self.paired)

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        total = lengths.sum()
        pairs, pushes = total // 2, rng.random(total) < PUSH
        # These rows as they would nest, with each opener and closer numbered apart, give the distances.
        places = np.empty(total, np.int32)
        places[compiled(nest)(lengths, np.arange(pairs, dtype=np.int32), pushes, pairs, MAX_LENGTH)] = np.arange(total)
        distances = rng.choice(places[pairs:] - places[:pairs], pairs) * (rng.random(pairs) < self.percent / 100)
        return compiled(_cross)(lengths, self.openers(rng, pairs, frequencies), pushes, distances, int(self.paired))


def _cross(
    lengths: np.ndarray, openers: np.ndarray, pushes: np.ndarray, distances: np.ndarray, step: int
) -> np.ndarray:
    """A pair with no distance nests. Of two free places that are as near, the earlier wins."""
    tokens = np.full(len(pushes), -1, np.int32)
    stack = np.empty(lengths.max(), np.int32)
    end = opened = depth = 0
    for length in lengths:
        end, free = end + length, length
        for place in range(end - length, end):
            if tokens[place] >= 0:
                continue
            if depth and not (pushes[place] and depth < free):
                depth -= 1
                tokens[place] = stack[depth] + step
            else:
                tokens[place] = opener = openers[opened]
                if distances[opened]:
                    wanted, away = min(place + distances[opened], end - 1), 0
                    while not (place < wanted + away < end and tokens[wanted + away] < 0):
                        away = -away if away < 0 else -away - 1
                    tokens[wanted + away] = opener + step
                    free -= 1
                else:
                    stack[depth] = opener
                    depth += 1
                opened += 1
            free -= 1
    return tokens
