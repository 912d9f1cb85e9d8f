"""A mixture of several corpora, in which each contributes a share of the rows given by its weight."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from prelingual.datasets_scripts.corpora.corpus import BLOCK_TOKENS, SPLITS, VALIDATION_ROWS, Corpus, even_blocks
from prelingual.datasets_scripts.rows import Rows, offsets_of
from prelingual.errors import require
from prelingual.files import slug
from prelingual.runs import Json
from prelingual.seeds import stream

NAME = "mixture"
VERSION = "1.0.0"
MAX_CONFIG_LENGTH = 200  # the config name becomes a folder name


class Mixture(Corpus):
    """Every block takes the same share of its rows from each part, and shuffles them together.

    Each part supplies its rows in order, and starts again from its first row if it runs out.
    """

    def __init__(self, parts: Sequence[Corpus], weights: Sequence[float], tokens: int, seed: int) -> None:
        self.parts = parts
        self.seed = seed
        self.can_draw = all(part.can_draw for part in parts)
        self.reference = next((part.reference for part in parts if part.reference), None)
        shape = joint_shape([part.recipe["parameters"] for part in parts])
        shares = np.array(weights) / sum(weights)
        self._rows_per_block = np.round(shares * (BLOCK_TOKENS // shape["max_length"])).astype(int)
        require(
            self._rows_per_block.all(),
            f"The weight of {parts[shares.argmin()].title} is too small to give it any rows.",
        )
        texts = [part.recipe["text"] for part in parts if "text" in part.recipe]
        config = "-".join(slug(f"{part.title} {weight:g}") for part, weight in zip(parts, weights, strict=True))
        self.recipe = {
            "name": NAME,
            "config": config[:MAX_CONFIG_LENGTH],
            "version": VERSION,
            "parameters": shape,
            "tokens": tokens,
            "seed": seed,
            "reference": self.reference.digest if self.reference else None,
            "parts": [{**part.recipe, "weight": weight} for part, weight in zip(parts, weights, strict=True)],
        }
        if texts:  # marks the whole mixture as containing natural text, whose terms of use then apply to it
            self.recipe["text"] = texts
        self._part_block = lru_cache(2 * len(parts))(lambda part, split, index: parts[part].block(split, index))
        self._block_starts = {
            split: [offsets_of(np.array(part.block_sizes(split))) for part in parts] for split in SPLITS
        }
        mean_length = shares @ [self._part_block(part, "train", 0).lengths.mean() for part in range(len(parts))]
        # The validation split ends before any part would have to repeat a row.
        validation_rows = [starts[-1] for starts in self._block_starts["validation"]]
        unrepeated = min(available / share for available, share in zip(validation_rows, shares, strict=True))
        rows = {"train": int(np.ceil(tokens / mean_length)), "validation": min(VALIDATION_ROWS, int(unrepeated))}
        self._sizes = {split: even_blocks(rows[split], int(self._rows_per_block.sum())) for split in SPLITS}

    def about(self) -> dict[str, str]:
        shares = self._rows_per_block / self._rows_per_block.sum()
        listed = ", ".join(f"{share:.1%} from {part.title}" for part, share in zip(self.parts, shares, strict=True))
        return {"rule": f"A mixture of whole rows: {listed}.", "differences": "", "origin": "", "frequencies": "parts"}

    def block_sizes(self, split: str) -> list[int]:
        return self._sizes[split]

    def block(self, split: str, index: int) -> Rows:
        # The last block may be shorter, so scale each part's rows to the block's size.
        boundaries = offsets_of(self._rows_per_block) * self._sizes[split][index] // self._rows_per_block.sum()
        counts = np.diff(boundaries).tolist()
        starts = (index * self._rows_per_block).tolist()
        rows = Rows.join(self._take(part, split, starts[part], count) for part, count in enumerate(counts) if count)
        return rows.take(stream(self.seed, f"mixture of {split}", index).permutation(len(rows)))

    def draw(self, rng: np.random.Generator, limits: np.ndarray) -> Rows:
        sources = rng.choice(len(self.parts), len(limits), p=self._rows_per_block / self._rows_per_block.sum())
        rows = Rows.join(
            self.parts[part].draw(rng.spawn(1)[0], limits[sources == part]) for part in np.unique(sources).tolist()
        )
        return rows.take(np.argsort(np.argsort(sources, kind="stable")))  # back into the order of `limits`

    def _take(self, part: int, split: str, row: int, count: int) -> Rows:
        """Read `count` rows of one part from row number `row` on, wrapping around at the end of the split."""
        block_starts = self._block_starts[split][part]
        taken = []
        while count:
            row %= int(block_starts[-1])
            index = int(np.searchsorted(block_starts, row, side="right")) - 1
            start = row - int(block_starts[index])
            taken.append(self._part_block(part, split, index).slice(start, start + count))
            row += len(taken[-1])
            count -= len(taken[-1])
        return Rows.join(taken)


def joint_shape(shapes: Sequence[Json]) -> Json:
    """Find the vocabulary size and the range of row lengths that cover all of these shapes."""
    extremes = {"vocab_size": max, "min_length": min, "max_length": max}
    return {key: extreme(shape[key] for shape in shapes) for key, extreme in extremes.items()}
