"""From the flags of `pretrain` to a checked recipe. The command and a study both go through here."""

from dataclasses import dataclass, replace
from functools import partial

from tokenizers import Tokenizer

from prelingual.datasets_scripts.config import MAX_TOKENS
from prelingual.datasets_scripts.corpora.corpus import Corpus
from prelingual.datasets_scripts.corpora.opening import open_corpus, require_drawn
from prelingual.datasets_scripts.tokenization.reference import Reference
from prelingual.datasets_scripts.tokenization.special_tokens import MAX_SYMBOLS, POSITIONS
from prelingual.errors import require
from prelingual.model_cards.reproduce import UNNAMED_ARCHITECTURE
from prelingual.modeling.architectures import ARCHITECTURES
from prelingual.modeling.description import ModelDescription
from prelingual.modeling.objectives import MASKED, OBJECTIVES, Objective
from prelingual.runs import Json
from prelingual.training.config import PretrainConfig
from prelingual.training.engine.logs import check_trackers
from prelingual.training.recipes.identity import recipe_of
from prelingual.training.recipes.presets import PRESETS, Hyperparameters

DEFAULT_PRESET = "tiny"


@dataclass(frozen=True)
class PretrainingRecipe:
    """A config with every default filled in."""

    config: PretrainConfig
    start: ModelDescription | None
    """The model that `--from` names."""
    preset: str
    architecture: str
    objective: Objective
    training: Hyperparameters

    @property
    def language_defaults(self) -> dict[str, int]:
        """The vocabulary and row lengths of a language whose name does not give them."""
        return {**PRESETS[self.preset].language, **({"vocab_size": self.start.vocab_size} if self.start else {})}

    def open_corpus(self, reference: Reference | None, tokenizer: Tokenizer | None = None) -> Corpus:
        """`tokenizer` is that of the model which the run continues, for a text with no reference."""
        config = self.config
        with_tokens = partial(
            open_corpus,
            config.language,
            reference=reference,
            seed=config.seed,
            defaults=self.language_defaults,
            tokenizer=tokenizer,
        )
        corpus = with_tokens(tokens=self.fresh_tokens(with_tokens(tokens=1).longest) if config.fresh else config.tokens)
        self.check_corpus(corpus.title, corpus.vocab_size, corpus.longest)
        return corpus

    def fresh_tokens(self, longest: int) -> int:
        """For `--fresh`: enough tokens that the run ends within its first epoch."""
        tokens = max(1, self.training.steps * self.training.batch_size * longest)
        require(tokens <= MAX_TOKENS, f"--fresh would draw up to {tokens:,} tokens, and the limit is {MAX_TOKENS:,}.")
        return tokens

    def check_corpus(self, name: str, vocab_size: int, longest: int) -> None:
        require(longest <= MAX_SYMBOLS, f"Pre-training takes rows of up to {MAX_SYMBOLS:,} tokens, not {longest:,}.")
        if not (start := self.start):
            return
        require(
            vocab_size <= start.vocab_size,
            f"{name} has a vocabulary of {vocab_size:,}, but {start.name} has embedding rows for {start.vocab_size:,}.",
        )
        require(
            longest + 2 <= start.positions,
            f"{start.name} has positions for rows of {start.positions - 2:,} tokens, not {longest:,}. "
            "Lower max_length.",
        )

    def describe_model(self, name: str, vocab_size: int, longest: int) -> ModelDescription:
        """The model that this run will leave, given its corpus's vocabulary and longest row."""
        if self.start:
            return replace(self.start, name=name, objective=self.objective, preset=self.preset)
        return ModelDescription(
            name=name,
            architecture=self.architecture,
            objective=self.objective,
            vocab_size=vocab_size,
            positions=max(POSITIONS, longest + 2),
            preset=self.preset,
        )

    def planned_identity(self, corpus: Json, start: Json | None) -> Json:
        """The run's identity before its inputs exist. They are named by their own planned identities."""
        inputs: Json = {"corpus": corpus, "architecture": PRESETS[self.preset].architecture}
        if self.config.fresh:
            inputs["fresh"] = self.fresh_tokens(corpus["parameters"]["max_length"])
        if start:
            inputs["from"] = start
        if (kind := [self.architecture, self.objective.name]) != [UNNAMED_ARCHITECTURE, MASKED.name]:
            inputs["kind"] = kind
        return recipe_of(self.config, self.training, **inputs)


def resolve_pretraining(config: PretrainConfig, start: ModelDescription | None = None) -> PretrainingRecipe:
    """Fill in the defaults, and refuse whatever can be refused before the corpus is known."""
    check_trackers(config.track)
    if config.fresh:
        require_drawn(config.language)
    asked = OBJECTIVES[config.objective] if config.objective else None
    if start:
        start.require_language_model()
        require(
            config.architecture in (None, start.architecture),
            f"{start.name} is a {start.architecture} model. Leave the architecture out.",
        )
        architecture, objective = start.architecture, asked or start.objective
    else:
        architecture = config.architecture or (asked or MASKED).default_architecture
        objective = asked or ARCHITECTURES[architecture].objectives[0]
    possible = ARCHITECTURES[architecture].objectives
    require(
        objective in possible,
        f"{architecture} cannot be trained with the objective {objective.name}. It takes {possible[0].name}.",
    )
    preset = config.preset or (start and start.preset) or DEFAULT_PRESET
    training = PRESETS[preset].pretraining.with_flags(config)
    return PretrainingRecipe(config, start, preset, architecture, objective, training)
