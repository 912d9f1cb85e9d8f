"""The languages `eca` and `nca`: the successive states of an elementary or a neural cellular automaton."""

import gzip
from dataclasses import dataclass
from itertools import product
from math import log
from typing import Any, NamedTuple

import numpy as np

from prelingual.datasets_scripts.languages.base import Dependencies, Language, PartlyHidden, Structure, compiled
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID, SEPARATOR
from prelingual.errors import require, require_range

MAX_WIDTH = 64  # a state is one machine word


@dataclass(frozen=True, kw_only=True)
class ElementaryAutomaton(Language):
    name = "eca"
    version = "1.0.0"
    rule = (
        "A row is the successive states of a ring of W cells, each 0 or 1, with the separator after each state. The "
        "first state is random. A cell then becomes bit 4 × left + 2 × self + right of the rule's number R, which can "
        "be any from 0 to 255. The last state is cut to fit."
    )
    origin = "Shinnick et al. (2025), who do not give its sizes"
    configs = ("R110-W16", "R30-W16", "R90-W16")
    can_grow = False

    number: int = 110
    width: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("R", self.number, 0, 255)
        require_range("W", self.width, 3, MAX_WIDTH)
        require(self.max_length > self.width + 1, f"Rows of {self.max_length} hold no second state of W{self.width}.")

    @classmethod
    def parse_config(cls, config: str) -> dict[str, Any]:
        match = cls.match_config(r"R(\d{1,9})(?:-W(\d{1,9}))?", config)
        return {"number": int(match[1]), "width": int(match[2] or cls.width)}

    @property
    def config(self) -> str:
        return f"R{self.number}-W{self.width}"

    @property
    def uses_frequencies(self) -> bool:
        return False

    def dependencies(self, row: list[int]) -> Dependencies:
        """Pair each cell with itself in the state before. Its neighbours there matter as well."""
        later = range(self.width + 1, len(row))
        return [(position - self.width - 1, position) for position in later if row[position] != SEPARATOR]

    def log_probability(self, row: PartlyHidden, frequencies: Frequencies) -> float | None:
        """Only the first state is drawn."""
        return None if None in row else -log(2) * min(len(row), self.width)

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        starts = rng.integers(2**self.width, size=len(lengths), dtype=np.uint64)
        return compiled(_elementary_rows)(lengths, starts, self.number, self.width)


def _elementary_rows(lengths: np.ndarray, starts: np.ndarray, number: int, width: int) -> np.ndarray:
    """Each of `starts` holds a row's first state in its bits. Compiled with numba."""
    tokens = np.empty(lengths.sum(), np.int32)
    first = 0
    for row, length in enumerate(lengths):
        for cell in range(min(width, length)):
            tokens[first + cell] = (starts[row] >> np.uint64(cell)) & np.uint64(1)
        for separator in range(first + width, first + length, width + 1):
            tokens[separator] = SEPARATOR
            before = separator - width
            window = 2 * tokens[separator - 1] + tokens[before]
            for cell in range(min(width, first + length - separator - 1)):
                window = (2 * window + tokens[before + cell + 1 if cell + 1 < width else before]) & 7
                tokens[separator + 1 + cell] = (number >> window) & 1
        first += length
    return tokens


class Grid(NamedTuple):
    """The size of a neural automaton, and how hard to compress a rule's frames must be for it to be kept."""

    side: int
    states: int
    least_compressed: float

    @property
    def patches(self) -> int:
        return (self.side // 2) ** 2

    @property
    def start(self) -> int:
        """The token that starts a frame. Those below it are patches, and the next one ends a frame."""
        return self.states**4


GRIDS = frozendict(default=Grid(6, 4, 0.4), paper=Grid(12, 10, 0.5))
CHANNELS, HIDDEN = 4, 16
DROPPED_STEPS = JUDGED_FRAMES = 10
PAPER_LENGTH = 1024
MOST_TRIED_AT_ONCE = 4096


@dataclass(frozen=True, kw_only=True)
class NeuralAutomaton(Language):
    name = "nca"
    version = "1.0.0"
    rule = (
        "Each row has its own rule: a small random network that gives a cell's next state from the 3 × 3 cells around "
        "it, on a torus. A rule is kept only if gzip compresses its frames poorly. A frame is a start token, the "
        "grid's 2 × 2 patches as one token each, and an end token. The default grid is 6 × 6 with 4 states. The paper "
        f"config has 12 × 12 with 10 states, in rows of {PAPER_LENGTH:,} tokens. The last frame is cut to fit."
    )
    origin = "Lee et al. (2026)"
    configs = tuple(GRIDS)
    can_grow = False

    size_name: str = "default"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_size(self.grid.start + 2)
        require_range("min_length", self.min_length, 2)

    @classmethod
    def parse_config(cls, config: str) -> dict[str, Any]:
        super().parse_config(config)
        sizes = {
            "vocab_size": FIRST_ID + GRIDS[config].start + 2,
            "min_length": PAPER_LENGTH,
            "max_length": PAPER_LENGTH,
        }
        return {"size_name": config, **(sizes if config == "paper" else {})}

    @property
    def config(self) -> str:
        return self.size_name

    @property
    def grid(self) -> Grid:
        return GRIDS[self.size_name]

    @property
    def uses_frequencies(self) -> bool:
        return False

    @property
    def structure(self) -> Structure:
        """A row's rule favours a few patches, which tells a model more than their order does."""
        return "repeats"

    def dependencies(self, row: list[int]) -> Dependencies:
        """Pair each patch with the same patch in the frame before. Those around it there matter as well."""
        frame = self.grid.patches + 2
        return [(position - frame, position) for position in range(frame, len(row)) if row[position] < self.grid.start]

    def determined(self, row: list[int], causal: bool) -> list[int]:
        """A patch is determined if earlier frames have shown what becomes of each of its cells' neighbourhoods."""
        side, states, _ = self.grid
        half, frame = side // 2, self.grid.patches + 2
        patches = np.reshape(row[: len(row) - len(row) % frame], (-1, frame))[:, 1:-1]
        digits = patches[..., None] // states ** np.arange(3, -1, -1) % states
        cells = digits.reshape(-1, half, half, 2, 2).swapaxes(2, 3).reshape(-1, side, side)
        shifts = product((-1, 0, 1), repeat=2)
        around = np.sum([states**power * np.roll(cells, shift, (1, 2)) for power, shift in enumerate(shifts)], 0)
        positions = []
        for number in range(2, len(cells)):
            seen = np.isin(around[number - 1], around[: number - 1])
            positions += (number * frame + 1 + np.flatnonzero(seen.reshape(half, 2, half, 2).all((1, 3)))).tolist()
        return positions

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        grid = self.grid
        frames = max(JUDGED_FRAMES, -(-int(lengths.max()) // (grid.patches + 2)))
        kept: list[np.ndarray] = []
        while (missing := len(lengths) - sum(map(len, kept))) > 0:
            rules, cells = self.draw_rules(rng, min(MOST_TRIED_AT_ONCE, 2 * missing))
            judged = run_automata(rules, cells, DROPPED_STEPS + JUDGED_FRAMES)[:, DROPPED_STEPS:]
            shares = np.array([len(gzip.compress(each.tobytes(), 9)) / each.nbytes for each in judged])
            chosen = np.flatnonzero(shares > grid.least_compressed)[:missing]
            later = run_automata([weights[chosen] for weights in rules], cells[chosen], frames - JUDGED_FRAMES)
            kept.append(np.concatenate([judged[chosen], later], 1))
        ends = ((0, 0), (0, 0), (grid.start, grid.start + 1))
        rows = np.pad(np.concatenate(kept), ((0, 0), (0, 0), (1, 1)), constant_values=ends).reshape(len(lengths), -1)
        return rows[np.arange(rows.shape[1]) < lengths[:, None]]

    def draw_rules(self, rng: np.random.Generator, count: int) -> tuple[list[np.ndarray], np.ndarray]:
        """Draw the three weight matrices of so many networks, with LeCun's normal deviation, and their first grids."""
        side, states, _ = self.grid
        shapes = (9 * states, CHANNELS), (CHANNELS, HIDDEN), (HIDDEN, states)
        rules = [rng.standard_normal((count, *shape), np.float32) / np.float32(shape[0] ** 0.5) for shape in shapes]
        bounds = np.exp(rng.standard_normal((count, 1, 1, states))).cumsum(-1)  # of a softmax, not yet normalised
        cells = (rng.random((count, side, side, 1)) * bounds[..., -1:] > bounds).sum(-1, np.int32)
        return rules, cells


def run_automata(rules: list[np.ndarray], cells: np.ndarray, frames: int) -> np.ndarray:
    """Return the patches of so many frames as `[rule, frame, patch]`, and leave the next frame's grids in `cells`."""
    return compiled(_run_automata)(*rules, cells, frames)


def _run_automata(
    convolutions: np.ndarray, widenings: np.ndarray, readouts: np.ndarray, grids: np.ndarray, frames: int
) -> np.ndarray:
    """Compiled with numba. The innermost loops run over the cells, so that they become vector instructions."""
    count, side, states = len(grids), grids.shape[1], readouts.shape[2]
    area = side * side
    patches = np.empty((count, frames, area // 4), np.int32)
    neighbours = np.empty((9, area), np.int32)
    for cell in range(area):
        for place in range(9):
            down, right = (cell // side + place // 3 - 1) % side, (cell % side + place % 3 - 1) % side
            neighbours[place, cell] = down * side + right
    features, logits = np.empty((CHANNELS, area), np.float32), np.empty((states, area), np.float32)
    hidden = np.empty(area, np.float32)
    for rule in range(count):
        cells, convolution = grids[rule].reshape(area), convolutions[rule]
        for frame in range(frames):
            for patch in range(area // 4):
                corner = 2 * (patch // (side // 2) * side + patch % (side // 2))
                top = cells[corner] * states + cells[corner + 1]
                patches[rule, frame, patch] = (top * states + cells[corner + side]) * states + cells[corner + side + 1]
            for cell in range(area):
                a = b = c = d = np.float32(0)
                for place in range(9):  # the cells are one-hot, so a convolution only picks rows of its weights
                    picked = place * states + cells[neighbours[place, cell]]
                    a, b = a + convolution[picked, 0], b + convolution[picked, 1]
                    c, d = c + convolution[picked, 2], d + convolution[picked, 3]
                features[0, cell], features[1, cell], features[2, cell], features[3, cell] = a, b, c, d
            logits[:] = 0
            for unit in range(HIDDEN):
                a, b, c, d = widenings[rule, :, unit]
                for cell in range(area):
                    total = (
                        a * features[0, cell] + b * features[1, cell] + c * features[2, cell] + d * features[3, cell]
                    )
                    hidden[cell] = max(total, np.float32(0))
                for state in range(states):
                    weight = readouts[rule, unit, state]
                    for cell in range(area):
                        logits[state, cell] += weight * hidden[cell]
            cells[:] = 0
            for state in range(1, states):  # the first row of the logits becomes the largest so far
                for cell in range(area):
                    cells[cell] = state if logits[state, cell] > logits[0, cell] else cells[cell]
                    logits[0, cell] = max(logits[0, cell], logits[state, cell])
    return patches
