"""Pre-training: `prelingual pretrain`, or `accelerate launch training/pretrain.py` with the same flags."""

import sys
from functools import partial
from pathlib import Path

from prelingual.cli import main
from prelingual.datasets_scripts.contamination import FINGERPRINT, Fingerprint
from prelingual.evaluation.learning import advice, verdict
from prelingual.modeling.architectures import is_causal
from prelingual.modeling.models import Whole
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import Runtime
from prelingual.modeling.targets import MASKING
from prelingual.outcomes import Outcome
from prelingual.runs import Json
from prelingual.training.config import PretrainConfig
from prelingual.training.exposure import exposure
from prelingual.training.objectives import language_modelling
from prelingual.training.origins import origin_of
from prelingual.training.stage import Stage
from prelingual.training.validation import validate


def pretrain(config: PretrainConfig) -> Outcome:
    model, tokenizer, corpus, training, recipe, inputs = origin_of(config)
    causal = is_causal(model.config)

    def scores(folder: Path, processes: Processes, runtime: Runtime, cost: Json) -> Json:
        if "text" in corpus.recipe:  # by which lm can tell that it would score what this run trained on
            processes.on_main(lambda: Fingerprint.of(corpus).save(folder / FINGERPRINT))
        validation, learned = validate(model, corpus, bool(training.steps or config.from_), processes, runtime)
        met = processes.on_main(lambda: exposure(corpus, training, cost["tokens"]))
        return {"metrics": {"validation": validation}, "learned": learned, "corpus": met}

    return Stage(
        name="pretrain",
        title=corpus.title,
        recipe={
            **recipe,
            "corpus": {**corpus.recipe, "digest": corpus.digest},
            "objective": {"name": "causal"} if causal else {"name": "mlm", **MASKING},
        },
        inputs={
            **inputs,
            "language": config.language,
            "published": corpus.published,
            "reference": config.reference and str(config.reference),
        },
        trainee=Whole(model, tokenizer),
        longest=corpus.longest + 2,
        training=training,
        objective=language_modelling(
            corpus.block_sizes("train"), partial(corpus.block, "train"), corpus.vocab_size, training, causal
        ),
        score=scores,
        summary=partial(_summary, corpus.recipe, causal),
    ).run(config)


def _summary(corpus: Json, causal: bool, folder: Path, result: Json) -> str:
    scores, hidden = result["metrics"]["validation"], "the rows' own tokens" if causal else "<mask>"
    shuffled = f"{scores['shuffled_loss']:.2f} with the rows shuffled and " if "shuffled_loss" in scores else ""
    return (
        f"{folder}: validation loss {scores['loss']:.2f}. At {hidden} it is {scores['masked_loss']:.2f}, against "
        f"{shuffled}a uni-gram entropy of {scores['unigram_entropy']:.2f}.\n"
        f"{verdict(corpus, result)} {advice(corpus, result)}"
    ).rstrip()


if __name__ == "__main__":
    main(["pretrain", *sys.argv[1:]])
