"""Test sets that score a language model as it is: minimal pairs for grammar, and lists of nouns for retrieval."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy from huggingface_hub import snapshot_download

from prelingual.datasets_scripts.readers.hub import HubDataset, split_revision
from prelingual.datasets_scripts.readers.splits import NOT_DATA
from prelingual.datasets_scripts.readers.tables import TABLE_SUFFIXES, Columns, read_table, suffix_of
from prelingual.datasets_scripts.tasks.base import Task
from prelingual.datasets_scripts.tasks.examples import Examples
from prelingual.errors import InputError, first_line, require
from prelingual.files import open_text
from prelingual.seeds import stream


class Diagnostic(Task):
    """A task with no training rows. In a study, it scores the models that were trained on `lm`."""

    trained_on = "lm"
    scored = ("test",)
    text_columns = ()


class Pair(NamedTuple):
    good: str
    bad: str
    paradigm: str
    phenomenon: str


class MinimalPairs(Diagnostic):
    """Pairs of sentences, of which the grammatical one should be the likelier.

    The score is the mean over paradigms. So a pair's label is its weight, and its prediction is that weight or 0.
    """

    metrics = ("accuracy",)
    scorers = frozendict(accuracy="ratio")
    suffixes: tuple[str, ...]

    def read_pairs(self, file: Path) -> Iterator[Pair]:
        raise NotImplementedError

    def read(self, split: str) -> Examples:
        sizes = Counter(pair.paradigm for pair in self.pairs)
        weights = [max(sizes.values()) / sizes[pair.paradigm] for pair in self.pairs]
        return Examples([(pair.good, pair.bad) for pair in self.pairs], np.array(weights))

    @cached_property
    def pairs(self) -> list[Pair]:
        data = self.data if self.data and self.data.exists() else self._download()
        files = [data]
        if data.is_dir():
            folder = data / self.folder if (data / self.folder).is_dir() else data
            # On the Hub, each paradigm has a folder. In a folder of many tasks, those would be the other tasks'.
            found = sorted(folder.glob("*" if self.is_local else "*/*"))
            files = [file for file in found if suffix_of(file) in self.suffixes and not NOT_DATA.match(file.name)]
            require(files, f"{folder} holds no pairs of {self.name}: no file ending in {', '.join(self.suffixes)}.")
        pairs = [pair for file in files if file.is_file() for pair in self.read_pairs(file)]
        require(pairs, f"{data} holds no sentences.")
        return pairs

    def _download(self) -> Path:
        source = HubDataset.parse(str(self.data)) if self.data else self.hub
        require(not self.data or (source and self.hub), f"--data {self.data} does not exist.")
        if not source:
            raise InputError(f"{self.name} is not on the Hub. Pass the folder of its files as --data.")
        repo, revision = split_revision(source.name)
        try:  # `load_dataset` would take several calls for each of the paradigms
            return Path(snapshot_download(repo, repo_type="dataset", revision=revision, allow_patterns="*/*.parquet"))
        except Exception as error:  # a missing repository or network each raise their own kind
            raise InputError(f"Cannot load {repo} from the Hub ({first_line(error)}). Or pass --data.") from None


class Blimp(MinimalPairs):
    name = folder = "blimp"
    summary = (
        "Which of two English sentences is grammatical, in 67 paradigms of 12 phenomena, generated from linguists' "
        "templates (Warstadt et al. 2020). It scores a language model with no fine-tuning."
    )
    hub = HubDataset("nyu-mll/blimp")
    rows = {"test": 67_000}
    typical_tokens = 24
    suffixes = tuple(TABLE_SUFFIXES)

    def read_pairs(self, file: Path) -> Iterator[Pair]:
        for location, cells in read_table(
            file, Columns.named("sentence_good", "sentence_bad", "UID", "linguistics_term")
        ):
            require(all(isinstance(cell, str) and cell.strip() for cell in cells), f"{location}: a cell holds no text.")
            good, bad, paradigm, term = (cell.strip() for cell in cells)
            yield Pair(good, bad, paradigm, "argument_structure" if term == "s-selection" else term)  # as in the paper


class Zorro(MinimalPairs):
    name = folder = "zorro"
    summary = (
        "Which of two English sentences is grammatical, in 23 paradigms with the words that children hear, generated "
        "from templates (Huebner et al. 2021). It scores a language model with no fine-tuning."
    )
    rows = {"test": 46_000}
    typical_tokens = 18
    suffixes = (".txt",)

    def read_pairs(self, file: Path) -> Iterator[Pair]:
        """A file is named PHENOMENON-PARADIGM, and has each ungrammatical sentence on the line before its partner."""
        with open_text(file) as text:
            lines = [line.strip() for line in text if line.strip()]
        require(len(lines) % 2 == 0, f"{file} has {len(lines):,} sentences, so one of them has no partner.")
        paradigm = file.name.partition(".")[0]
        for bad, good in zip(lines[::2], lines[1::2], strict=True):
            yield Pair(good, bad, paradigm, paradigm.rpartition("-")[0] or paradigm)


NOUNS = (
    "apple army ball bank bird boat book bread bridge castle chair church city cloud coat door engine farm field fire "
    "fish forest garden glass gold hill horse house island king lake letter market money moon mountain paper queen "
    "river road salt school ship snow star stone table tower train tree village wall water window wine wood"
)
LIST_LENGTH = 5


class Retrieval(Diagnostic):
    """A row's texts are four parts of one passage: an opening, a list, a link, and the list again."""

    name = folder = "retrieval"
    summary = (
        f"How much less a causal model is surprised by a list of {LIST_LENGTH} nouns when a passage gives it again "
        "(after Armeni et al. 2022). It needs no fine-tuning."
    )
    version = "1.0.0"
    metrics = ("surprisal_saved",)
    scorers = frozendict(surprisal_saved="ratio")
    rows = {"test": 400}
    typical_tokens = 60

    @classmethod
    def source(cls) -> str:
        return "generated"

    @property
    def is_local(self) -> bool:
        return True

    def read(self, split: str) -> Examples:
        rng, count = stream(0, "retrieval"), self.rows[split]
        lists = [" " + ", ".join(rng.choice(NOUNS.split(), LIST_LENGTH, replace=False)) for _ in range(count)]
        opening, link = "She wrote down these words:", ". Later that day, she read the same words again:"
        return Examples([(opening, nouns, link, nouns) for nouns in lists], np.ones(count))
