"""The `baselines` command: how well a task can be solved without a transformer.

It scores the best constant answer, and "shortcuts": simple models such as a bag of words.
"""

import re
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import zip_longest
from operator import eq
from pathlib import Path
from unicodedata import normalize

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from prelingual.console import print_table
from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.readers.words import UNSPACED_RUN, unspaced_share
from prelingual.datasets_scripts.tasks import open_task
from prelingual.datasets_scripts.tasks.base import ChallengeSet, Classification, LabelledTask, Regression, Task
from prelingual.datasets_scripts.tasks.examples import Examples
from prelingual.datasets_scripts.tasks.relatives import overlap, overlap_notes
from prelingual.datasets_scripts.tasks.skills import Skill
from prelingual.datasets_scripts.tasks.symbols import SymbolTask
from prelingual.errors import require
from prelingual.evaluation.config import BaselinesConfig
from prelingual.evaluation.metrics import best_constant, measure
from prelingual.evaluation.predictions import describe_task, predictions_file, write_predictions
from prelingual.model_cards.markdown import points
from prelingual.runs import Json, Outcome, Run
from prelingual.seeds import stream

CONSTANT = "constant"
WORD = re.compile(r"[^\s!-/:-@\[-`{-~]+")  # not \w, which would cut Kannada at its vowel signs
MIN_UNSPACED_SHARE = 0.02  # with less, the training text only quotes a script that has no spaces
LONGEST_NGRAM = 4

type Predictor = Callable[[Examples], np.ndarray]
type Analyzer = Callable[[str], list[str]]
"""A function that splits a text into the terms that are counted."""


def baselines(config: BaselinesConfig) -> Outcome:
    """Fit and score the task's baselines, save them as a run, and print a table of their scores."""
    task = open_task(config)
    require(isinstance(task, LabelledTask), f"{task.name} has no shortcuts. Its control is `finetune --reinit all`.")
    train = _training_task(task, config).training_rows(config.train_rows)
    loaded = {split: task.load(split) for split in task.scored}
    splits = {split: labelled for split, examples in loaded.items() if len(labelled := examples.labelled())}
    shortcuts = shortcuts_for(task)
    files = [predictions_file(split, name) for name in shortcuts for split in loaded]
    details = {"inputs": {"data": str(config.data) if config.data else None}}
    recipe: Json = {"task": describe_task(task, {"train": train, **splits})}
    if _analyzer(train) is _words_and_ngrams:
        recipe["longest_ngram"] = LONGEST_NGRAM
    run = Run(config.out, "baselines", recipe, files, details=details)
    with run.claim(config.overwrite) as result:
        if result is None:
            scores = {}
            if not isinstance(task, Skill):  # whose best constant answer is among its shortcuts
                scores[CONSTANT] = {split: _scores(task, examples, None) for split, examples in splits.items()}
            for name, fit in shortcuts.items():
                predict = fit(train)
                scores[name] = {}
                for split, examples in (loaded | splits).items():  # a split with no labels gets only predictions
                    predictions = predict(examples)
                    write_predictions(run.folder / predictions_file(split, name), task, examples, predictions)
                    if split in splits:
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


def shortcuts_for(task: Task) -> dict[str, Callable[[Examples], Predictor]]:
    """Return the task's shortcuts by name. Each fits a predictor to the training rows, with fixed hyperparameters."""
    if isinstance(task, Skill):
        copying = {"random-copy": lambda train: partial(_random_copy, task.copied_from)} if task.copied_from else {}
        return {"commonest-by-position": _commonest_by_position, **copying}
    if isinstance(task, SymbolTask):
        by_task = {"listops": ("root-operator", _root_operator), "cifar10": ("linear-pixels", _linear_pixels)}
        name, shortcut = by_task.get(task.name, ("linear-letter-counts", partial(_linear_letter_counts, task)))
        return {"majority-class": _majority, name: shortcut}
    if isinstance(task, Regression) and len(task.text_columns) == 2:
        return {
            "tfidf-cosine": lambda train: partial(_cosine, train),
            "jaccard": lambda train: partial(_jaccard, _analyzer(train)),
        }
    return {"bag-of-words": partial(_bag_of_words, task)}


def _training_task(task: Task, config: BaselinesConfig) -> Task:
    """Return the task to fit on: the task itself, or for a challenge set the task whose models it tests."""
    if not isinstance(task, ChallengeSet):
        return task
    data = config.data
    if config.train_data == "hub":
        data = None
    elif config.train_data:
        data = Path(config.train_data)
    require(
        not (data and data.is_file()),
        f"{task.name} is scored after training on {task.trained_on}. Name that task's folder as --train-data.",
    )
    return open_task(TaskConfig(task=task.trained_on, data=data))


def _scores(task: Task, examples: Examples, predictions: np.ndarray | None) -> Json:
    """Compute the task's metrics. If `predictions` is None, score the best constant answer for each metric."""
    labels = examples.labels
    scores = {}
    for metric in task.metrics:
        answers = np.full(len(labels), best_constant(metric, labels)) if predictions is None else predictions
        scores[metric] = measure(task.scorers.get(metric, metric), labels, answers)
    return {**scores, "n": len(labels)}


def _majority(train: Examples) -> Predictor:
    return lambda examples: np.full(len(examples), np.bincount(train.labels.astype(int)).argmax())


def _commonest_by_position(train: Examples) -> Predictor:
    """For a skill, answer with the commonest token at each position of the training answers."""
    columns = zip_longest(*(answer.split() for _, answer in train.texts))
    guess = [Counter(filter(None, column)).most_common(1)[0][0] for column in columns]
    return lambda examples: np.array(
        [sum(map(eq, guess, answer.split(), strict=False)) for _, answer in examples.texts], float
    )


def _random_copy(candidates: range, examples: Examples) -> np.ndarray:
    """For a skill, answer with random tokens of the prompt, among those that could be in an answer."""
    rng, words = stream(0, "random copy"), set(map(str, candidates))
    right = []
    for prompt, answer in (map(str.split, row) for row in examples.texts):
        guess = rng.choice([word for word in prompt if word in words] or prompt, len(answer))
        right.append(sum(map(eq, guess, answer, strict=True)))
    return np.array(right, float)


def _root_operator(train: Examples) -> Predictor:
    """For ListOps, predict the most common label among the training rows that have the same outermost operator."""

    def roots(examples: Examples) -> np.ndarray:
        return examples.sequences.ids[examples.sequences.offsets[:-1]]

    counts = np.zeros((256, 10))
    np.add.at(counts, (roots(train), train.labels.astype(int)), 1)
    return lambda examples: counts.argmax(1)[roots(examples)]


def _linear_pixels(train: Examples) -> Predictor:
    # With a weaker penalty, the 1,024 weights of each class would memorise the training images.
    return _logistic_regression(lambda examples: examples.sequences.ids.reshape(len(examples), -1), train, 1e3)


def _linear_letter_counts(task: SymbolTask, train: Examples) -> Predictor:
    """Fit a linear model to the share of each symbol in a row, and the logarithm of the row's length."""

    def features(examples: Examples) -> np.ndarray:
        rows = examples.sequences
        shape = (len(examples), len(task.alphabet))
        counts = sparse.csr_array((np.ones(len(rows.ids)), rows.ids, rows.offsets), shape).toarray()
        return np.column_stack([counts / rows.lengths[:, None], np.log(rows.lengths)])

    return _logistic_regression(features, train, 1.0)


def _logistic_regression(features: Predictor, train: Examples, penalty: float) -> Predictor:
    model = make_pipeline(StandardScaler(), LogisticRegression(alpha=penalty, max_iter=1000, tol=1e-3))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # a sample has few proteins per fold
        model.fit(features(train).astype(np.float32), train.labels)
    return lambda examples: model.predict(features(examples).astype(np.float32))


def _bag_of_words(task: Task, train: Examples) -> Predictor:
    """Fit a linear model to TF-IDF features.

    For a pair, the features are the words of each text, the words that they share, and their cosine and Jaccard
    similarity.
    """
    split = _analyzer(train)
    require(any(map(split, train.all_texts())), "The training texts hold no words, so there is no bag of words to fit.")
    words = TfidfVectorizer(analyzer=split).fit(train.all_texts())

    def features(examples: Examples) -> sparse.spmatrix:
        sides = [words.transform(texts) for texts in zip(*examples.texts, strict=True)]
        if len(sides) == 2:
            shared = sides[0].multiply(sides[1])
            sides += [shared.sqrt(), np.column_stack([shared.sum(1), _jaccard(split, examples)])]
        return sparse.hstack([sparse.csr_matrix(side) for side in sides]).tocsr()

    model = LogisticRegression(max_iter=1000) if isinstance(task, Classification) else Ridge()
    model.fit(features(train), train.labels)
    return lambda examples: model.predict(features(examples))


def _cosine(train: Examples, examples: Examples) -> np.ndarray:
    """Return the cosine similarity of each pair's TF-IDF vectors, with document frequencies from the training text.

    A word that the training text lacks gets the highest weight, and still matches itself.
    """
    split = _analyzer(train)
    require(any(map(split, examples.all_texts())), "The scored texts hold no words to compare.")
    vocabulary = TfidfVectorizer(analyzer=split).fit(examples.all_texts()).vocabulary_
    words = TfidfVectorizer(analyzer=split, vocabulary=vocabulary).fit(train.all_texts())
    first, second = (words.transform(texts) for texts in zip(*examples.texts, strict=True))
    return np.asarray(first.multiply(second).sum(1)).ravel().round(12)  # equal texts tie at exactly 1


def _jaccard(split: Analyzer, examples: Examples) -> np.ndarray:
    """Return the Jaccard similarity of the two sets of words in each pair."""
    pairs = ((set(split(first)), set(split(second))) for first, second in examples.texts)
    return np.array([len(first & second) / max(len(first | second), 1) for first, second in pairs])


def _analyzer(train: Examples) -> Analyzer:
    return _words_and_ngrams if unspaced_share(train.all_texts()) >= MIN_UNSPACED_SHARE else _words


def _words(text: str) -> list[str]:
    return WORD.findall(normalize("NFC", text).lower())


def _words_and_ngrams(text: str) -> list[str]:
    """Split a text into words, but use character n-grams for Chinese, Thai and other scripts without spaces."""
    parts = UNSPACED_RUN.split(normalize("NFC", text))
    terms = _words(" ".join(parts[::2]))
    for run in parts[1::2]:
        for length in range(1, LONGEST_NGRAM + 1):
            terms += [run[first : first + length] for first in range(len(run) - length + 1)]
    return terms
