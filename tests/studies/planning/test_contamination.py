"""No model is pre-trained on the passages that the task `lm` scores it on."""

import random
from pathlib import Path

import numpy as np
import pytest
from support.commands import fails, read, run
from support.data import task_of
from support.studies import results, write_study

from prelingual.datasets_scripts.corpora import contamination
from prelingual.datasets_scripts.corpora.opening import open_corpus

STUDY = """
tasks = [{{ task = "lm,words=6144", data = "text.txt" }}]
reference = {{ task = "lm,words=6144", vocab_size = 120 }}
pretrain = {{ objective = "causal", steps = 1, batch_size = 4 }}
finetune = {{ steps = 1, batch_size = 4, lr = {rates} }}
arms.text = {{ language = "{language}" }}
"""


@pytest.fixture(autouse=True)
def _text(_own_folder):
    rng = random.Random(0)
    words = rng.choices(["".join(rng.choices("abdeiklm", k=3)) for _ in range(40)], k=20_000)
    Path("text.txt").write_text("\n".join(" ".join(words[first : first + 10]) for first in range(0, 20_000, 10)))
    Path("copy.csv").write_text("text\n" + "\n".join(" ".join(words[n : n + 7]) for n in range(0, 20_000, 7)))


@pytest.mark.parametrize("language", ["text:text.txt", "text:copy.csv+echo"])
def test_a_text_arm_is_trained_on_all_but_the_scored_passages(language):
    run(write_study(STUDY.format(language=language, rates="[1e-4, 1e-3]")), "--out out")
    corpus = open_corpus(str(next(Path("out/corpora").iterdir())))
    ids = np.concatenate([block.ids for block in corpus.blocks("train")]).tolist()
    trained = corpus.reference.tokenizer.decode(ids)
    task = task_of("lm,words=6144", "text.txt")
    train, held_out = task.holdout_split(None, 0.1)

    def share_trained_on(examples):
        phrases = [text.split()[first : first + 8] for text in examples.all_texts() for first in range(32, 216, 8)]
        return np.mean([" ".join(phrase) in trained for phrase in phrases])

    splits = task.load("validation"), task.load("test"), held_out, train
    assert [share_trained_on(split) for split in splits] == [0, 0, 0, 1]
    assert results("out")


def test_a_built_text_or_word_pairs_that_hold_the_scored_passages_are_refused():
    run("build text:copy.csv,vocab_size=120,min_length=8,max_length=48 --out built")
    assert "of the passages that lm scores" in fails(write_study(STUDY.format(language="built", rates=1e-3)))
    study = STUDY.format(language="bigram", rates=1e-3).replace(
        '{ task = "lm,words=6144", v', '{ corpus = "text.txt", v'
    )
    assert "drawn from the reference's word pairs" in fails(write_study(study))


def test_a_model_is_not_scored_on_text_that_it_or_its_start_was_pretrained_on(text):
    run("pretrain --language text:copy.csv,vocab_size=120 --steps 1 --out first")
    run("pretrain --language echo --from first --steps 1 --out second")
    for command in ("finetune --steps 1 --model first", "evaluate --max-length 50 --model second"):
        assert "first was pre-trained on about" in fails(command, "--task lm,words=6144 --data text.txt --out out")
    run("finetune --steps 1 --model second --task lm --out out --data", text)
    assert read("out")["metrics"]["test"]["loss"] > 0


def test_lm_does_not_train_on_an_earlier_copy_of_its_scored_end():
    text = Path("text.txt").read_text()
    Path("twice.txt").write_text(f"{text} shifted {text}")
    task = task_of("lm", "twice.txt")
    trained = " ".join(task.load("train").all_texts())
    assert not any(passage[300:400] in trained for passage in task.load("validation").all_texts())
    assert 100 < len(task.load("train")) < 0.85 * 40_000 / 256


@pytest.mark.parametrize("seed", range(5))
def test_exactly_the_shared_windows_are_left_out(seed, monkeypatch):
    monkeypatch.setattr(contamination, "TOKENS_AT_ONCE", 100)
    rng, size = np.random.default_rng(seed), contamination.WINDOW
    ids = rng.integers(50, size=1000).astype(np.int32)
    scored = np.concatenate([ids[first : first + rng.integers(20, 150)] for first in rng.integers(1000, size=5)])
    windows = {tuple(scored[first : first + size]) for first in range(len(scored) - size + 1)}
    starts = [first for first in range(len(ids)) if tuple(ids[first : first + size]) in windows]
    expected = np.delete(ids, [first + offset for first in starts for offset in range(size)])
    assert starts and np.array_equal(np.concatenate(list(contamination.leave_out(ids, scored))), expected)
