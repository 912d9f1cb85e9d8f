"""Plan the corpus of a pre-training stage, and keep the passages that the task `lm` scores out of it.

A corpus is identified by what decides its rows, so it can be named before its reference has been made.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

from prelingual.datasets_scripts.config import PAPER_TOKENS
from prelingual.datasets_scripts.corpora import mixtures, natural_text
from prelingual.datasets_scripts.corpora.contamination import Fingerprint
from prelingual.datasets_scripts.corpora.corpus import Corpus, language_for_reference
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
from prelingual.training.recipes.pretraining import PretrainingRecipe


@dataclass(frozen=True)
class CorpusPlanner:
    """Plans the corpora of one arm's stages."""

    reference: PlannedData | None
    """The study's reference. A stage may name another."""
    sources: DataSources
    folders: RunFolders
    scored_texts: list[ScoredText]
    passages_left_out: dict[Path, Callable[[], list[str]]]
    """The planner fills this in. For the folder of each text to build, a function reads the passages to leave out."""

    def plan(self, recipe: PretrainingRecipe) -> tuple[PlannedData, Json]:
        """Return a stage's corpus, and the flags other than `language` that `pretrain` needs in order to read it."""
        config = recipe.config
        reference = stored_reference(str(config.reference)) if config.reference else self.reference
        parts = split_parts(config.language)
        is_mixture = len(parts) > 1
        corpora = [self._part(part, recipe, reference, is_mixture) for part in parts]
        language = join_parts(
            [part._replace(language=corpus.location) for part, corpus in zip(parts, corpora, strict=True)]
        )
        flags: Json = {"reference": reference.location if reference and any(map(is_drawn, parts)) else None}
        if not is_mixture:
            if parts[0].is_text:
                flags["tokens"] = None  # the job that builds the text has applied this limit
            return replace(corpora[0], location=language), flags

        require(
            reference or sum(part.is_text for part in parts) < 2,
            "A mixture of several texts needs one tokenizer for them all. Give the study a reference.",
        )
        identity = {
            "name": mixtures.NAME,
            "version": mixtures.VERSION,
            "parameters": mixtures.joint_shape([corpus.identity["parameters"] for corpus in corpora]),
            "parts": [{**corpus.identity, "weight": part.weight} for part, corpus in zip(parts, corpora, strict=True)],
            "tokens": config.tokens,
        }
        jobs = tuple(job for corpus in corpora for job in corpus.jobs)
        return PlannedData(language, identity, max(corpus.vocab_size for corpus in corpora), jobs), flags

    def _part(
        self, part: Part, recipe: PretrainingRecipe, reference: PlannedData | None, in_mixture: bool
    ) -> PlannedData:
        """Plan one part of a mixture, or the only part of a language that is not mixed."""
        if part.is_text:
            # In a mixture or after another stage, a text must use the same token ids as the other rows.
            must_share_ids = bool(recipe.config.reference or in_mixture or recipe.start)
            corpus = self._natural_text(part.language, recipe, reference, must_share_ids)
        elif is_built(part.language):
            corpus = self._built_corpus(part.language, None if in_mixture else recipe.config.tokens)
        else:
            corpus = self._generated_language(part.language, recipe, reference)
        return replace(corpus, identity={**corpus.identity, "control": part.control}) if part.control else corpus

    def _built_corpus(self, name: str, tokens: int | None) -> PlannedData:
        """Describe a dataset that `prelingual build` has already written."""
        corpus = open_corpus(name, tokens=tokens)
        share = self._contaminated_share(corpus)
        require(
            not share,
            f"{name} holds about {share:.0%} of the passages that lm scores. "
            "Give its text as text:PATH instead, so that the study can leave those passages out.",
        )
        return PlannedData(corpus.published or name, corpus.recipe, corpus.vocab_size)

    def _generated_language(self, name: str, recipe: PretrainingRecipe, reference: PlannedData | None) -> PlannedData:
        """Describe an artificial language. It needs no job of its own, since `pretrain` draws the rows as it goes."""
        vocab_size = reference.vocab_size if reference else None
        language = language_for_reference(drawn_name(name), vocab_size, recipe.language_defaults)
        if language.needs_reference and reference:
            self._require_uncontaminated(reference, language.name)
        identity = {
            "name": language.name,
            "version": language.version,
            "parameters": language.parameters,
            "tokens": recipe.config.tokens,
            "reference": reference.identity if reference else None,
        }
        if "digest" in language.parameters:
            # Pin the user's Python file. If it is edited while the study runs, its jobs fail rather than use the edit.
            name += f",digest={language.parameters['digest']}"
        return PlannedData(name, identity, vocab_size or language.vocab_size, reference.jobs if reference else ())

    def _natural_text(
        self, language: str, recipe: PretrainingRecipe, reference: PlannedData | None, must_share_ids: bool
    ) -> PlannedData:
        """Plan the job that tokenises a text, once for all seeds.

        The text gets a tokenizer of its own, unless `reference` was made from it or `must_share_ids` is set.
        """
        tokens = recipe.config.tokens
        name = natural_text.TextName.parse(language)
        source, hub_config = self.sources.find_text(name.source, name.config)
        shape = name.shape(reference.vocab_size if reference else None, recipe.language_defaults)
        text = {"text": text_identity(source), "config": hub_config, "column": [name.column]}
        if not reference or not (must_share_ids or _is_made_from(reference, text)):
            reference_flags = {
                "corpus": source,
                "config": hub_config,
                "column": [name.column],
                "tokens": tokens or PAPER_TOKENS,
                "vocab_size": shape.vocab_size,
            }
            reference = planned_reference(reference_flags, self.folders.out)

        identity = {
            "name": natural_text.NAME,
            "version": natural_text.VERSION,
            "parameters": asdict(shape),
            **text,
            "tokens": tokens,
            "reference": reference.identity,
        }
        without = {scored.task.name: [scored.task.identity, scored.holdout_split] for scored in self.scored_texts}
        folder, identity = self.folders.choose_corpus(
            Path(source).name, identity, without, lambda stored: not self._contaminated_share(open_corpus(str(stored)))
        )
        language = str(natural_text.TextName(source, hub_config, name.column, asdict(shape)))
        flags = {"language": language, "reference": Path(reference.location), "tokens": tokens, "out": folder}
        job = Job("corpora", f"tokenise {Path(name.source).name}", folder / "default", flags, reference.jobs)
        self.passages_left_out[job.folder] = self._scored_passages
        return PlannedData(str(folder), identity, shape.vocab_size, (*reference.jobs, job))

    def _scored_passages(self) -> list[str]:
        return [passage for scored in self.scored_texts for passage in scored.passages()]

    def _contaminated_share(self, corpus: Corpus) -> float:
        """Estimate the share of the scored passages that a built corpus holds."""
        if not (self.scored_texts and corpus.reference and "text" in corpus.recipe):
            return 0
        return Fingerprint.of(corpus).share_of(self._scored_passages(), corpus.reference.tokenizer)

    def _require_uncontaminated(self, reference: PlannedData, language: str) -> None:
        """Refuse a reference that was counted on a scored text, since the language would teach its word pairs."""
        counted = reference.identity.get("text")
        for scored in self.scored_texts:
            task = scored.task.definition
            assert isinstance(task, LanguageModeling)
            source = text_identity(task.text_source()[0])
            if isinstance(source, list) and isinstance(counted, list):  # both are the digests of local files
                overlaps = not set(source).isdisjoint(counted)
            else:
                overlaps = source == counted
            require(
                not overlaps,
                f"{language} is drawn from the reference's word pairs, which include those of the passages that "
                f'{scored.task.name} scores. Use reference = {{ task = "{scored.task.name}" }}, which counts only the '
                "task's training text.",
            )


class ScoredText(NamedTuple):
    """An `lm` task that an arm is scored on. The arm must not be pre-trained on the scored passages."""

    task: StudyTask
    holdout_split: tuple[int | None, float] | None
    """If the arm has learning-rate trials, the `train_rows` and `holdout` that select the passages which they score."""

    def passages(self) -> list[str]:
        """Read every passage that a run or a trial is scored on."""
        if not self.task.is_read:
            return []
        definition = self.task.definition
        splits = [definition.load(split) for split in definition.scored]
        if self.holdout_split:
            _, held_out = definition.holdout_split(*self.holdout_split)
            splits.append(held_out)
        return [passage for split in splits for passage in split.all_texts()]


def _is_made_from(reference: PlannedData, text: Json) -> bool:
    """Say whether a reference was made from the same files or dataset, config and column as `text`."""
    source = {**reference.identity, "column": list(reference.identity.get("column", ()))}
    return text.items() <= source.items()
