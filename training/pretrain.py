"""Pre-training: `prelingual pretrain`, or `accelerate launch training/pretrain.py` with the same flags."""

import sys
from pathlib import Path

from prelingual.cli import main
from prelingual.datasets_scripts.sources import open_reference
from prelingual.datasets_scripts.tokens import integer_tokenizer
from prelingual.modeling.models import Whole, new_roberta
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import Runtime
from prelingual.runs import Json
from prelingual.training.config import PretrainConfig
from prelingual.training.corpora import DEFAULT_PRESET, corpus_for
from prelingual.training.exposure import exposure
from prelingual.training.objectives import MASKING, masked_language_modelling
from prelingual.training.presets import PRESETS
from prelingual.training.stage import Stage
from prelingual.training.validation import validate


def pretrain(config: PretrainConfig) -> Json:
    preset = config.preset or DEFAULT_PRESET
    training = PRESETS[preset].pretraining.with_flags(config)
    corpus = corpus_for(config, open_reference(config.reference))
    architecture = {**PRESETS[preset].architecture, "vocab_size": corpus.vocab_size}
    dropout = {"hidden_dropout_prob": training.dropout, "attention_probs_dropout_prob": training.dropout}
    longest = corpus.recipe["parameters"]["max_length"] + 2
    model = new_roberta({**architecture, **dropout}, preset, training.seed, longest)

    def scores(folder: Path, processes: Processes, runtime: Runtime) -> Json:
        validation = validate(model, corpus, processes, runtime)
        return {"metrics": {"validation": validation}, "corpus": processes.on_main(lambda: exposure(corpus, training))}

    return Stage(
        name="pretrain",
        title=corpus.title,
        recipe={
            "preset": preset,
            "corpus": {**corpus.recipe, "digest": corpus.digest},
            "architecture": architecture,
            "objective": {"name": "mlm", **MASKING},
        },
        inputs={
            "language": config.language,
            "published": corpus.published,
            "reference": config.reference and str(config.reference),
        },
        trainee=Whole(model, corpus.reference.tokenizer if corpus.reference else integer_tokenizer(corpus.vocab_size)),
        longest=longest,
        training=training,
        objective=masked_language_modelling(corpus, training),
        score=scores,
        summary=_summary,
    ).run(config)


def _summary(folder: Path, result: Json) -> str:
    scores = result["metrics"]["validation"]
    return (
        f"{folder}: validation loss {scores['loss']:.2f}. At <mask> it is {scores['masked_loss']:.2f}, against a "
        f"uni-gram entropy of {scores['unigram_entropy']:.2f}: a model that has learned a rule is below that."
    )


if __name__ == "__main__":
    main(["pretrain", *sys.argv[1:]])
