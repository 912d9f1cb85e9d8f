"""The models that a study pre-trains for its arms."""

from dataclasses import asdict, dataclass
from pathlib import Path

from prelingual.datasets_scripts import natural
from prelingual.datasets_scripts.config import PAPER_TOKENS
from prelingual.datasets_scripts.corpus import language_under
from prelingual.datasets_scripts.names import parse_name
from prelingual.datasets_scripts.sources import is_built
from prelingual.runs import Json
from prelingual.studies.design import Arm
from prelingual.studies.jobs import Job, Work, folder_for
from prelingual.studies.keys import ROW_LENGTHS
from prelingual.studies.references import Input, planned_reference, stored_reference, text_identity
from prelingual.studies.sources import Sources
from prelingual.training.config import PretrainConfig
from prelingual.training.corpora import corpus_for, require_fit
from prelingual.training.presets import PRESETS
from prelingual.training.trackers import check_trackers


@dataclass(frozen=True)
class PreTraining:
    """Plans the study's own models."""

    preset: str
    reference: Input | None
    sources: Sources
    out: Path

    def model(self, arm: Arm, seed: int, for_task: Json) -> Input:
        """Scratch is a run of no steps, which gives it the other arms' architecture and tokenizer."""
        flags: Json = {"preset": self.preset, **arm.pretrain, **for_task, "seed": seed}
        flags["language"] = (
            f"{arm.language}{''.join(f',{key}={flags.pop(key)}' for key in ROW_LENGTHS if key in flags)}"
        )
        if arm.is_scratch:
            flags = {"preset": flags["preset"], "language": "uniform", "steps": 0}
        config = PretrainConfig(**flags)
        check_trackers(config.track)
        corpus, own = self._corpus(config)
        rows, recipe, vocab_size = corpus.identity, PRESETS[flags["preset"]], corpus.vocab_size or 0
        require_fit(rows["parameters"]["max_length"])
        training = asdict(recipe.pretraining.with_flags(config))
        identity = {"corpus": rows, "architecture": recipe.architecture, "training": training}
        title = "scratch" if arm.is_scratch else f"{Path(config.language).name}, seed {seed}"
        folder = folder_for(self.out, "pretrain", f"{rows['name']} {seed}" if arm.language else title, identity)
        mean_length = (rows["parameters"]["min_length"] + rows["parameters"]["max_length"]) / 2 + 2
        work = Work(recipe.architecture, vocab_size, training["steps"], training["batch_size"] * mean_length)
        job = Job(
            "pretrain",
            f"pretrain {title}",
            folder,
            {**flags, "language": corpus.location, **own},
            corpus.jobs,
            work=work,
        )
        return Input(str(folder), identity, vocab_size, (*job.needs, job), flags["preset"])

    def _corpus(self, config: PretrainConfig) -> tuple[Input, Json]:
        """With the flags that `pretrain` takes for it."""
        defaults = PRESETS[config.preset or self.preset].language
        reference = stored_reference(str(config.reference)) if config.reference else self.reference
        if config.language.startswith(natural.PREFIX):
            return self._text(config, reference, defaults), {"reference": None, "tokens": None}
        if is_built(config.language):
            corpus = corpus_for(config, None)
            return Input(corpus.published or config.language, corpus.recipe, corpus.vocab_size), {"reference": None}
        size = reference.vocab_size if reference else None
        language = language_under(parse_name(config.language), size, defaults)
        rows: Json = {"name": language.name, "version": language.version, "parameters": asdict(language)}
        rows |= {"tokens": config.tokens, "reference": reference and reference.identity}
        planned = Input(config.language, rows, size or language.vocab_size, reference.jobs if reference else ())
        return planned, {"reference": reference and reference.location}

    def _text(self, config: PretrainConfig, reference: Input | None, defaults: dict[str, int]) -> Input:
        """Built once for all its seeds. It gets a tokenizer of its own, unless the study's was made from it."""
        name = natural.TextName.parse(config.language)
        source, part = self.sources.text(name.source, name.config)
        shape = name.shape(reference.vocab_size if reference else None, defaults)
        text = {"text": text_identity(source), "config": part, "column": [name.column]}
        made_from = reference and {**reference.identity, "column": list(reference.identity.get("column", ()))}
        if not reference or not (config.reference or (made_from and text.items() <= made_from.items())):
            own = {"corpus": source, "config": part, "column": [name.column], "tokens": config.tokens or PAPER_TOKENS}
            reference = planned_reference({**own, "vocab_size": shape.vocab_size}, self.out)
        rows = {"name": natural.NAME, "version": natural.VERSION, "parameters": asdict(shape), **text}
        rows |= {"tokens": config.tokens, "reference": reference.identity}
        folder = folder_for(self.out, "corpora", Path(source).name, rows)
        language = str(natural.TextName(source, part, name.column, asdict(shape)))
        flags = {"language": language, "reference": Path(reference.location), "tokens": config.tokens, "out": folder}
        job = Job("corpora", f"tokenise {Path(name.source).name}", folder / "default", flags, reference.jobs)
        return Input(str(folder), rows, shape.vocab_size, (*reference.jobs, job))
