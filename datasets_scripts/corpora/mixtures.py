"""Corpora mixed by weight. Every block has the same share of its rows from each."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from prelingual.datasets_scripts.corpora.corpus import BLOCK_TOKENS, SPLITS, VALIDATION_ROWS, Corpus, even_blocks
from prelingual.datasets_scripts.rows import Rows, offsets_of
from prelingual.errors import require
from prelingual.files import slug
from prelingual.runs import Json
from prelingual.seeds import stream

NAME, VERSION = "mixture", "1.0.0"


def joint_shape(shapes: Sequence[Json]) -> Json:
    widest = {"vocab_size": max, "min_length": min, "max_length": max}
    return {key: extreme(shape[key] for shape in shapes) for key, extreme in widest.items()}


class Mixture(Corpus):
    """Each part gives its rows in order, and one that runs out starts again."""

    def __init__(self, parts: Sequence[Corpus], weights: Sequence[float], tokens: int, seed: int) -> None:
        self.parts, self.seed = parts, seed
        self.reference = next((part.reference for part in parts if part.reference), None)
        shape = joint_shape([part.recipe["parameters"] for part in parts])
        shares = np.array(weights) / sum(weights)
        self._counts = np.round(shares * (BLOCK_TOKENS // shape["max_length"])).astype(int)
        require(self._counts.all(), f"The weight of {parts[shares.argmin()].title} is too small to give it any rows.")
        texts = [part.recipe["text"] for part in parts if "text" in part.recipe]
        self.recipe = {
            "name": NAME,
            "config": "-".join(slug(f"{part.title} {weight:g}") for part, weight in zip(parts, weights, strict=True))[
                :200
            ],
            "version": VERSION,
            "parameters": shape,
            "tokens": tokens,
            "seed": seed,
            "reference": self.reference.digest if self.reference else None,
            "parts": [{**part.recipe, "weight": weight} for part, weight in zip(parts, weights, strict=True)],
            **({"text": texts} if texts else {}),  # whose terms then hold for the whole
        }
        self._block = lru_cache(2 * len(parts))(lambda part, split, index: parts[part].block(split, index))
        self._firsts = {split: [offsets_of(np.array(part.block_sizes(split))) for part in parts] for split in SPLITS}
        mean_length = shares @ [self._block(part, "train", 0).lengths.mean() for part in range(len(parts))]
        unrepeated = min(firsts[-1] / share for firsts, share in zip(self._firsts["validation"], shares, strict=True))
        rows = {"train": int(np.ceil(tokens / mean_length)), "validation": min(VALIDATION_ROWS, int(unrepeated))}
        self._sizes = {split: even_blocks(rows[split], int(self._counts.sum())) for split in SPLITS}

    def about(self) -> dict[str, str]:
        shares = self._counts / self._counts.sum()
        listed = ", ".join(f"{share:.1%} from {part.title}" for part, share in zip(self.parts, shares, strict=True))
        return {"rule": f"A mixture of whole rows: {listed}.", "differences": "", "origin": "", "frequencies": "parts"}

    def block_sizes(self, split: str) -> list[int]:
        return self._sizes[split]

    def block(self, split: str, index: int) -> Rows:
        # A last, shorter block has the same shares.
        counts = np.diff(offsets_of(self._counts) * self._sizes[split][index] // self._counts.sum()).tolist()
        starts = (index * self._counts).tolist()
        rows = Rows.join(self._take(part, split, starts[part], count) for part, count in enumerate(counts) if count)
        return rows.take(stream(self.seed, f"mixture of {split}", index).permutation(len(rows)))

    def _take(self, part: int, split: str, place: int, count: int) -> Rows:
        firsts, taken = self._firsts[split][part], []
        while count:
            place %= int(firsts[-1])
            index = int(np.searchsorted(firsts, place, side="right")) - 1
            start = place - int(firsts[index])
            taken.append(self._block(part, split, index).slice(start, start + count))
            place, count = place + len(taken[-1]), count - len(taken[-1])
        return Rows.join(taken)
