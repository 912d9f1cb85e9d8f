"""The peers of `build`, timed without their start-up.

`--draw` generates a language one row at a time with NumPy. `--write` only writes the rows of a built dataset to
Parquet.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.datasets_scripts.tokenization.reference import Reference

SECONDS = 2


class RowByRow:
    """Each method draws one row of the language's default config."""

    def __init__(self, frequencies):
        self.rng, self.bigrams = np.random.default_rng(0), frequencies.bigrams
        self.shares = frequencies.unigrams / frequencies.unigrams.sum()

    def uniform(self, length):
        return self.rng.integers(len(self.shares), size=length)

    def unigram(self, length):
        return self.rng.choice(len(self.shares), length, p=self.shares)

    def bigram(self, length):
        row = [*self.unigram(1)]
        while len(row) < length:
            span = slice(*self.bigrams.indptr[row[-1] : row[-1] + 2])
            counts = self.bigrams.data[span]
            row.append(
                self.rng.choice(self.bigrams.indices[span], p=counts / counts.sum())
                if len(counts)
                else self.unigram(1)[0]
            )
        return row

    def flat_parentheses(self, length):
        return self.rng.permutation(self.unigram(length // 2).repeat(2))

    def nesting_parentheses(self, length):
        row, stack, openers = [], [], list(self.unigram(length // 2))
        for left in range(length, 0, -1):
            if not stack or (len(stack) < left and self.rng.random() < 0.4):
                stack.append(openers.pop())
                row.append(stack[-1])
            else:
                row.append(stack.pop())
        return row

    def shuffle(self, length):
        starts = self.rng.integers(len(self.shares) - 63, size=2)
        return np.concatenate([start + self.rng.permutation(64) for start in starts])[:length]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draw", help="the language to generate")
    for name in ("reference", "write", "out"):
        parser.add_argument(f"--{name}", type=Path)
    args = parser.parse_args()
    args.out.mkdir()
    if args.write:
        table = pq.read_table(sorted(args.write.glob("*/train-*")))
    else:
        generator = RowByRow(Reference.load(args.reference).frequencies if args.reference else Frequencies.zipf(29_995))
    started, rows = time.monotonic(), []
    if args.draw:
        while time.monotonic() < started + SECONDS:
            rows.append(getattr(generator, args.draw.replace("-", "_"))(2 * generator.rng.integers(50, 63)))
        table = pa.table({"input_ids": pa.array(rows, pa.list_(pa.uint16()))})
    pq.write_table(table, args.out / "train.parquet", row_group_size=4096, compression="zstd", use_dictionary=False)
    tokens = sum(len(chunk.flatten()) for chunk in table["input_ids"].chunks)
    (args.out / "timed.json").write_text(json.dumps({"tokens/s": tokens / (time.monotonic() - started)}))


if __name__ == "__main__":
    main()
