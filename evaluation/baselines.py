"""The `baselines` command: what a task's rows give away without a transformer."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from prelingual.console import print_table
from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.tasks import open_task
from prelingual.datasets_scripts.tasks.base import ChallengeSet, Classification, LabelledTask, Regression, Task
from prelingual.datasets_scripts.tasks.examples import Examples
from prelingual.datasets_scripts.tasks.relatives import overlap, overlap_notes
from prelingual.datasets_scripts.tasks.symbols import SymbolTask
from prelingual.errors import require
from prelingual.evaluation.config import BaselinesConfig
from prelingual.evaluation.metrics import best_constant, measure
from prelingual.evaluation.predictions import describe_task, predictions_file, write_predictions
from prelingual.model_cards.markdown import points
from prelingual.runs import Json, Outcome, Run

CONSTANT = "constant"


def baselines(config: BaselinesConfig) -> Outcome:
    task = open_task(config)
    require(isinstance(task, LabelledTask), f"{task.name} has no shortcuts. Its control is `finetune --reinit all`.")
    teacher = task
    if isinstance(task, ChallengeSet):
        data = None if config.train_data == "hub" else Path(config.train_data) if config.train_data else config.data
        require(
            not (data and data.is_file()),
            f"{task.name} is scored after learning {task.trained_on}. Name that task's folder as --train-data.",
        )
        teacher = open_task(TaskConfig(task=task.trained_on, data=data))
    train = teacher.training_rows(config.train_rows)
    splits = {split: task.load(split) for split in task.scored}
    splits = {
        split: rows.take(known)
        for split, rows in splits.items()
        if len(known := np.flatnonzero(~np.isnan(rows.labels)))
    }
    shortcuts = shortcuts_for(task)
    files = [predictions_file(split, name) for name in shortcuts for split in splits]
    details = {"inputs": {"data": config.data and str(config.data)}}
    run = Run(
        config.out, "baselines", {"task": describe_task(task, {"train": train, **splits})}, files, details=details
    )
    with run.claim(config.overwrite) as result:
        if result is None:
            scores = {CONSTANT: {split: _scores(task, examples, None) for split, examples in splits.items()}}
            for name, fit in shortcuts.items():
                predict, scores[name] = fit(train), {}
                for split, examples in splits.items():
                    predictions = predict(examples)
                    write_predictions(run.folder / predictions_file(split, name), task, examples, predictions)
                    scores[name][split] = _scores(task, examples, predictions)
            result = run.finish({"baselines": scores, "overlap": overlap(train, splits, task.has_phrases)})
    rows = [
        [name, split, f"{scores['n']:,}", *(points(scores[metric]) for metric in task.metrics)]
        for name, by_split in result["baselines"].items()
        for split, scores in by_split.items()
    ]
    print_table(["Baseline", "Split", "Rows", *task.metrics], rows)
    for line in overlap_notes(result):
        print(line)
    return Outcome.of(run, result)


def _scores(task: Task, examples: Examples, predictions: np.ndarray | None) -> Json:
    """With no predictions, each metric gets its own best constant."""
    labels, scores = examples.labels, {}
    for metric in task.metrics:
        answers = np.full(len(labels), best_constant(metric, labels)) if predictions is None else predictions
        scores[metric] = measure(metric, labels, answers)
    return {**scores, "n": len(labels)}


Predictor = Callable[[Examples], np.ndarray]
WORD = r"[^\s!-/:-@\[-`{-~]+"  # not \w, which would cut Kannada at its vowel signs


def shortcuts_for(task: Task) -> dict[str, Callable[[Examples], Predictor]]:
    """Each makes a predictor from the training rows, with settings that are fixed."""
    if isinstance(task, SymbolTask):
        own = {"listops": ("root-operator", _root_operator), "cifar10": ("linear-pixels", _pixels)}
        name, shortcut = own.get(task.name, ("linear-letter-counts", partial(_letter_counts, task)))
        return {"majority-class": _majority, name: shortcut}
    if isinstance(task, Regression) and len(task.text_columns) == 2:
        return {"tfidf-cosine": lambda train: partial(_cosine, train), "jaccard": lambda _: _jaccard}
    return {"bag-of-words": partial(_bag_of_words, task)}


def _majority(train: Examples) -> Predictor:
    return lambda examples: np.full(len(examples), np.bincount(train.labels.astype(int)).argmax())


def _root_operator(train: Examples) -> Predictor:
    """The most common value among the rows that start as this one does."""

    def roots(examples: Examples) -> np.ndarray:
        return examples.sequences.ids[examples.sequences.offsets[:-1]]

    counts = np.zeros((256, 10))
    np.add.at(counts, (roots(train), train.labels.astype(int)), 1)
    return lambda examples: counts.argmax(1)[roots(examples)]


def _pixels(train: Examples) -> Predictor:
    # With a weaker penalty, 1,024 weights to a class would learn the training images by heart.
    return _linear(lambda examples: examples.sequences.ids.reshape(len(examples), -1), train, 1e3)


def _letter_counts(task: SymbolTask, train: Examples) -> Predictor:
    def features(examples: Examples) -> np.ndarray:
        rows, shape = examples.sequences, (len(examples), len(task.alphabet))
        counts = sparse.csr_array((np.ones(len(rows.ids)), rows.ids, rows.offsets), shape).toarray()
        return np.column_stack([counts / rows.lengths[:, None], np.log(rows.lengths)])

    return _linear(features, train, 1.0)


def _linear(features: Predictor, train: Examples, penalty: float) -> Predictor:
    model = make_pipeline(StandardScaler(), LogisticRegression(alpha=penalty, max_iter=1000, tol=1e-3))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # a sample of proteins has few to a fold
        model.fit(features(train).astype(np.float32), train.labels)
    return lambda examples: model.predict(features(examples).astype(np.float32))


def _bag_of_words(task: Task, train: Examples) -> Predictor:
    """A linear model on TF-IDF. For a pair: on each text, the words that they share, and how many those are."""
    words = _vectorizer().fit(train.all_texts())

    def features(examples: Examples) -> sparse.spmatrix:
        sides = [words.transform(texts) for texts in zip(*examples.texts, strict=True)]
        if len(sides) == 2:
            shared = sides[0].multiply(sides[1])
            sides += [shared.sqrt(), np.column_stack([shared.sum(1), _jaccard(examples)])]
        return sparse.hstack([sparse.csr_matrix(side) for side in sides]).tocsr()

    model = (LogisticRegression(max_iter=1000) if isinstance(task, Classification) else Ridge()).fit(
        features(train), train.labels
    )
    return lambda examples: model.predict(features(examples))


def _cosine(train: Examples, examples: Examples) -> np.ndarray:
    """Words are weighted by the training text. One that it lacks counts as the rarest, and still matches itself."""
    words = _vectorizer(_vectorizer().fit(examples.all_texts()).vocabulary_).fit(train.all_texts())
    first, second = (words.transform(texts) for texts in zip(*examples.texts, strict=True))
    return np.asarray(first.multiply(second).sum(1)).ravel().round(12)  # equal texts tie at exactly 1


def _jaccard(examples: Examples) -> np.ndarray:
    split = _vectorizer().build_analyzer()
    pairs = ((set(split(first)), set(split(second))) for first, second in examples.texts)
    return np.array([len(first & second) / max(len(first | second), 1) for first, second in pairs])


def _vectorizer(vocabulary: dict[str, int] | None = None) -> TfidfVectorizer:
    return TfidfVectorizer(token_pattern=WORD, vocabulary=vocabulary)
