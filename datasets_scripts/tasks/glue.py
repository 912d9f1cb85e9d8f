"""The GLUE tasks (Wang et al. 2019).

Where a column has two names, the first is used on the Hub and the second in GLUE's own files.
"""

from typing import Any

from prelingual.datasets_scripts.readers.hub import HubDataset
from prelingual.datasets_scripts.tasks.base import Classification, FileFormat, Regression

GLUE = "nyu-mll/glue"


class Stsb(Regression):
    name, folder, hub = "stsb", "STS-B", HubDataset(GLUE, "stsb")
    summary = "How alike two English sentences are, from 0 to 5, as crowd workers rated them (Cer et al. 2017)."
    rows = {"train": 5749, "validation": 1500, "test": 1379}
    typical_tokens = 38
    label_range = (0, 5)
    label_column = ("label", "score")


class Qnli(Classification):
    name, folder, hub = "qnli", "QNLI", HubDataset(GLUE, "qnli")
    is_symmetric = False
    summary = "Whether a sentence from Wikipedia answers a question (Wang et al. 2019, from SQuAD)."
    rows = {"train": 104_743, "validation": 5463, "test": 5463}
    typical_tokens = 65
    classes = ("entailment", "not_entailment")
    text_columns = (("question",), ("sentence",))


class Qqp(Classification):
    name, folder, hub = "qqp", "QQP", HubDataset(GLUE, "qqp")
    summary = "Whether two questions from Quora ask the same thing (Quora 2017)."
    rows = {"train": 363_846, "validation": 40_430, "test": 390_965}
    typical_tokens = 40
    classes = ("not_duplicate", "duplicate")
    metrics = ("f1", "accuracy")
    text_columns = (("question1",), ("question2",))
    label_column = ("label", "is_duplicate")
    # Its files wrap many questions in quotes as a spreadsheet does, and GLUE reads those quotes as text.
    file_format = FileFormat(keep_quotes=True)

    def is_empty_text(self, cell: Any) -> bool:
        """Quora's release has a few empty questions, and GLUE keeps their rows."""
        return cell != "" and super().is_empty_text(cell)

    def parse_text(self, location: str, column: str, cell: Any) -> str:
        if cell == "":
            return ""
        return super().parse_text(location, column, cell)


class Sst2(Classification):
    name, folder, hub = "sst2", "SST-2", HubDataset(GLUE, "sst2")
    summary = "Whether a phrase from a film review is positive, as crowd workers rated it (Socher et al. 2013)."
    rows = {"train": 67_349, "validation": 872, "test": 1821}
    typical_tokens = 19
    classes = ("negative", "positive")
    text_columns = (("sentence",),)


class Mnli(Classification):
    name, folder, hub = "mnli", "MNLI", HubDataset(GLUE, "mnli")
    is_symmetric = False
    summary = "Whether a premise entails or contradicts a hypothesis, by crowd workers (Williams et al. 2018)."
    rows = {
        "train": 392_702,
        "validation_matched": 9815,
        "validation_mismatched": 9832,
        "test_matched": 9796,
        "test_mismatched": 9847,
    }
    scored = ("validation_matched", "validation_mismatched")
    typical_tokens = 52
    classes = ("entailment", "neutral", "contradiction")
    text_columns = (("premise", "sentence1"), ("hypothesis", "sentence2"))
    label_column = ("label", "gold_label")


class Mrpc(Classification):
    name, folder, hub = "mrpc", "MRPC", HubDataset(GLUE, "mrpc")
    summary = "Whether two sentences from the news are paraphrases, by Microsoft's raters (Dolan and Brockett 2005)."
    rows = {"train": 3668, "validation": 408, "test": 1725}
    typical_tokens = 75
    classes = ("not_equivalent", "equivalent")
    metrics = ("f1", "accuracy")
    text_columns = (("sentence1", "#1 String"), ("sentence2", "#2 String"))
    label_column = ("label", "Quality")


class Rte(Classification):
    name, folder, hub = "rte", "RTE", HubDataset(GLUE, "rte")
    is_symmetric = False
    summary = "Whether a passage entails a sentence (the PASCAL and TAC challenges)."
    rows = {"train": 2490, "validation": 277, "test": 3000}
    typical_tokens = 85
    classes = ("entailment", "not_entailment")


class Cola(Classification):
    name, folder, hub = "cola", "CoLA", HubDataset(GLUE, "cola")
    summary = "Whether linguists took an English sentence for grammatical (Warstadt et al. 2019)."
    rows = {"train": 8551, "validation": 1043, "test": 1063}
    typical_tokens = 15
    classes = ("unacceptable", "acceptable")
    metrics = ("matthews_correlation", "accuracy")
    text_columns = (("sentence",),)
    file_format = FileFormat(default_header=("source", "label", "mark", "sentence"))
