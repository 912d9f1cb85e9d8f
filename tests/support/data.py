"""Made-up data in the shapes that users bring."""

import random

NOUNS = ["man", "woman", "dog", "child", "cat", "horse", "pilot", "teacher", "onion", "guitar", "café"]
VERBS = ["sees", "plays", "follows", "cuts", "rides", "paints"]


def pairs(count, seed):
    rng = random.Random(seed)

    def sentence():
        return f"A {rng.choice(NOUNS)} {rng.choice(VERBS)} the {rng.choice(NOUNS)}{', again' * rng.randrange(3)}."

    return [(sentence(), sentence(), rng.randrange(26) / 5) for _ in range(count)]


def write_stsb(root, train=120, dev=23):
    folder = root / "glue" / "STS-B"
    folder.mkdir(parents=True, exist_ok=True)
    for seed, (name, count) in enumerate([("train", train), ("dev", dev)]):
        rows = [f"{index}\t{a}\t{b}\t{score:.3f}\n" for index, (a, b, score) in enumerate(pairs(count, seed))]
        (folder / f"{name}.tsv").write_text("index\tsentence1\tsentence2\tscore\n" + "".join(rows), encoding="utf-8")
    return root
