"""The corpus of one stage of a study, named by content though its reference may be yet to be made."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

from prelingual.datasets_scripts import mixtures, natural
from prelingual.datasets_scripts.config import PAPER_TOKENS
from prelingual.datasets_scripts.corpus import language_under
from prelingual.datasets_scripts.parts import Part, join_parts, split_parts
from prelingual.datasets_scripts.sources import drawn_name, is_built, is_drawn, open_corpus, require_drawn
from prelingual.errors import require
from prelingual.runs import Json
from prelingual.studies.jobs import Job, folder_for
from prelingual.studies.references import Input, planned_reference, stored_reference, text_identity
from prelingual.studies.sources import Sources
from prelingual.training.config import PretrainConfig


@dataclass(frozen=True)
class Corpora:
    reference: Input | None
    sources: Sources
    out: Path

    def plan(self, config: PretrainConfig, defaults: dict[str, int], continues: bool) -> tuple[Input, Json]:
        """With the flags that `pretrain` takes for it."""
        reference = stored_reference(str(config.reference)) if config.reference else self.reference
        parts = split_parts(config.language)
        # Among other parts or after another stage, a text must keep to the ids that those have.
        shared = bool(config.reference) or len(parts) > 1 or continues
        planned = [self._part(part, config, reference, defaults, shared) for part in parts]
        if config.fresh:
            require_drawn(config.language)
        flags: Json = {"reference": reference.location if reference and any(map(is_drawn, parts)) else None}
        language = join_parts(
            [part._replace(language=each.location) for part, each in zip(parts, planned, strict=True)]
        )
        if len(parts) == 1:
            return replace(planned[0], location=language), flags | ({"tokens": None} if parts[0].is_text else {})
        require(
            reference or sum(part.is_text for part in parts) < 2,
            "Texts in one mixture need the study to have a reference.",
        )
        rows = {
            "name": mixtures.NAME,
            "version": mixtures.VERSION,
            "parameters": mixtures.joint_shape([each.identity["parameters"] for each in planned]),
            "parts": [{**each.identity, "weight": part.weight} for part, each in zip(parts, planned, strict=True)],
            "tokens": config.tokens,
        }
        jobs = tuple(job for each in planned for job in each.jobs)
        return Input(language, rows, max(each.vocab_size or 0 for each in planned), jobs), flags

    def _part(
        self, part: Part, config: PretrainConfig, reference: Input | None, defaults: dict[str, int], shared: bool
    ) -> Input:
        if part.is_text:
            planned = self._text(part.language, config.tokens, reference, defaults, shared)
        elif is_built(part.language):
            corpus = open_corpus(
                part.language, tokens=config.tokens if len(split_parts(config.language)) == 1 else None
            )
            planned = Input(corpus.published or part.language, corpus.recipe, corpus.vocab_size)
        else:
            size = reference.vocab_size if reference else None
            language = language_under(drawn_name(part.language), size, defaults)
            rows: Json = {"name": language.name, "version": language.version, "parameters": language.parameters}
            rows |= {"tokens": config.tokens, "reference": reference and reference.identity}
            # A file that is edited while the study runs then stops its jobs, and is not taken for the one planned.
            pin = f",digest={language.parameters['digest']}" if "digest" in language.parameters else ""
            planned = Input(part.language + pin, rows, size or language.vocab_size, reference.jobs if reference else ())
        return replace(planned, identity={**planned.identity, "control": part.control}) if part.control else planned

    def _text(
        self, language: str, tokens: int | None, reference: Input | None, defaults: dict[str, int], shared: bool
    ) -> Input:
        """Built once for all its seeds. It gets a tokenizer of its own, unless the study's was made from it."""
        name = natural.TextName.parse(language)
        source, part = self.sources.text(name.source, name.config)
        shape = name.shape(reference.vocab_size if reference else None, defaults)
        text = {"text": text_identity(source), "config": part, "column": [name.column]}
        made_from = reference and {**reference.identity, "column": list(reference.identity.get("column", ()))}
        if not reference or not (shared or (made_from and text.items() <= made_from.items())):
            own = {"corpus": source, "config": part, "column": [name.column], "tokens": tokens or PAPER_TOKENS}
            reference = planned_reference({**own, "vocab_size": shape.vocab_size}, self.out)
        rows = {"name": natural.NAME, "version": natural.VERSION, "parameters": asdict(shape), **text}
        rows |= {"tokens": tokens, "reference": reference.identity}
        folder = folder_for(self.out, "corpora", Path(source).name, rows)
        language = str(natural.TextName(source, part, name.column, asdict(shape)))
        flags = {"language": language, "reference": Path(reference.location), "tokens": tokens, "out": folder}
        job = Job("corpora", f"tokenise {Path(name.source).name}", folder / "default", flags, reference.jobs)
        return Input(str(folder), rows, shape.vocab_size, (*reference.jobs, job))
