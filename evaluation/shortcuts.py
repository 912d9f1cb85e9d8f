"""Predictors that use no transformer. A model has shown something only where it beats them."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge

from prelingual.datasets_scripts.examples import Examples
from prelingual.datasets_scripts.tasks.base import Task

Predictor = Callable[[Examples], np.ndarray]
WORD = r"[^\s!-/:-@\[-`{-~]+"  # not \w, which would cut Kannada at its vowel signs


def shortcuts_for(task: Task) -> dict[str, Callable[[Examples], Predictor]]:
    """Each makes a predictor from the training rows, with settings that are fixed."""
    if not task.classes and len(task.text_columns) == 2:
        return {"tfidf-cosine": lambda train: partial(_cosine, train), "jaccard": lambda _: _jaccard}
    return {"bag-of-words": partial(_bag_of_words, task)}


def _bag_of_words(task: Task, train: Examples) -> Predictor:
    """A linear model on TF-IDF. For a pair: on each text, the words that they share, and how many those are."""
    words = _vectorizer().fit(train.all_texts())

    def features(examples: Examples) -> sparse.spmatrix:
        sides = [words.transform(texts) for texts in zip(*examples.texts, strict=True)]
        if len(sides) == 2:
            shared = sides[0].multiply(sides[1])
            sides += [shared.sqrt(), np.column_stack([shared.sum(1), _jaccard(examples)])]
        return sparse.hstack([sparse.csr_matrix(side) for side in sides]).tocsr()

    model = (LogisticRegression(max_iter=1000) if task.classes else Ridge()).fit(features(train), train.labels)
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
