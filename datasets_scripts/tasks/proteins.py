from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.readers.hub import HubDataset
from prelingual.datasets_scripts.tasks.symbols import SymbolTask
from prelingual.names import Name

FILES = {"train": "train.csv", "validation": "valid.csv", "test": "test_fold_holdout.csv"}
NEARER = {"test_superfamily": 1254, "test_family": 1272}
"""TAPE's easier test sets, which are scored too if the user has their files."""


class RemoteHomology(SymbolTask):
    name = folder = "remote-homology"
    hub = HubDataset("proteinea/remote_homology", files=FILES)
    summary = "Which of 1,195 folds a protein has, by SCOP's curators (Hou et al. 2018; Rao et al. 2019)."
    example = 'text = " ".join("MKTAYIAKQRQISFVKSHFSRQ")'
    rows = {"train": 12_312, "validation": 736, "test": 718}
    typical_tokens = 168
    alphabet = tuple("ABCDEFGHIKLMNOPQRSTUVWXYZ")
    classes = tuple(map(str, range(1195)))
    text_columns, label_column = (("primary", "seq", "sequence"),), ("fold_label", "label")

    def __init__(self, name: Name, config: TaskConfig) -> None:
        super().__init__(name, config)
        if self.data and self.data.is_dir():
            found = {split: rows for split, rows in NEARER.items() if self.find(split)}
            self.rows, self.scored = {**self.rows, **found}, (*self.scored, *found)

    def stems(self, split: str) -> list[str]:
        own = ["test_fold_holdout"] if split == "test" else [f"{split}_holdout"] if split in NEARER else []
        return [*own, *super().stems(split)]

    def words(self, text: str) -> list[str]:
        return list("".join(text.split()).upper())
