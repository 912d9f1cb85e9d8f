"""The task `remote-homology` from the TAPE benchmark: classifying a protein's fold from its amino acids."""

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.readers.hub import HubDataset
from prelingual.datasets_scripts.tasks.symbols import SymbolTask
from prelingual.names import Name

FILES = {"train": "train.csv", "validation": "valid.csv", "test": "test_fold_holdout.csv"}
EASIER_TEST_SETS = frozendict(test_superfamily=1254, test_family=1272)
"""The sizes of TAPE's easier test sets, which are scored too if the user has their files."""


class RemoteHomology(SymbolTask):
    name = folder = "remote-homology"
    hub = HubDataset("proteinea/remote_homology", files=FILES)
    summary = "Which of 1,195 folds a protein has, by SCOP's curators (Hou et al. 2018; Rao et al. 2019)."
    example = 'text = " ".join("MKTAYIAKQRQISFVKSHFSRQ")'
    rows = {"train": 12_312, "validation": 736, "test": 718}
    typical_tokens = 168
    alphabet = tuple("ABCDEFGHIKLMNOPQRSTUVWXYZ")
    classes = tuple(map(str, range(1195)))
    text_columns = (("primary", "seq", "sequence"),)
    label_column = ("fold_label", "label")

    def __init__(self, name: Name, config: TaskConfig) -> None:
        super().__init__(name, config)
        if self.data and self.data.is_dir():
            found = {split: rows for split, rows in EASIER_TEST_SETS.items() if self.find_split(split)}
            self.rows = {**self.rows, **found}
            self.scored = (*self.scored, *found)

    def file_stems(self, split: str) -> list[str]:
        stems = super().file_stems(split)
        if split == "test":
            return ["test_fold_holdout", *stems]
        if split in EASIER_TEST_SETS:
            return [f"{split}_holdout", *stems]
        return stems

    def split_symbols(self, text: str) -> list[str]:
        return list("".join(text.split()).upper())
