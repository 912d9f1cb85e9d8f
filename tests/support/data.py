"""Made-up data in the shapes that users bring."""

import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.tasks import open_task

NOUNS = ["man", "woman", "dog", "child", "cat", "horse", "pilot", "teacher", "onion", "guitar", "café"]
VERBS = ["sees", "plays", "follows", "cuts", "rides", "paints"]


def pairs(count, seed):
    rng = random.Random(seed)

    def sentence():
        return f"A {rng.choice(NOUNS)} {rng.choice(VERBS)} the {rng.choice(NOUNS)}{', again' * rng.randrange(3)}."

    return [(sentence(), sentence(), rng.randrange(26) / 5) for _ in range(count)]


def task_of(name, data=None, **flags):
    return open_task(TaskConfig(task=name, data=data and Path(data), **flags))


GLUE_FILES = {
    "qnli": ("QNLI", "index\tquestion\tsentence\tlabel", ["entailment", "not_entailment"]),
    "qqp": ("QQP", "id\tquestion1\tquestion2\tis_duplicate", ["0", "1"]),
    "rte": ("RTE", "index\tsentence1\tsentence2\tlabel", ["entailment", "not_entailment"]),
    "mnli": ("MNLI", "index\tsentence1\tsentence2\tgold_label", ["entailment", "neutral", "contradiction"]),
}


def write_glue(root, *tasks):
    """The first noun decides the class, so that a tiny model learns something in a few steps."""
    for task in tasks:
        name, header, classes = GLUE_FILES[task]
        (root / "glue" / name).mkdir(parents=True)
        for seed, split in enumerate(["train", *(["dev_matched", "dev_mismatched"] if task == "mnli" else ["dev"])]):
            rows = [
                f"{index}\t{a}\t{b}\t{classes[NOUNS.index(a.split()[1]) % len(classes)]}"
                for index, (a, b, _) in enumerate(pairs(40 if seed else 120, seed))
            ]
            (root / "glue" / name / f"{split}.tsv").write_text("\n".join([header, *rows]), encoding="utf-8")
    return root


def write_text(path, lines=1500):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{a} {b}\n" for a, b, _ in pairs(lines, 9)), encoding="utf-8")
    return path


def write_stsb(root, train=120, dev=23):
    folder = root / "glue" / "STS-B"
    folder.mkdir(parents=True, exist_ok=True)
    for seed, (name, count) in enumerate([("train", train), ("dev", dev)]):
        rows = [f"{index}\t{a}\t{b}\t{score:.3f}\n" for index, (a, b, score) in enumerate(pairs(count, seed))]
        (folder / f"{name}.tsv").write_text("index\tsentence1\tsentence2\tscore\n" + "".join(rows), encoding="utf-8")
    return root


def write_hub_stsb(folder, train, validation):
    """As the Hub has GLUE."""
    (folder / "stsb").mkdir(parents=True)
    files = ", ".join(f"{{split: {split}, path: stsb/{split}-*}}" for split in ("train", "validation"))
    (folder / "README.md").write_text(f"---\nconfigs:\n- config_name: stsb\n  data_files: [{files}]\n---\n")
    for split, rows in {"train": train, "validation": validation}.items():
        first, second, labels = zip(*rows, strict=True)
        table = pa.table({"sentence1": first, "sentence2": second, "label": pa.array(labels, pa.float32())})
        pq.write_table(table, folder / f"stsb/{split}-00000-of-00001.parquet")
    return folder


def write_blimp(folder, sizes=(5, 9, 4)):
    """Three paradigms of unequal sizes. One pair's sentences are the same, as in the real set."""
    Path(folder).mkdir()
    terms = ("s-selection", "argument_structure", "binding")
    for number, (size, term) in enumerate(zip(sizes, terms, strict=True)):
        found = [(good, bad if index else good) for index, (good, bad, _) in enumerate(pairs(size, number))]
        rows = [
            {"sentence_good": a, "sentence_bad": b, "UID": f"p{number}", "linguistics_term": term} for a, b in found
        ]
        Path(folder, f"p{number}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder
