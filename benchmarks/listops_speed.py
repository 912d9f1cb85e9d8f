"""Time our generator of long ListOps rows against a plain recursive one that uses rejection sampling."""

import random
import statistics
import time

from prelingual.datasets_scripts.tasks.listops import draw_distinct, values_of

ABOVE, BELOW = 500, 2000  # the length of a row lies strictly between these
OPERATORS = {"[MIN": min, "[MAX": max, "[MED": lambda xs: int(statistics.median(xs)), "[SM": lambda xs: sum(xs) % 10}
NAMES = list(OPERATORS)


def random_tree(rng, depth):
    """Return a random expression and its length, so that it can be rejected without being written out or evaluated."""
    if depth == 10 or rng.random() > 0.25:
        return rng.randrange(10), 1
    children = [random_tree(rng, depth + 1) for _ in range(rng.randint(2, 10))]
    return (rng.choice(NAMES), [child for child, _ in children]), 2 + sum(length for _, length in children)


def value(node):
    return node if isinstance(node, int) else OPERATORS[node[0]]([value(child) for child in node[1]])


def to_text(node):
    return str(node) if isinstance(node, int) else f"{node[0]} {' '.join(map(to_text, node[1]))} ]"


def plain(count, seed):
    rng, rows = random.Random(seed), {}
    while len(rows) < count:
        node, length = random_tree(rng, 1)
        if ABOVE < length < BELOW:
            rows[to_text(node)] = value(node)


def ours(count, seed):
    values_of(draw_distinct(count, ABOVE, BELOW, seed))


def main():
    ours(1, 0)  # numba compiles once, and keeps the result on disk
    rates = {plain: [], ours: []}
    for seed in range(3):
        for generator, count in {plain: 1000, ours: 20_000}.items():
            started = time.process_time()
            generator(count, seed)
            rates[generator].append(count / (time.process_time() - started))
    slow, fast = map(statistics.median, rates.values())
    print(f"Rows a second on one core: plain {slow:,.0f}, prelingual {fast:,.0f}, which is {fast / slow:.0f}x.")


if __name__ == "__main__":
    main()
