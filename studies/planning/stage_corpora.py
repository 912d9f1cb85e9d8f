"""The corpus of one stage of a study, named by content though its reference may be yet to be made."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

from prelingual.datasets_scripts.config import PAPER_TOKENS
from prelingual.datasets_scripts.corpora import mixtures, natural_text
from prelingual.datasets_scripts.corpora.contamination import Fingerprint
from prelingual.datasets_scripts.corpora.corpus import Corpus, language_under
from prelingual.datasets_scripts.corpora.language_spec import Part, join_parts, split_parts
from prelingual.datasets_scripts.corpora.opening import drawn_name, is_built, is_drawn, open_corpus
from prelingual.datasets_scripts.tasks.language_modeling import LanguageModeling
from prelingual.errors import require
from prelingual.runs import Json
from prelingual.studies.planning.folders import RunFolders
from prelingual.studies.planning.inputs import PlannedData, planned_reference, stored_reference, text_identity
from prelingual.studies.planning.jobs import Job
from prelingual.studies.planning.study_tasks import StudyTask
from prelingual.studies.spec.data_sources import DataSources
from prelingual.training.config import PretrainConfig
from prelingual.training.recipes.pretraining import PretrainingRecipe


class ScoredText(NamedTuple):
    """The passages of an `lm` task that an arm is scored on, which its pre-training must not meet."""

    task: StudyTask
    trial: tuple[int | None, float] | None
    """If the arm tries learning rates: the `train_rows` and `holdout` that choose the passages which those score."""

    def passages(self) -> list[str]:
        task = self.task.task
        if not self.task.is_read:
            return []
        splits = [*map(task.load, task.scored), *(task.trial_split(*self.trial)[1:] if self.trial else ())]
        return [passage for split in splits for passage in split.all_texts()]


@dataclass(frozen=True)
class Corpora:
    reference: PlannedData | None
    sources: DataSources
    folders: RunFolders
    scored: list[ScoredText]
    left_out: dict[Path, Callable[[], list[str]]]
    """Filled in here: for each text to build, a function that reads the passages it must leave out."""

    def plan(self, recipe: PretrainingRecipe) -> tuple[PlannedData, Json]:
        """With the flags that `pretrain` takes for it."""
        config, defaults = recipe.config, recipe.language_defaults
        reference = stored_reference(str(config.reference)) if config.reference else self.reference
        parts = split_parts(config.language)
        # Among other parts or after another stage, a text must keep to the ids that those have.
        shared = bool(config.reference) or len(parts) > 1 or bool(recipe.start)
        planned = [self._part(part, config, reference, defaults, shared) for part in parts]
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
        return PlannedData(language, rows, max(each.vocab_size for each in planned), jobs), flags

    def _part(
        self, part: Part, config: PretrainConfig, reference: PlannedData | None, defaults: dict[str, int], shared: bool
    ) -> PlannedData:
        if part.is_text:
            planned = self._text(part.language, config.tokens, reference, defaults, shared)
        elif is_built(part.language):
            corpus = open_corpus(
                part.language, tokens=config.tokens if len(split_parts(config.language)) == 1 else None
            )
            share = self._share_scored(corpus)
            require(
                not share,
                f"{part.language} holds about {share:.0%} of the passages that lm scores. "
                "Name its text as text:PATH, and the study leaves those out.",
            )
            planned = PlannedData(corpus.published or part.language, corpus.recipe, corpus.vocab_size)
        else:
            size = reference.vocab_size if reference else None
            language = language_under(drawn_name(part.language), size, defaults)
            if language.needs_reference and reference:
                self._require_uncounted(reference, language.name)
            rows: Json = {"name": language.name, "version": language.version, "parameters": language.parameters}
            rows |= {"tokens": config.tokens, "reference": reference and reference.identity}
            # A file that is edited while the study runs then stops its jobs, and is not taken for the one planned.
            pin = f",digest={language.parameters['digest']}" if "digest" in language.parameters else ""
            planned = PlannedData(
                part.language + pin, rows, size or language.vocab_size, reference.jobs if reference else ()
            )
        return replace(planned, identity={**planned.identity, "control": part.control}) if part.control else planned

    def _text(
        self, language: str, tokens: int | None, reference: PlannedData | None, defaults: dict[str, int], shared: bool
    ) -> PlannedData:
        """Built once for all its seeds. It gets a tokenizer of its own, unless the study's was made from it."""
        name = natural_text.TextName.parse(language)
        source, part = self.sources.text(name.source, name.config)
        shape = name.shape(reference.vocab_size if reference else None, defaults)
        text = {"text": text_identity(source), "config": part, "column": [name.column]}
        made_from = reference and {**reference.identity, "column": list(reference.identity.get("column", ()))}
        if not reference or not (shared or (made_from and text.items() <= made_from.items())):
            own = {"corpus": source, "config": part, "column": [name.column], "tokens": tokens or PAPER_TOKENS}
            reference = planned_reference({**own, "vocab_size": shape.vocab_size}, self.folders.out)
        rows = {"name": natural_text.NAME, "version": natural_text.VERSION, "parameters": asdict(shape), **text}
        rows |= {"tokens": tokens, "reference": reference.identity}
        without = {each.task.name: [each.task.identity, each.trial] for each in self.scored}
        folder, rows = self.folders.choose_corpus(
            Path(source).name, rows, without, lambda stored: not self._share_scored(open_corpus(str(stored)))
        )
        language = str(natural_text.TextName(source, part, name.column, asdict(shape)))
        flags = {"language": language, "reference": Path(reference.location), "tokens": tokens, "out": folder}
        title = f"tokenise {Path(name.source).name}"
        job = Job("corpora", title, folder / "default", flags, reference.jobs)
        self.left_out[job.folder] = self._passages
        return PlannedData(str(folder), rows, shape.vocab_size, (*reference.jobs, job))

    def _passages(self) -> list[str]:
        return [passage for each in self.scored for passage in each.passages()]

    def _share_scored(self, corpus: Corpus) -> float:
        if not (self.scored and corpus.reference and "text" in corpus.recipe):
            return 0
        return Fingerprint.of(corpus).share_of(self._passages(), corpus.reference.tokenizer)

    def _require_uncounted(self, reference: PlannedData, language: str) -> None:
        """A language that is drawn from a text's pairs of words would teach those of the scored passages too."""
        counted = reference.identity.get("text")
        for each in self.scored:
            assert isinstance(each.task.task, LanguageModeling)
            source = text_identity(each.task.task.text_source()[0])
            require(
                not (set(source) & set(counted) if type(source) is type(counted) is list else source == counted),
                f"{language} is drawn from the reference's word pairs, which include those of the passages that "
                f'{each.task.name} scores. Use reference = {{ task = "{each.task.name}" }}, which has its training '
                "text alone.",
            )
