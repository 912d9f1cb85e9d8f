"""The languages `markov` and `regular`. Each row has a rule of its own, which a model can learn only from that row."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from math import log
from typing import Any, NamedTuple

import numpy as np

from prelingual.datasets_scripts.languages.base import Dependencies, Language, PartlyHidden, compiled
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.datasets_scripts.tokenization.special_tokens import SEPARATOR
from prelingual.errors import require_range

MAX_SYMBOLS = 64


@dataclass(frozen=True, kw_only=True)
class Markov(Language):
    name = "markov"
    version = "1.0.0"
    rule = (
        "Each row is a Markov chain of its own over K symbols. Every symbol's distribution of successors is drawn "
        "anew from a Dirichlet distribution of concentration 1, and the first symbol is uniform. The paper config has "
        "3 symbols and rows of 100."
    )
    origin = "Edelman et al. (2024)"
    configs = ("K3", "K2", "paper")

    symbols: int = 3
    paper: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("K", self.symbols, 2, MAX_SYMBOLS)
        self.require_size(self.symbols)

    @classmethod
    def parse_config(cls, config: str) -> dict[str, Any]:
        if config == "paper":
            return {"paper": True, "min_length": 100, "max_length": 100}
        return {"symbols": int(cls.match_config(r"K(\d{1,9})", config)[1])}

    @property
    def config(self) -> str:
        return "paper" if self.paper else f"K{self.symbols}"

    @property
    def uses_frequencies(self) -> bool:
        return False

    def dependencies(self, row: list[int]) -> Dependencies:
        return _latest_successors(row)

    def determined(self, row: list[int], causal: bool) -> list[int]:
        return []

    def log_probability(self, row: PartlyHidden, frequencies: Frequencies) -> float | None:
        """The best predictor counts the row's own pairs so far, and adds one to each count."""
        if None in row:
            return None
        pairs: Counter[object] = Counter()
        seen: Counter[object] = Counter()
        total = -log(self.symbols)
        for previous, token in pairwise(row):
            total += log((pairs[previous, token] + 1) / (seen[previous] + self.symbols))
            pairs[previous, token] += 1
            seen[previous] += 1
        return total

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        return compiled(_markov_rows)(lengths, rng.random(lengths.sum()), self.symbols)


def _markov_rows(lengths: np.ndarray, draws: np.ndarray, symbols: int) -> np.ndarray:
    """Draw from Pólya's urns, which give the same rows as a Dirichlet draw and need no table. Compiled with numba."""
    tokens = np.empty(len(draws), np.int32)
    urns, sizes = np.empty((symbols, symbols + lengths.max()), np.int32), np.empty(symbols, np.int64)
    urns[:, :symbols] = np.arange(symbols)
    first = 0
    for length in lengths:
        sizes[:] = symbols
        previous = tokens[first] = int(draws[first] * symbols)
        for position in range(first + 1, first + length):
            token = tokens[position] = urns[previous, int(draws[position] * sizes[previous])]
            urns[previous, sizes[previous]] = token
            sizes[previous] += 1
            previous = token
        first += length
    return tokens


class Automata(NamedTuple):
    """The ranges that a row's automaton and walks are drawn from. Both ends are included."""

    states: tuple[int, int]
    symbols: tuple[int, int]
    walks: tuple[int, int]
    longest_walk: int


ALPHABET, MOST_EDGES = 18, 3
AUTOMATA = frozendict(
    default=Automata((4, 6), (4, ALPHABET), (2**16, 2**16), 15),  # it walks until the row is full
    paper=Automata((4, 12), (4, ALPHABET), (10, 19), 49),
)


@dataclass(frozen=True, kw_only=True)
class Regular(Language):
    name = "regular"
    version = "1.0.0"
    rule = (
        f"Each row has a random automaton of its own, over 4 to {ALPHABET} of {ALPHABET} symbols. Each state has 1 to "
        f"{MOST_EDGES} edges, with distinct symbols, to distinct other states. The row is random walks from the first "
        "state, with the separator between them. By default there are 4 to 6 states, and walks of 1 to 15 symbols "
        "fill the row. The paper config has 4 to 12 states, and 10 to 19 walks of 1 to 49."
    )
    origin = "Akyürek et al. (2024)"
    configs = tuple(AUTOMATA)

    size_name: str = "default"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_size(ALPHABET)

    @classmethod
    def parse_config(cls, config: str) -> dict[str, Any]:
        super().parse_config(config)
        longest = AUTOMATA[config].walks[1] * (AUTOMATA[config].longest_walk + 1) - 1
        return {"size_name": config, **({"min_length": longest, "max_length": longest} if config == "paper" else {})}

    @property
    def config(self) -> str:
        return self.size_name

    @property
    def uses_frequencies(self) -> bool:
        return False

    def dependencies(self, row: list[int]) -> Dependencies:
        return _latest_successors(row)

    def determined(self, row: list[int], causal: bool) -> list[int]:
        """A row does not show its states, so `marked` finds these."""
        return []

    def marked(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> list[Dependencies]:
        """Pair each symbol of a state that has one edge with the symbol of the latest earlier visit to that state."""
        _, lengths, only_edge_of = self.walk(rng, lengths)
        marked = []
        for states in Rows.of(only_edge_of, lengths).to_lists():
            visits: dict[int, list[int]] = {}
            for position, state in enumerate(states):
                visits.setdefault(state, []).append(position)
            marked.append([pair for state, positions in visits.items() if state >= 0 for pair in pairwise(positions)])
        return marked

    def rows(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> Rows:
        return Rows.of(*self.walk(rng, lengths)[:2])

    def walk(self, rng: np.random.Generator, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the tokens, the rows' lengths, and for each token its state if that has one edge, and otherwise -1."""
        *ranges, longest_walk = AUTOMATA[self.size_name]
        sizes = np.column_stack([rng.integers(*each, len(lengths), endpoint=True) for each in ranges])
        return compiled(_regular_rows)(rng, lengths, sizes, longest_walk)


def _regular_rows(
    rng: np.random.Generator, room: np.ndarray, sizes: np.ndarray, longest_walk: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`sizes` has each row's numbers of states, symbols and walks. Compiled with numba."""
    tokens, lengths = np.empty(room.sum(), np.int32), np.empty_like(room)
    only_edge_of = np.full(len(tokens), -1, np.int32)
    most_states = sizes[:, 0].max()
    alphabet, others, degrees = np.arange(ALPHABET), np.arange(most_states), np.empty(most_states, np.int64)
    edges = np.empty((most_states, MOST_EDGES, 2), np.int32)  # each has a symbol and a next state

    def choose(items: np.ndarray, place: int, among: int) -> int:
        """Swap one of `items[place:among]` to `place`, and return it. The items before `place` are taken."""
        other = place + int(rng.random() * (among - place))
        items[place], items[other] = items[other], items[place]
        return items[place]

    end = 0
    for row, (states, symbols, walks) in enumerate(sizes):
        for place in range(symbols):
            choose(alphabet, place, ALPHABET)
        for step in range(states - 1):
            others[step] = step + 1  # a state's edge leads this many states on, so never to itself
        for state in range(states):
            degrees[state] = 1 + int(rng.random() * MOST_EDGES)
            for edge in range(degrees[state]):
                edges[state, edge, 0] = choose(alphabet, edge, symbols)
                edges[state, edge, 1] = (state + choose(others, edge, states - 1)) % states
        first, last = end, end + room[row]
        for walk in range(walks):
            if walk:
                if end + 2 > last:
                    break
                tokens[end] = SEPARATOR
                end += 1
            state = 0
            for _ in range(min(1 + int(rng.random() * longest_walk), last - end)):
                edge = int(rng.random() * degrees[state])
                tokens[end], only_edge_of[end] = edges[state, edge, 0], state if degrees[state] == 1 else -1
                state = edges[state, edge, 1]
                end += 1
        lengths[row] = end - first
    return tokens[:end], lengths, only_edge_of[:end]


def _latest_successors(row: list[int]) -> Dependencies:
    """Pair each token with the one that last followed the token before it, as an induction head would."""
    successor: dict[int, int] = {}
    pairs = []
    for position, (previous, token) in enumerate(pairwise(row), 1):
        if token != SEPARATOR:
            if previous in successor:
                pairs.append((successor[previous], position))
            successor[previous] = position
    return pairs
