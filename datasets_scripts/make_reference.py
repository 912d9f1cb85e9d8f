"""The `reference` command, which learns a tokenizer and token counts from natural text."""

from prelingual.console import note
from prelingual.datasets_scripts.config import ReferenceConfig
from prelingual.datasets_scripts.readers.texts import CachedText, read_texts
from prelingual.datasets_scripts.tasks import text_task
from prelingual.datasets_scripts.tokenization.frequencies import entropy
from prelingual.datasets_scripts.tokenization.reference import REFERENCE_FILES, learn_reference
from prelingual.runs import Outcome, Run, read_result, read_run, require_unused


def reference(config: ReferenceConfig) -> Outcome:
    """Learn a reference from a text or a task's training split and save it, unless `config.out` has it already."""
    if read_run(config.out) is None:
        require_unused(config.out)  # check this first, since the text may take long to download
    if config.corpus:
        texts = read_texts(config.corpus, config.config, config.column)
    else:
        texts = text_task(config.task_config).load("train").all_texts()
    text = CachedText(texts, config.tokens, config.corpus or config.task)
    recipe = {"text": text.identity, "vocab_size": config.vocab_size}
    inputs = {"corpus": config.corpus, "config": config.config, "task": config.task}
    run = Run(config.out, "reference", recipe, REFERENCE_FILES, details={"inputs": inputs})
    run.check(config.overwrite)
    result = None if config.overwrite else read_result(config.out)
    if result is None:
        note(f"Learning a vocabulary of up to {config.vocab_size:,} tokens from {text.words:,} words")
        learned = learn_reference(text.replay, config.vocab_size)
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
    return Outcome.of(run, result)
