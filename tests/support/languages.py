"""Reading a language's rows as `sample` prints them, and checking their distributions."""

import random
from collections import Counter
from pathlib import Path

from scipy.stats import chisquare
from support.commands import run

TWINS = '''"""Each token <b>twice</b>."""
def row(rng, length, tokens):
    return [token for token in tokens.draw(length // 2) for _ in range(2)]
'''


def write_language(source=TWINS, name="twins.py"):
    Path(name).write_text(source)
    return name


def sample(language, rows=2000, flags=""):
    lines = run(f"sample {language} --rows {rows} {flags}").splitlines()
    return [[word if word == "|" else int(word) for word in line.split()] for line in lines]


def zipf(size):
    return [(rank + 0.72) ** -1.03 for rank in range(1, size + 1)]


def follows(values, weights):
    counts = Counter(values)
    assert set(counts) <= set(range(len(weights)))
    expected = [counts.total() * weight / sum(weights) for weight in weights]
    return chisquare([counts[value] for value in range(len(weights))], expected).pvalue > 1e-4


def random_shapes():
    rng = random.Random(0)
    for _ in range(6):
        shortest = rng.randint(1, 60)
        yield rng.randint(80, 3000), shortest, shortest + rng.randint(1, 200)


def keys(shape):
    return ",vocab_size={},min_length={},max_length={}".format(*shape)
