"""The `reference` command."""

import json
from collections.abc import Iterator
from hashlib import sha256
from tempfile import TemporaryFile
from typing import IO

from prelingual.console import note
from prelingual.datasets_scripts.config import ReferenceConfig
from prelingual.datasets_scripts.frequencies import entropy
from prelingual.datasets_scripts.reference import REFERENCE_FILES
from prelingual.datasets_scripts.texts import read_texts
from prelingual.datasets_scripts.wordpiece import learn_reference
from prelingual.digests import LENGTH
from prelingual.errors import require
from prelingual.runs import Json, Run, read_result, read_run, require_unused

WORDS_PER_BATCH = 500_000


def reference(config: ReferenceConfig) -> Json:
    if read_run(config.out) is None:
        require_unused(config.out)  # before a long download
    # Learning takes three passes. A copy on disk keeps memory flat, and downloads a Hub corpus once.
    with TemporaryFile() as spool:
        text = _copy(config, spool)
        recipe = {"text": text, "vocab_size": config.vocab_size}
        inputs = {"corpus": config.corpus, "config": config.config, "task": config.task}
        run = Run(config.out, "reference", recipe, REFERENCE_FILES, details={"inputs": inputs})
        run.check(config.overwrite)
        result = None if config.overwrite else read_result(config.out)
        if result is None:
            note(f"Learning up to {config.vocab_size:,} pieces from {text['words']:,} words")
            learned = learn_reference(lambda: _replay(spool), config.vocab_size)
            counts = learned.frequencies.unigrams
            result = {
                "digest": learned.digest,
                "vocab_size": learned.vocab_size,
                "tokens": int(counts.sum()),
                "unigram_entropy": entropy(counts),
            }
            with run.claim(config.overwrite):
                learned.save(config.out)
                run.finish(result)
    print(
        f"{config.out}: a vocabulary of {result['vocab_size']:,}, counted on {result['tokens']:,} tokens. "
        f"Uni-gram entropy {result['unigram_entropy']:.2f} nats."
    )
    return result


def _copy(config: ReferenceConfig, spool: IO[bytes]) -> Json:
    """Write the text as one JSON list to a line, and describe it."""
    state, total = sha256(), 0
    for batch, words in _batches(config):
        line = json.dumps(batch, ensure_ascii=False).encode() + b"\n"
        state.update(line)
        spool.write(line)
        total += words
    require(total, f"{config.corpus or config.task} holds no text.")
    return {"digest": state.hexdigest()[:LENGTH], "words": total}


def _batches(config: ReferenceConfig) -> Iterator[tuple[list[str], int]]:
    batch, held, left = [], 0, config.tokens
    for text in read_texts(config):
        if words := text.split()[:left]:
            batch.append(" ".join(words))
            held += len(words)
            left = left and left - len(words)
        if left == 0:
            break
        if held >= WORDS_PER_BATCH:
            yield batch, held
            batch, held = [], 0
    yield batch, held


def _replay(spool: IO[bytes]) -> Iterator[list[str]]:
    spool.seek(0)
    return map(json.loads, spool)
