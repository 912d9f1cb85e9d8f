"""The peers of `build`, timed without their start-up.

`--draw` generates a language one row at a time with NumPy. `--write` only writes the rows of a built dataset to
Parquet.
"""

import argparse
import gzip
import json
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import softmax

from prelingual.datasets_scripts.languages.grammar import Grammar
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.datasets_scripts.tokenization.reference import Reference

SECONDS = 2
SEPARATOR = 2000  # any id that the languages with a separator do not use


class RowByRow:
    """Each method draws one row of the language's default config."""

    def __init__(self, frequencies):
        self.rng, self.bigrams = np.random.default_rng(0), frequencies.bigrams
        self.shares = frequencies.unigrams / frequencies.unigrams.sum()
        self.tuples = Grammar(min_length=32, max_length=32).tuples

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

    def stack(self, length):
        row, stack, count = [], [], length // 2
        for step in range(count):
            chance = 0 if step == count - 1 else 0.75 if step < 2 * count / 3 else 0.25
            if len(stack) < 2 or self.rng.random() < chance:
                stack.append(self.rng.choice([token for token in range(1, 100) if token not in stack]))
                row.append(stack[-1])
            else:
                stack.pop()
                row.append(0)
        return [*row, SEPARATOR, *reversed(stack)]

    def union(self, length):
        first, second = self.rng.integers(1, 100, (2, length // 4)).tolist()
        return [*first, SEPARATOR, *second, SEPARATOR, *dict.fromkeys(first + second)]

    def delete(self, length):
        unwanted, *tokens = self.rng.integers(1, 100, length // 2).tolist()
        left = list(tokens)
        if unwanted in left:
            left.remove(unwanted)
        return [*tokens, SEPARATOR, unwanted, SEPARATOR, *left]

    def eca(self, length):
        row, cells = [], self.rng.integers(2, size=16)
        while len(row) < length:
            row += [*cells, SEPARATOR]
            cells = 110 >> (4 * np.roll(cells, 1) + 2 * cells + np.roll(cells, -1)) & 1
        return row[:length]

    def nca(self, length):
        while True:
            rule = [self.rng.normal(0, shape[0] ** -0.5, shape) for shape in ((36, 4), (4, 16), (16, 4))]
            cells, frames = self.rng.choice(4, (6, 6), p=softmax(self.rng.normal(size=4))), []
            for _ in range(22):
                frames.append(cells.reshape(3, 2, 3, 2).swapaxes(1, 2).reshape(9, 4) @ [64, 16, 4, 1])
                around = sliding_window_view(np.pad(cells, 1, "wrap"), (3, 3))
                cells = (np.maximum(np.eye(4)[around].reshape(6, 6, 36) @ rule[0] @ rule[1], 0) @ rule[2]).argmax(-1)
            judged = np.int32(frames[10:20]).tobytes()
            if len(gzip.compress(judged, 9)) > 0.4 * len(judged):
                return [token for frame in frames[10:] for token in (256, *frame, 257)][:length]

    def lime(self, length):
        symbols = (7 + self.rng.choice(1000, 10 + self.rng.integers(2, 4), replace=False)).tolist()
        letters, operators, variables = symbols[:6], symbols[6:10], symbols[10:]
        rule = [*self.rng.choice(variables, 2 * len(variables)), *self.rng.choice(operators, self.rng.integers(2, 6))]
        self.rng.shuffle(rule)
        values = {each: self.rng.choice(symbols[:10], self.rng.integers(2, 5)) for each in variables if each in rule}
        case = [token for variable, value in values.items() for token in (variable, 3, 4, *value, 5, 6)][:-1]
        result = [token for symbol in rule for token in values.get(symbol, [symbol])]
        parts = [(rule, case, result), (rule, result, case), (result, case, rule)][self.rng.integers(3)]
        return [0, *variables, 1, *operators, 2, *letters, *(token for part in parts for token in (SEPARATOR, *part))]

    def regular(self, length):
        states, symbols = self.rng.integers(4, 7), self.rng.choice(18, self.rng.integers(4, 19), replace=False)
        edges, row = [], []
        for state in range(states):
            degree, others = self.rng.integers(1, 4), np.delete(range(states), state)
            edges.append([*zip(*(self.rng.choice(each, degree, False) for each in (symbols, others)), strict=True)])
        while len(row) < length:
            state = 0
            for _ in range(self.rng.integers(1, 16)):
                symbol, state = edges[state][self.rng.integers(len(edges[state]))]
                row.append(symbol)
            row.append(SEPARATOR)
        return row[:length]

    def markov(self, length):
        table, row = self.rng.dirichlet(np.ones(3), 3), [self.rng.integers(3)]
        while len(row) < length:
            row.append(self.rng.choice(3, p=table[row[-1]]))
        return row

    def grammar(self, length):
        row = [self.rng.integers(16)]
        for tuples in self.tuples:
            row = [child for symbol in row for child in tuples[symbol, self.rng.integers(4)]]
        return row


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
